"""`paddlectl submit` and `paddlectl get jobs`."""

import json

import pytest

from paddle_core import names
from tests.support import policies
from tests.support.waiting import eventually

JOB = """\
apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: {}
spec:
  suspend: true
  trainer:
    entrypoint: python 训练.py
    min-instance: 1
    max-instance: 1
"""


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("submitter")


def stored(user):
    items = user.request("GET", names.jobs_path(user.name)).json["items"]
    return {item["metadata"]["name"]: item["spec"] for item in items}


def submit(user, *documents):
    return user.paddlectl("submit", "-f", "-", input="---\n".join(documents), check=False)


def test_submitted_jobs_are_listed_for_their_owner_and_for_no_other_user(new_user, admin, bob):
    user = new_user()
    assert user.paddlectl("get", "jobs").stderr == f"No jobs in {user.name}.\n"
    result = submit(user, JOB.format("one"), JOB.format("two"))
    assert result.stdout == f"job one submitted to {user.name}\njob two submitted to {user.name}\n"
    table = user.paddlectl("get", "jobs").stdout
    assert [line.split()[0] for line in table.splitlines()] == ["NAME", "one", "two"]
    items = json.loads(admin.paddlectl("get", "jobs", "-n", user.name, "-o", "json").stdout)["items"]
    assert [item["metadata"]["name"] for item in items] == ["one", "two"]
    assert user.name in admin.paddlectl("get", "jobs", "-A").stdout
    assert user.name not in bob.paddlectl("get", "jobs", "-A").stdout
    assert bob.paddlectl("get", "jobs", "-n", user.name, check=False).returncode == 1


@pytest.mark.parametrize(
    ("encoding", "mark", "newline"),
    [("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-le", "\ufeff", "\r\n"), ("utf-8", "", "\r")],
)
def test_a_file_means_the_same_and_faults_have_the_same_place_however_it_was_saved(
    user, tmp_path, encoding, mark, newline
):
    name, file = f"{encoding}-{newline.encode().hex()}", tmp_path / "job.yaml"
    text = mark + JOB.format(name)
    file.write_text(text + "    min-instanse: 2\n", encoding, newline=newline)
    result = user.paddlectl("submit", "-f", file, check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f'{file}:11:5: spec.trainer.min-instanse: unknown field; did you mean "min-instance"?',
        "   11 |     min-instanse: 2",
        "      |     ^",
        "Error: nothing was submitted",
    ]
    file.write_text(text, encoding, newline=newline)
    user.paddlectl("submit", "-f", file)
    assert stored(user)[name]["trainer"]["entrypoint"] == "python 训练.py"


@pytest.mark.parametrize(
    ("second", "place", "message"),
    [
        (JOB.format("b") + "  imagee: x\n", "22:3", 'did you mean "image"?'),
        (JOB.format("b\n  namespace: bob"), "16:", "may not create"),
        (JOB.format("good"), "15:", "good"),
        (JOB.format("taken"), "15:", "already exists"),
        (JOB.format("[b]"), "15:", "metadata.name"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n", "13:", "Pod"),
        ("a: b\n\tc: d\n", "13:1", "tab"),
    ],
)
def test_one_bad_document_stops_the_whole_file(user, second, place, message):
    user.request("POST", "/paddle/v1/jobs", JOB.format("taken"), {"Content-Type": "application/yaml"})
    result = submit(user, JOB.format("good"), second)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"stdin:{place}")
    assert message in result.stderr.splitlines()[0]
    assert result.stderr.endswith("Error: nothing was submitted\n")
    assert "good" not in stored(user)


def test_a_file_with_more_jobs_than_the_quota_has_room_for_submits_none(admin, new_user):
    user = new_user()
    quota = f"/api/v1/namespaces/{user.name}/resourcequotas/paddle"
    with policies.limited(admin, f"format: 1\nnamespaces:\n  {user.name}: {{quota: {{jobs: 2}}}}\n"):
        eventually(lambda: user.request("GET", quota).json["status"]["hard"][f"count/{names.JOBS}"] == "2")
        result = submit(user, *map(JOB.format, "abc"))
        assert result.returncode == 1
        assert "quota" in result.stderr
        assert result.stderr.endswith("Error: nothing was submitted\n")
        assert stored(user) == {}
        assert submit(user, *map(JOB.format, "ab")).returncode == 0


def test_every_fault_is_shown_at_once_in_the_order_of_the_file(user):
    result = submit(user, JOB.format("Bad") + "    resources:\n      limits: {cpu: 1Gi, memory: 600m}\n")
    faults = [line.split(": ")[1] for line in result.stderr.splitlines() if line.startswith("stdin:")]
    limits = "spec.trainer.resources.limits"
    assert faults == ["metadata.name", f"{limits}.cpu", f"{limits}.memory"]


def test_an_old_spelling_is_accepted_with_a_warning_at_its_line(user):
    result = submit(
        user, JOB.format("old") + "    resources:\n      limits: {alpha.kubernetes.io/nvidia-gpu: 1}\n"
    )
    assert result.returncode == 0
    assert result.stderr.startswith("stdin:12:16: warning: ")


def test_a_file_that_was_saved_from_a_killed_job_gets_a_warning(user):
    assert "spec.kill: is true" in submit(user, JOB.format("dead") + "  kill: true\n").stderr


def test_the_caret_stands_under_the_fault_after_wide_letters(user):
    result = submit(user, JOB.format("wide") + "  env: [{value: 训练, nmae: A}]\n")
    assert f"      | {' ' * len('  env: [{value: 1234, ')}^" in result.stderr.splitlines()


def test_control_characters_in_a_file_do_not_reach_the_terminal(user):
    result = submit(user, JOB.format("x") + "  \x1b[2Jboo: 1\n")
    assert "\\x1b[2Jboo" in result.stderr
    assert "\x1b" not in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "holds 0"),
        (b"a: caf\xe9\n", "job.yaml:1:7: the text is not valid UTF-8"),
        pytest.param(b"#" * (2**20 + 1), "larger than 1 MiB", id="huge"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(user, tmp_path, content, message):
    if content is not None:
        (tmp_path / "job.yaml").write_bytes(content)
    result = user.paddlectl("submit", "-f", tmp_path / "job.yaml", check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_secret_that_is_not_stored_is_named_at_once(user):
    user.paddlectl("secret", "wandb", "KEY", input="sesame")
    secrets = ("--secret=wandb/KEY", "--secret=wandb/KEYY", "--secret=A=wanbd/KEY")
    output = user.paddlectl("submit", "-f", "-", *secrets, input=JOB.format("hush")).stderr
    assert [line.split(": ")[2] for line in output.splitlines() if line.startswith("Warning")] == [
        'there is no secret "wanbd"; did you mean "wandb"?',
        'the secret "wandb" has no key "KEYY"; did you mean "KEY"?',
    ]


def test_a_workers_name_leads_to_its_job(user):
    submit(user, JOB.format("whole"))
    assert 'a worker of the job "whole"' in user.paddlectl("logs", "whole-trainer-0", check=False).stderr
