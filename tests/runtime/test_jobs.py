"""The module in real jobs."""

import pytest

from tests.controller.jobs import cluster_jobs

POISONED = """
from paddle_shards import Queue
with Queue(["good.txt", "bad.txt"]) as queue:
    for shard in queue:
        assert shard.path != "bad.txt", "no label"
"""


@pytest.fixture
def user(farm):
    with cluster_jobs.visitor(farm) as visitor:
        yield visitor


def submit(user, name, script, *counts, **spec):
    # -S: the pod must not find the copy that is installed beside these tests.
    env = [{"name": "SCRIPT", "value": script}]
    return cluster_jobs.submit(user, name, 'python -S -c "$SCRIPT"', *counts, env=env, **spec)


@pytest.mark.heavy
def test_a_shard_that_keeps_failing_fails_the_job_by_name_with_retries_to_spare(user):
    status = submit(user, "poisoned", POISONED, backoffLimit=10).ends("Failed")
    assert status["message"] == "The shard 'bad.txt' failed 3 times, last with AssertionError: no label"
    assert (status["reason"], status["retries"]) == ("ShardFailed", 2)


# Trainer 0 takes no shard, so each crash replaces one trainer and leaves the rest running.
DEADLY = """
import os, time, paddle_shards
paddle_shards.queue_store.LEASE_SECONDS = 2
with paddle_shards.Queue({"data.rec": 30}, records=10) as queue:
    while os.environ["PADDLE_CLOUD_RANK"] == "0":
        time.sleep(1)
    for shard in queue:
        if shard.start == 10:
            os.kill(os.getpid(), 9)
"""


@pytest.mark.heavy
def test_so_does_one_that_kills_its_trainers_outright_in_a_job_that_replaces_them(user):
    run = submit(user, "deadly", DEADLY, 3, backoffLimit=10, resizePolicy="Live")
    status = run.ends("Failed")
    assert status["message"] == "The shard 'data.rec'[10:20] failed 3 times, last with its trainer's death"
    assert status["attempt"] == 1 and status["retries"] <= 3


def test_a_job_imports_it_with_nothing_installed(user):
    script = "import paddle_shards as m\nwith m.Queue(['a', 'b']) as q: print(m.__file__, len(list(q)))"
    run = submit(user, "plain", script)
    run.ends("Succeeded")
    assert run.log() == "/run/paddle-library/runtime.zip/paddle_shards/__init__.py 2\n"
    assert "Shards:     all 2 done\n" in user.paddlectl("describe", "plain").stdout
