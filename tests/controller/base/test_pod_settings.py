"""How the controller reads --runtime-class, --pod-label, --pod-annotation and --dataset."""

import contextlib

import pytest
from click.testing import CliRunner

from paddle_controller import cli, manager
from paddle_core.kube import server_process


def run_to_its_end(main, log_format):
    """Nothing here waits for I/O, so no event loop is needed."""
    with contextlib.suppress(StopIteration):
        main.send(None)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts the controller's command with these variables, up to where it would reach the cluster."""
    started = []

    async def run(credentials, identity, settings, monitor):
        started.append(await manager.resolve_volumes(None, settings))

    monkeypatch.setattr(manager, "run", run)
    monkeypatch.setattr(server_process, "run", run_to_its_end)

    def start(**variables):
        variables = {"STORAGE_DIR": str(tmp_path), "VOLUME": "nfs://server/srv/paddle"} | variables
        env = {f"PADDLE_{name}": value for name, value in variables.items()}
        result = CliRunner(env=env, catch_exceptions=False).invoke(cli.main, [])
        return result.stderr if result.exit_code else started.pop()

    return start


def test_one_variable_holds_several_values_and_an_annotation_may_have_spaces(start):
    settings = start(
        RUNTIME_CLASS="gvisor nvidia.com/gpu=nvidia",
        POD_LABEL="cost-center=ml example.com/empty=",
        POD_ANNOTATION='k8s.v1.cni.cncf.io/networks=[{"name": "a", "x": "b=c"}] example.com/inject=false',
        DATASET="coco=nfs://192.0.2.7/coco  laion=nfs://server/srv/paddle/laion",
    )
    assert settings.pods.labels == {"cost-center": "ml", "example.com/empty": ""}
    assert settings.pods.annotations == {
        "k8s.v1.cni.cncf.io/networks": '[{"name": "a", "x": "b=c"}]',
        "example.com/inject": "false",
    }
    asked = (["cpu"], ["cpu", "nvidia.com/gpu"])
    assert list(map(settings.pods.runtime_class_for, asked)) == ["gvisor", "nvidia"]
    assert [dataset.name for dataset in settings.datasets] == ["coco", "laion"]


def test_jobs_cannot_connect_to_the_server_of_a_dataset(start):
    assert "192.0.2.7/32" in map(str, start(DATASET="coco=nfs://192.0.2.7/coco").egress_except)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("RUNTIME_CLASS", "Nvidia", '"Nvidia" cannot name a RuntimeClass'),
        ("RUNTIME_CLASS", "gpu=nvidia", '"gpu" is not a device'),
        ("RUNTIME_CLASS", "=nvidia", '"" is not a device'),
        ("RUNTIME_CLASS", "kata gvisor", "every pod is given two RuntimeClasses"),
        ("POD_LABEL", "team", "must be KEY=VALUE"),
        ("POD_LABEL", "a/b/c=d", "is not a valid key"),
        ("POD_LABEL", "a=b,c=d", "at most 63 letters"),
        ("POD_LABEL", "a=b a=c", "a is given twice"),
        ("POD_LABEL", "paddlepaddle.org/job=x", "the controller's own"),
        ("POD_ANNOTATION", "paddlepaddle.org/peers=x", "the controller's own"),
        ("POD_ANNOTATION", "karpenter.sh/do-not-disrupt=false", "can only be true"),
        pytest.param("POD_ANNOTATION", "a=" + "b" * 40_000, "32 KiB in all", id="long"),
        ("DATASET", "csi://driver/?handle=a", "must be NAME=URL"),
        ("DATASET", "../a=nfs://s/a", "is not a valid name"),
        ("DATASET", "a=s3://bucket", "the URL of a: must start with"),
        ("DATASET", "a=nfs://s/a a=nfs://s/b", "a is given twice"),
        pytest.param("DATASET", " ".join(f"d{n}=nfs://s/a" for n in range(33)), "at most 32", id="many"),
        ("DATASET", "a=nfs://server/srv", "the dataset a overlaps the homes"),
        ("DATASET", "a=nfs://server//srv/paddle/home/al/data", "the dataset a overlaps the homes"),
        ("DATASET", "a=csi://d/?handle=h&attribute.x=1 b=csi://d/?handle=h", "one handle, but different"),
    ],
)
def test_a_bad_setting_is_refused_at_start_with_its_cause(start, name, value, words):
    assert words in start(**{name: value})


def test_an_egress_range_that_is_only_a_datasets_server_is_refused(start):
    assert "192.0.2.7/32 cannot be opened" in start(DATASET="a=nfs://192.0.2.7/a", EGRESS="192.0.2.7/32")
