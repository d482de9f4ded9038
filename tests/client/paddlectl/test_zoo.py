"""The model zoo's commands, up to the job that they make. tests/examples/test_zoo_page.py trains."""

import re
import shlex

import pytest
import yaml
from click.testing import CliRunner

from paddle_core import zoo_commands
from paddle_core.job_folders import CHECKPOINT_VARIABLE
from paddlecloud.errors import Invalid
from paddlectl import cli
from tests.controller.jobs import cluster_jobs
from tests.support.storage import contents, home, plant

MODEL = ("zoo", "model.custom_model")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run paddlectl in this process, with no account, beside a starter zoo."""
    monkeypatch.chdir(tmp_path)

    def invoke(*words):
        result = CliRunner().invoke(cli.main, words, env={"HOME": str(tmp_path), "KUBECONFIG": None})
        assert result.exit_code == 0, result.output
        return result

    invoke("zoo", "init", "zoo")
    return invoke


def flags_of(manifest):
    return zoo_commands.parse(manifest["spec"]["trainer"]["entrypoint"]).flags


def test_init_replaces_nothing(run, tmp_path):
    plant(tmp_path / "zoo", {"model.py": b"mine", "data/train.csv": b"mine"})
    before = contents(tmp_path / "zoo")
    assert "kept zoo/model.py" in run("zoo", "init", "zoo", "--framework", "pytorch").stdout
    assert contents(tmp_path / "zoo") == before


@pytest.mark.parametrize("framework", ["tensorflow", "pytorch"])
def test_the_command_that_init_prints_means_the_same_with_dashes(run, framework):
    printed = run("zoo", "init", "my zoo", "--framework", framework).stderr
    words = [*shlex.split(printed.partition("paddlectl")[2]), "--num_workers=2", "--job_name=j", "--dry-run"]
    job = run(*words).stdout
    assert run(*(re.sub(r"^--\w+", lambda flag: flag[0].replace("_", "-"), w) for w in words)).stdout == job
    spec = yaml.safe_load(job)["spec"]
    assert spec["framework"] == framework and spec["image"].startswith(f"{framework}/{framework}")


@pytest.fixture
def user(farm, run):
    with cluster_jobs.visitor(farm) as person:
        plant(home(person), {"sets/a b.csv": b"1,2\n", "sets/none/a.csv": b"", "models/old/m": b"m"})
        yield person


def held(client, **arguments):
    """Submit a job that waits for ever, since these pods have no framework."""
    return client.train(*MODEL, **{"training_data": "data", "cpu": 30} | arguments)


def test_paths_in_storage_are_checked_and_spelled_as_pods_see_them(user, client_of):
    client, top = client_of(user), f"/pfs/main/home/{user.name}"
    paths = {
        "training_data": "pfs:sets/**/*.csv",
        "validation_data": "sets/a b.csv",
        "output": "pfs:models/new",
    }
    job = held(client, **paths, checkpoint_dir="saved", name="first")
    expected = [f"{top}/sets/**/*.csv", f"{top}/sets/a b.csv", f"{top}/models/new"]
    assert [flags_of(job.manifest)[name] for name in paths] == expected and job.snapshot
    assert job.manifest["spec"]["env"] == [{"name": CHECKPOINT_VARIABLE, "value": f"{top}/saved"}]
    assert f"Output:     {top}/models/new" in user.paddlectl("describe", "first").stdout
    for argument, text, cause in (
        ("training_data", "pfs:later", "no such file"),
        ("training_data", "later", "neither in zoo nor in your home"),
        ("training_data", "pfs:sets/none", "holds no data"),
        ("training_data", "/pfs/main/home/other/x", "does not mount"),
        ("checkpoint_dir_for_init", "frist", "neither a job nor a folder"),
        ("output", "pfs:models/old", "already exists"),
        ("output", "/pfs/main/public/x", "inside the home"),
        ("worker_resource_request", "memory=lots", "lots"),
    ):
        with pytest.raises(Invalid, match=f"{argument}: .*{cause}"):
            held(client, **{argument: text})
    assert len(client.jobs()) == 1

    later = held(client, training_data="pfs:later", after="first", output="pfs:models/old", overwrite=True)
    assert "overwrite" in flags_of(later.manifest)
    test = client.evaluate(*MODEL, validation_data="data", checkpoint_dir_for_init="first").manifest
    assert (test["spec"]["after"], flags_of(test)["checkpoint_dir_for_init"]) == (["first"], expected[2])
    job.kill()
    job.wait()
    with pytest.raises(Invalid, match="first did not succeed"):
        client.predict(*MODEL, prediction_data="data", checkpoint_dir_for_init="first")


def test_the_admins_default_image_wins_over_the_frameworks(farm, user, client_of):
    assert held(client_of(user)).manifest["spec"]["image"] == "tensorflow/tensorflow"
    with cluster_jobs.limits(farm, user, job={"defaultImage": "lab/all"}):
        assert "image" not in held(client_of(user)).manifest["spec"]


def test_a_rerun_keeps_the_global_batch_if_it_can_and_spares_the_first_output(user, client_of, reports):
    job = held(client_of(user), trainers=2, output="pfs:models/new")
    assert flags_of(job.rerun(trainers=1).manifest) == flags_of(job.manifest)
    plant(home(user), {"models/new/model": b"m"})
    changed = {"max_workers": "3", "output": "output"}
    assert flags_of(job.rerun(trainers=3).manifest) == flags_of(job.manifest) | changed
    warnings = " ".join(report.message for report in reports if report.kind == "warning")
    assert "global batch grows" in warnings and "models/new already exists" in warnings


def test_a_resumed_job_keeps_the_global_batch_of_its_checkpoint(user, client_of):
    job = held(client_of(user), checkpoint_dir="models/old")
    job.kill()
    assert flags_of(job.wait().rerun(trainers=3, resume=True).manifest) == flags_of(job.manifest)


def test_a_fault_that_only_a_pod_can_find_fails_the_job_without_a_retry(user, client_of):
    job = client_of(user).train(*MODEL, training_data="data", cpu=0.1).wait()
    assert (job.phase, job.reason, job.attempt) == ("Failed", "ModelFailed", 1)
    assert "has no" in job.message and "Traceback" not in "".join(job.logs())
