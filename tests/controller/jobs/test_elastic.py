"""Jobs that change size, on 2 nodes of 2 GPUs each."""

import pytest

from paddle_controller.jobs import pod_builder
from paddle_controller.scheduler.cluster_objects import EXTRA_PRIORITY
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.cluster_jobs import FOREVER, GATED, PATIENCE, gpus, home, submit
from tests.support.apis import MERGE
from tests.support.pods import Pods
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

POLITE = "trap 'echo goodbye; exit' TERM; echo begun $PADDLE_TRAINERS_NUM; sleep 600 & wait"
RESUMING = """[ $PADDLE_CLOUD_RANK != 0 ] ||
echo $PADDLE_CLOUD_ATTEMPT:$PADDLE_TRAINERS_NUM >>"$PADDLE_CLOUD_CHECKPOINT_DIR/sizes"
echo begun; sleep 600"""
CRASH_ONCE = f"if [ $PADDLE_CLOUD_RANK = 1 ] && mkdir crashed 2>&-; then echo oops; exit 3; fi; {GATED}"


@pytest.fixture(scope="module", autouse=True)
def _hasty(farm):
    farm.sandbox.start("controller", "--cooldown-seconds=1")
    yield
    farm.sandbox.start("controller")


def elastic(user, name, line, fewest, most, pservers=1, **spec):
    return submit(user, name, line, fewest, pservers, trainer={"max-instance": most}, **spec)


def has_ranks(run, *ranks):
    """Waits until just these trainers have pods and have begun. Gives the UID of every pod."""

    def check():
        pods = run.pods()
        assert [name for name in pods if "trainer" in name] == [f"trainer-{rank}" for rank in ranks], (
            run.status
        )
        assert all("begun" in run.log(f"trainer-{rank}") for rank in ranks), run.status
        return {name: pod["metadata"]["uid"] for name, pod in pods.items()}

    return eventually(check, PATIENCE)


def told(run):
    path = f"/api/v1/namespaces/{run.user.namespace}/events?fieldSelector=involvedObject.name%3D{run.name}"
    return [event["message"] for event in run.user.request("GET", path).json["items"]]


def logs_of(run, member):
    return sorted(path.read_text() for path in home(run.user).glob(f"logs/{run.name}-*/*/{member}.*log"))


def test_extras_fill_idle_gpus_give_way_to_a_minimum_and_come_back(user, regular):
    run = elastic(user, "wide", POLITE, 1, 6, asks=gpus(1))
    before = has_ranks(run, 0, 1, 2, 3)
    priorities = [pod["spec"]["priority"] for pod in run.pods().values()]
    assert priorities == [0, 0, *[EXTRA_PRIORITY] * 3]
    assert run.log("trainer-3") == "begun 6\n"

    other = submit(regular, "needy", GATED, 2, asks=gpus(1))
    other.begins()
    assert has_ranks(run, 0, 1).items() <= before.items()
    other.go()
    has_ranks(run, 0, 1, 2, 3)
    assert (run.status["attempt"], "retries" in run.status) == (1, False)
    assert "Going from 4 to 2 trainers, because a job needs the room for its minimum." in told(run)
    run.change(kill=True)
    run.ends("Killed")
    assert logs_of(run, "trainer-3") == ["begun 6\ngoodbye\n"] * 2


def test_another_workload_preempts_an_extra_which_is_not_made_again_until_it_has_gone(farm, user):
    run = elastic(user, "meek", FOREVER, 1, 4, asks=gpus(1))
    has_ranks(run, 0, 1, 2, 3)
    audit, others = farm.api_audit(), Pods.in_new_namespace(farm.cluster)
    others.start("web", "sleep 600", resources={"limits": gpus(1)})
    try:
        others.reaches("web", "running")
        run.shows(trainers=3, attempt=1, retries=None)
        # By this job's deadline, the hold on growing is over.
        submit(user, "clock", FOREVER, activeDeadlineSeconds=1).ends("Failed")
        assert cluster_jobs.pods_made(audit, user) == ["clock-trainer-0"]
    finally:
        others.delete("web", 1)
    has_ranks(run, 0, 1, 2, 3)
    assert any("PreemptionByScheduler" in message for message in told(run))


def test_a_trainer_is_replaced_alone_and_only_its_crash_costs_a_retry(farm, user):
    run = submit(user, "hardy", CRASH_ONCE, 3, 1, backoffLimit=1)
    before = has_ranks(run, 0, 1, 2)
    assert farm.cluster.request("DELETE", run.pod_path("trainer-2")).status == 200
    eventually(lambda: has_ranks(run, 0, 1, 2)["trainer-2"] != before["trainer-2"], PATIENCE)
    run.go()
    status = run.ends("Succeeded")
    assert (status["attempt"], status["retries"]) == (1, 1)
    assert [text.split()[0] for text in logs_of(run, "trainer-1")] == ["begun", "oops"]
    assert "Replacing trainer-2, which was deleted." in told(run)


def test_a_collective_job_restarts_at_each_new_size_within_the_limit_and_keeps_its_checkpoints(farm, user):
    with cluster_jobs.quota(farm, user, 1, trainers=3):
        run = elastic(user, "ring", RESUMING, 1, 2, pservers=0)
        has_ranks(run, 0, 1)
        assert user.paddlectl("scale", "ring", "1").stdout == "ring is to run with 1 trainer.\n"
        run.begins(attempt=2)
        assert "limit of 3" in user.paddlectl("scale", "ring", "--max", "9", check=False).stderr
        past_the_proxy = {"spec": {"trainer": {"max-instance": 9}}}
        assert farm.cluster.request("PATCH", run.path, past_the_proxy, MERGE).status == 200
        run.begins(attempt=3)
    (sizes,) = home(user).glob("checkpoints/ring-*/sizes")
    assert sizes.read_text().startswith("1:2\n2:1\n3:3\n")
    assert "retries" not in run.status
    assert "Restarting to go from 2 to 1 trainer, because its maximum was lowered." in told(run)


def test_the_class_of_extras_is_installed_and_preempts_nothing(farm):
    found = farm.cluster.request(
        "GET", f"/apis/scheduling.k8s.io/v1/priorityclasses/{pod_builder.EXTRA_PRIORITY_CLASS}"
    ).json
    assert (found["value"], found["preemptionPolicy"]) == (EXTRA_PRIORITY, "Never")


def test_a_controller_killed_in_the_middle_of_a_resize_finishes_it(farm, user):
    run = elastic(user, "jolted", FOREVER, 2, 2, fault_tolerant=True)
    before = has_ranks(run, 0, 1)
    for writes, size in [(1, 5), (1, 2), (2, 5), (2, 2), (4, 5), (4, 2)]:
        audit = farm.api_audit()
        run.change(trainer={"min-instance": size, "max-instance": size})
        eventually(lambda audit=audit, writes=writes: len(cluster_jobs.writes(audit)) >= writes, PATIENCE)
        farm.sandbox.stop("controller", kill=True)
        farm.sandbox.start("controller", "--cooldown-seconds=1")
        assert before.items() <= has_ranks(run, *range(size)).items()
    run.shows(attempt=1, retries=None, trainers=2)


def test_a_pod_on_a_dead_node_is_given_up_long_before_five_minutes(farm, user):
    limits = cluster_jobs.quota(farm, user, 1, nodeSelectors=["puppet=yes"], tolerations=["puppet"])
    with limits, cluster_jobs.puppet_node(farm) as placement:
        run = submit(user, "marooned", FOREVER, backoffLimit=0, **placement)
        eventually(lambda: run.pods().get("trainer-0", {}).get("spec", {}).get("nodeName"), PATIENCE)
        state = {"name": "main", "started": True, "ready": True, "state": {"running": {}}}
        ready = [{"type": "Ready", "status": "True"}]
        status = {"phase": "Running", "podIP": "10.9.9.9", "conditions": ready, "containerStatuses": [state]}
        path = f"{run.pod_path('trainer-0')}/status"
        assert farm.cluster.request("PATCH", path, {"status": status}, MERGE).status == 200
        run.shows(phase="Running")
        # The node never reports. Kubernetes' own toleration would hold the pod for 300 s after it noticed.
        eventually(lambda: "DeletionByTaintManager" in run.events().get("PodLost", ""), 150)
        assert (run.pods(), run.status["phase"], run.status.get("retries")) == ({}, "Restarting", None)
