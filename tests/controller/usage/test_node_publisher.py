"""What `paddlectl get nodes` and the SDK show, from the nodes to the table."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

import paddlecloud
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.scheduler.model import Node, Resources, Taint
from paddle_controller.usage import node_publisher
from paddle_core import node_summary
from paddle_core.job_spec import Placement, Toleration
from tests.controller.jobs.cluster_jobs import FOREVER, PATIENCE, gpus, limits, submit, visitor
from tests.support.bare_nodes import bare_node
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    ("devices", "placement", "expected"),
    [
        ((), Placement(), (GPU, "sandbox")),
        ((GPU,), Placement(), ("sandbox",)),
        (("nvidia.com/mig-1g.10gb",), Placement((), (Toleration("sandbox", "Exists"),)), ()),
        ((GPU,), Placement((("runtime", "kata"),)), None),
    ],
)
def test_a_taint_is_listed_only_if_the_job_itself_must_tolerate_it(devices, placement, expected):
    node = Node("n", Resources(), taints=(Taint(GPU, "present"), Taint("sandbox")))
    assert node_publisher.list_own_taints(node, devices, lambda _: placement) == expected


async def test_the_summary_is_written_when_it_changes_and_not_for_every_event(monkeypatch):
    written, sizes, done = [], [1, 1, 1, 2, 2], asyncio.Event()
    monkeypatch.setattr(node_publisher, "_MIN_PAUSE_SECONDS", 0)
    monkeypatch.setattr(node_publisher, "_store", lambda _, summary: written.append(summary.kinds[0].count))

    def list_nodes():
        """Each look at the nodes is followed by another event, until the sizes run out."""
        count = sizes.pop(0)
        (nodes.listeners[0] if sizes else done.set)()
        return [Node(str(number), Resources(1000)) for number in range(count)]

    nodes = SimpleNamespace(listeners=[], nodes=list_nodes, allocatable=lambda _: Resources(1000))
    classes = SimpleNamespace(listeners=[], placement_for=lambda _: Placement())
    jobs = SimpleNamespace(listeners=[], pods={}, runtime_classes=classes)
    task = asyncio.create_task(node_publisher.NodePublisher(nodes, jobs, LimitsInformer(None), None).run())
    await asyncio.wait_for(done.wait(), PATIENCE)
    task.cancel()
    await asyncio.wait([task])
    assert written == [1, 2]


def test_a_user_sees_kinds_of_node_and_what_is_free_but_nothing_of_other_tenants(farm):
    amd = {"cpu": "16", "memory": "64Gi", "amd.com/gpu": "8", "rdma/hca": "1"}
    with (
        visitor(farm) as user,
        visitor(farm) as other,
        limits(farm, user, job={"nodeSelectors": ["model=*"]}),
        bare_node(farm, "amd-1", amd, {"model": "mi300", "owner": other.name}, ["amd.com/gpu"]),
        bare_node(farm, "amd-2", amd, {"model": "mi300"}, ["amd.com/gpu"]),
        bare_node(farm, "reserved", {"cpu": "99", "memory": "1Gi"}, {}, [other.name]),
    ):
        run = submit(other, "secret-plan", FOREVER, 3, asks=gpus(1))

        def rows():
            lines = [" ".join(line.split()) for line in user.paddlectl("get", "nodes").stdout.splitlines()]
            assert lines[1] == "2 16/16 amd.com/gpu, 2/2 rdma/hca 32/32 128Gi/128Gi model=mi300 -", lines
            assert lines[2].startswith("2 1/4 nvidia.com/gpu "), lines
            return lines

        assert eventually(rows, PATIENCE)[3:] == ["A job's nodeSelector may use: model=*"]
        text = user.paddlectl("get", "nodes", "-o", "json").stdout
        assert json.loads(text)["kinds"][1]["free"][GPU] == 1
        assert [word for word in (other.name, run.name, "owner", "amd-1", "reserved") if word in text] == []
        with paddlecloud.Client(kubeconfig=other.kubeconfig) as client:
            seen = client.nodes()
        assert (seen.selectors, seen.stale, [kind.labels for kind in seen.kinds]) == ((), False, [{}, {}])
        assert "may not list" in user.paddlectl("get", "nodes", "-n", other.name, check=False).stderr
        run.change(kill=True)
        eventually(lambda: f"4/4 {GPU}" in user.paddlectl("get", "nodes").stdout, PATIENCE)


def test_figures_that_the_controller_has_stopped_writing_come_with_a_warning(farm):
    user, file = farm.new_user(), farm.sandbox.folder.storage / node_summary.FOLDER / node_summary.FILE
    eventually(file.exists)
    farm.sandbox.stop("controller")
    try:
        kinds = node_summary.decode(file.read_bytes()).kinds
        file.write_bytes(node_summary.encode(node_summary.Summary(time.time() - 3600, kinds)))
        result = user.paddlectl("get", "nodes")
        assert "these figures are stale" in result.stderr
        assert GPU in result.stdout
    finally:
        farm.sandbox.start("controller")
    eventually(lambda: not user.paddlectl("get", "nodes").stderr)
