"""What the queue promises, checked on seeded random workloads in simulated time.

After a change to the scheduler, set QUEUE_TEST_SCALE=20 to try 20 times as many seeds. One limit is known,
and seed 595 shows it: outside a guarantee, a later job with larger pods may take the room that is being freed
for an earlier one, which then waits through the later job's victims' grace period too.
"""

import functools
import itertools
import os
import random
from collections import Counter

import pytest

from paddle_controller.scheduler.model import HIGH, LOW, NORMAL
from tests.controller.scheduler.simulated_cluster import (
    DAY,
    HOUR,
    LONGEST_GRACE,
    MINUTE,
    PATIENCE,
    TIMING,
    SimulatedCluster,
    Tenant,
    gpu_job,
    gpu_nodes,
)

SCALE = int(os.environ.get("QUEUE_TEST_SCALE", "1"))
# Each of these workloads has shown a fault in the scheduler.
REGRESSION_SEEDS = (18, 58, 82, 179)
PRIORITIES = (LOW, NORMAL, HIGH)


def seeds(count):
    return pytest.mark.parametrize("seed", range(count * SCALE))


def random_workload(rng, *, pod_gpus=(1, 1, 2, 4), has_guarantees=True):
    """Three namespaces submit more than the cluster holds. Every job fits it and its own quota."""
    nodes = gpu_nodes(*rng.choices([4, 8], k=rng.randint(2, 3)))
    total = unpromised = sum(node.capacity.gpus for node in nodes)
    tenants = {}
    for name in rng.sample("abc", 3):
        guaranteed = min(unpromised, rng.choice([0, 2, 4, 6])) if has_guarantees else 0
        unpromised -= guaranteed
        tenants[name] = Tenant(rng.choice([1, 1, 2, 5]), guaranteed, rng.choice([8, total, total]))
    jobs = []
    for number in range(16):
        name, gpus = rng.choice("abc"), rng.choice(pod_gpus)
        job = gpu_job(
            f"{name}/{number}",
            trainers=rng.randint(1, rng.choice([4, 8]) // gpus),
            gpus=gpus,
            extras=rng.choice([0, 0, 0, 3]),
            arrives=rng.randrange(rng.choice([20 * MINUTE, 4 * HOUR])),
            duration=rng.choice([5 * MINUTE, HOUR, 6 * HOUR]) + rng.randrange(MINUTE),
            grace=rng.choice([1, 30, LONGEST_GRACE]),
            priority=rng.choice(PRIORITIES),
        )
        # Only a preemptible job may borrow, so any other must fit beside the other namespaces' guarantees.
        job.preemptible = rng.random() < 0.65 or job.gpus > unpromised + tenants[name].guaranteed
        jobs.append(job)
    return SimulatedCluster(nodes, tenants, jobs)


@functools.cache
def finished_workload(seed):
    """Several properties share one run. With an even seed each pod has one GPU, so no node is fragmented."""
    rng = random.Random(seed)
    pod_gpus = (1, 1, 2, 4) if seed % 2 else (1,)
    return random_workload(rng, pod_gpus=pod_gpus, has_guarantees=seed % 4 != 3).run(until=30 * DAY)


def workloads(*, large_pods=True):
    for seed in sorted({*range(12 * SCALE), *REGRESSION_SEEDS}):
        if seed % 2 and not large_pods:
            continue
        print(f"The workload's seed is {seed}.")
        yield finished_workload(seed)


def count_gpus(pods):
    gpus = Counter()
    for job, _ in pods:
        gpus[job.namespace] += job.size.gpus
    return gpus


def list_entitled(cluster, moment):
    """The waiting jobs that fit what their namespace's running minimums leave of its guarantee."""
    return [
        job
        for job in moment.waiting
        if moment.minimums[job.namespace] + job.gpus <= cluster.tenants[job.namespace].guaranteed
    ]


def keep_waiting(cluster, namespace, count, build_job):
    """Return a feed that refills the namespace's queue to `count` jobs."""
    names = (f"{namespace}/stream-{number}" for number in itertools.count())

    def feed():
        waiting = sum(job.name.startswith(f"{namespace}/stream") for job in cluster.waiting())
        cluster.submit(*(build_job(next(names)) for _ in range(count - waiting)))

    return feed


def test_the_workloads_preempt_early_and_late_and_keep_jobs_waiting():
    moments = [moment for cluster in workloads() for moment in cluster.history]
    is_early = Counter(ran < TIMING.min_run_seconds for moment in moments for _, ran in moment.victims)
    assert min(is_early[True], is_early[False]) >= 5
    assert max(len(moment.waiting) for moment in moments) >= 8


def test_no_quota_or_node_is_overdrawn_even_while_pods_stop():
    for cluster in workloads():
        for moment in cluster.history:
            for name, gpus in count_gpus(moment.pods).items():
                assert gpus <= cluster.tenants[name].quota
            for node in cluster.nodes:
                assert sum(job.size.gpus for job, on in moment.pods if on == node.name) <= node.capacity.gpus


def test_a_job_that_is_not_preemptible_is_never_stopped():
    for cluster in workloads():
        assert all(job.preemptible for job in cluster.victims())


def test_every_job_that_fits_the_cluster_finishes():
    for cluster in workloads():
        assert [job.name for job in cluster.jobs if job.finished is None] == []


def test_only_a_guarantee_preempts_before_the_minimum_run_time():
    for cluster in workloads():
        for moment in cluster.history:
            owners = {job.namespace for job in list_entitled(cluster, moment)}
            for victim, ran in moment.victims:
                assert ran >= TIMING.min_run_seconds or owners - {victim.namespace}, (moment.now, victim.name)


def test_only_preemptible_jobs_and_extras_borrow_a_guarantee():
    for cluster in workloads():
        for moment in cluster.history:
            fixed = Counter()
            for job in {job.name: job for job, _ in moment.running_pods if not job.preemptible}.values():
                fixed[job.namespace] += job.gpus
            promised = sum(max(fixed[name], tenant.guaranteed) for name, tenant in cluster.tenants.items())
            assert promised <= cluster.total.gpus, moment.now


def test_a_namespace_has_its_guarantee_within_the_grace_period():
    for cluster in workloads(large_pods=False):
        owed_since = {}
        for moment in cluster.history:
            for name, since in owed_since.items():
                assert moment.now - since <= LONGEST_GRACE, (name, since)
            owed = {job.namespace for job in list_entitled(cluster, moment)}
            served = {job.namespace for job in moment.started}
            owed_since = {name: owed_since.get(name, moment.now) for name in owed - served}


def test_a_namespace_within_its_guarantee_loses_no_job_to_another():
    for cluster in workloads():
        for moment in cluster.history:
            for victim, _ in moment.victims:
                gained = sum(job.gpus for job in moment.started if job.namespace == victim.namespace)
                if moment.held[victim.namespace] + gained <= cluster.tenants[victim.namespace].guaranteed:
                    assert victim.namespace in {job.namespace for job in moment.making_room}, moment.now


def test_the_job_for_which_others_were_preempted_starts_once_they_have_stopped():
    """Only a guarantee may take the room in between."""
    for cluster in workloads():
        for moment in (moment for moment in cluster.history if moment.victims):
            assert moment.making_room, moment.now
            soon = [later for later in cluster.history if 0 <= later.now - moment.now <= LONGEST_GRACE]
            started = {job.name for later in soon for job in later.started}
            entitled = {job.name for later in soon for job in list_entitled(cluster, later)}
            for job in moment.making_room:
                assert job.name in started or entitled - {job.name}, (moment.now, job.name)


def test_a_guarantee_is_not_lent_while_its_job_waits_behind_a_larger_one():
    jobs = [
        gpu_job("a/large", 8, priority=HIGH, preemptible=True, arrives=HOUR),
        gpu_job("a/guaranteed", 4, arrives=HOUR),
        gpu_job("a/running", 2),
        gpu_job("b/borrower", 5, preemptible=True, arrives=HOUR),
    ]
    SimulatedCluster(gpu_nodes(8), {"a": Tenant(guaranteed=6), "b": Tenant()}, jobs).run(until=HOUR)
    assert [job.starts for job in jobs] == [[], [HOUR], [0], []]


@pytest.mark.parametrize("rival", "ac")
def test_a_later_guarantee_does_not_take_the_room_that_is_being_freed_for_an_earlier_one(rival):
    jobs = [
        gpu_job("x/quick", 1, preemptible=True, priority=LOW, grace=30),
        gpu_job("x/slow", 2, preemptible=True, grace=LONGEST_GRACE),
        gpu_job("b/early", 2, arrives=HOUR),
        gpu_job(f"{rival}/late", 1, arrives=HOUR + 10),
    ]
    tenants = {"x": Tenant(), "b": Tenant(guaranteed=2), rival: Tenant(guaranteed=1)}
    SimulatedCluster(gpu_nodes(2, 2), tenants, jobs).run(until=2 * HOUR)
    assert [job.starts for job in jobs[2:]] == [[HOUR + 30], [HOUR + 10 + LONGEST_GRACE]]


@seeds(30)
def test_no_victim_could_have_been_spared(seed):
    rng = random.Random(seed)
    nodes = gpu_nodes(*[8] * rng.randint(1, 3))
    cluster = SimulatedCluster(nodes, {"a": Tenant(), "b": Tenant(weight=100)})
    free = cluster.total.gpus - rng.randint(0, 2)
    while free:
        trainers = rng.randint(1, min(free, 5))
        cluster.submit(gpu_job(f"a/{free}", trainers, priority=LOW, preemptible=True))
        free -= trainers
    cluster.run(until=2 * HOUR)
    before = cluster.history[-1].pods
    gpus = rng.choice([1, 2, 4])
    newcomer = gpu_job(f"{rng.choice('ab')}/new", rng.randint(1, 4 // gpus), gpus, priority=HIGH)
    cluster.submit(newcomer)
    cluster.run(until=cluster.now + LONGEST_GRACE, stop_when=lambda: newcomer.starts)

    assert newcomer.starts
    victims = {job.name for job in cluster.victims()}
    for spared in victims:
        taken = Counter(node for job, node in before if job.name not in victims - {spared})
        assert sum((8 - taken[node.name]) // gpus for node in nodes) < newcomer.min_trainers


@seeds(8)
def test_jobs_that_never_end_do_not_preempt_each_other_in_a_loop(seed):
    """They may take turns, so that none waits for ever, but a turn lasts for hours."""
    rng = random.Random(seed)
    tenants = {name: Tenant(rng.choice([1, 1, 3]), rng.choice([0, 0, 2, 4])) for name in "ab"}
    jobs = [
        gpu_job(
            f"{rng.choice('ab')}/{number}",
            trainers=rng.choice([3, 5, 8] if number > 1 else [5, 8]),
            priority=rng.choice(PRIORITIES),
            preemptible=True,
            arrives=rng.randrange(HOUR),
        )
        for number in range(rng.choice([2, 2, 3, 4]))
    ]
    cluster = SimulatedCluster(gpu_nodes(8), tenants, jobs).run(until=6 * DAY)
    preemptions = Counter(job.name for job in cluster.victims(since=2 * DAY))
    assert max(preemptions.values(), default=0) <= 4 * DAY / (4 * HOUR)
    # A job that needs what another namespace is guaranteed waits for as long as the owner uses it.
    for job in jobs:
        promised = sum(tenant.guaranteed for name, tenant in tenants.items() if name != job.namespace)
        assert job.starts or job.gpus > 8 - promised


@seeds(1)
@pytest.mark.parametrize("kind", ["not preemptible", "preemptible", "long", "elastic"])
def test_shares_converge_to_the_weights(kind, seed):
    rng = random.Random(f"{kind} {seed}")
    weights = dict(zip("abc", rng.sample([1, 2, 3, 4], 3), strict=True))
    # The weights divide only the extras among elastic jobs, so the minimums must be a small part.
    total, nodes = sum(weights.values()), 6 if kind == "elastic" else 1
    tenants = {name: Tenant(weight) for name, weight in weights.items()}
    cluster = SimulatedCluster(gpu_nodes(*[total] * nodes), tenants, timer_seconds=2 * HOUR)

    def build_job(name):
        if kind == "long":
            return gpu_job(name, preemptible=True)
        return gpu_job(name, duration=rng.randint(3, 6) * 2 * HOUR, preemptible=kind == "preemptible")

    # The namespace that comes first has the whole cluster for a while.
    feeds = []
    cluster.feed = lambda: [feed() for feed in feeds]
    for name in weights:
        if kind == "elastic":
            cluster.submit(gpu_job(f"{name}/elastic", extras=total * nodes))
        elif kind == "long":
            cluster.submit(*(build_job(f"{name}/{number}") for number in range(total)))
        else:
            feeds.append(keep_waiting(cluster, name, 6, build_job))
        cluster.run(until=cluster.now + 2 * HOUR)
    cluster.run(until=2 * DAY).gpu_seconds.clear()
    cluster.run(until=4 * DAY)
    gpus = {name: seconds / (2 * DAY * nodes) for name, seconds in cluster.gpu_seconds.items()}
    assert gpus == pytest.approx(weights, abs=0.5)


@seeds(8)
def test_a_large_job_finishes_under_an_endless_stream_of_small_ones(seed):
    """The stream has the higher priority, and in another namespace by far the larger weight."""
    rng = random.Random(seed)
    is_preemptible, stream_is_preemptible, namespace = seed & 1, seed & 2, "ab"[seed >> 2 & 1]
    large = gpu_job("a/large", 4, arrives=HOUR, duration=6 * HOUR, priority=LOW)
    large.preemptible = bool(is_preemptible)
    cluster = SimulatedCluster(
        gpu_nodes(4), {"a": Tenant(weight=0.1), "b": Tenant(weight=10)}, [large], 6 * HOUR
    )

    def build_job(name):
        duration = rng.randint(6 * HOUR, 18 * HOUR)
        return gpu_job(name, duration=duration, priority=HIGH, preemptible=bool(stream_is_preemptible))

    cluster.feed = keep_waiting(cluster, namespace, 4, build_job)
    cluster.run(until=4 * TIMING.promotion_seconds, stop_when=lambda: large.finished)
    assert large.finished
    assert large.starts[0] - large.arrives <= 2 * TIMING.promotion_seconds


@seeds(10)
def test_small_jobs_fill_the_gap_while_a_large_one_waits_and_then_make_way(seed):
    rng = random.Random(seed)
    # A namespace that has used less than the large job's own would rightly keep the gap.
    gap = rng.randint(1, 6)
    blocker = gpu_job("a/blocker", 8 - gap, duration=HOUR)
    large = gpu_job("b/large", 8, arrives=MINUTE, duration=HOUR)
    small_jobs = [
        gpu_job(
            f"{rng.choice('abc')}/{n}", arrives=rng.randrange(2 * PATIENCE, 30 * MINUTE), preemptible=True
        )
        for n in range(gap)
    ]
    tenants = {name: Tenant() for name in "abc"}
    SimulatedCluster(gpu_nodes(4, 4), tenants, [blocker, large, *small_jobs], timer_seconds=0).run(
        until=HOUR + 5 * MINUTE
    )
    assert [job.starts[:1] for job in small_jobs] == [[job.arrives] for job in small_jobs]
    assert large.starts
    assert large.starts[0] <= blocker.finished + LONGEST_GRACE


@seeds(6)
def test_raising_the_priority_of_all_of_a_namespaces_jobs_changes_nothing(seed):
    def list_starts(priority):
        cluster = random_workload(random.Random(seed))
        for job in cluster.jobs:
            if job.namespace == "a":
                job.priority = priority
        return {job.name: job.starts for job in cluster.run(until=12 * HOUR).jobs}

    assert list_starts(HIGH) == list_starts(LOW)


@seeds(10)
def test_raising_one_jobs_priority_takes_nothing_from_another_namespace(seed):
    """The namespace's jobs are of one size and kind, so it does not matter to others which has its turn."""
    rng = random.Random(seed)
    cluster = random_workload(rng, pod_gpus=(1,))
    own = [job for job in cluster.jobs if job.namespace == "a"]
    for job in own:
        job.min_trainers = job.max_trainers = 2
        job.priority, job.preemptible = NORMAL, bool(seed % 2)

    def count_others_gpus():
        """What the other namespaces hold after the next plan, or have room kept for."""
        plan, gpus = cluster.plan(), 0
        for job in (job for job in cluster.jobs if job.namespace != "a"):
            decision = plan.get(job.key)
            trainers = decision.trainers if decision else len(job.ranks)
            gpus += job.gpus * bool(trainers or (decision and decision.reason == "MakingRoom"))
        return gpus

    def compare():
        if unfinished := [job for job in own if job.arrives <= cluster.now and job.finished is None]:
            job, before = rng.choice(unfinished), count_others_gpus()
            job.priority = HIGH
            assert count_others_gpus() >= before, (cluster.now, job.name)
            job.priority = NORMAL

    cluster.feed = compare
    cluster.run(until=5 * HOUR)
