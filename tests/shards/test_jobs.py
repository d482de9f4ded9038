"""The module in real jobs."""

import pytest

from tests.controller.jobs import runs

POISONED = """
from paddle_shards import Queue
with Queue(["good.txt", "bad.txt"]) as queue:
    for shard in queue:
        assert shard.path != "bad.txt", "no label"
"""


@pytest.fixture
def user(farm):
    with runs.visitor(farm) as visitor:
        yield visitor


def submit(user, name, script, *counts, **spec):
    # -S: the pod must not find the copy that is installed beside these tests.
    env = [{"name": "SCRIPT", "value": script}]
    return runs.submit(user, name, 'python -S -c "$SCRIPT"', *counts, env=env, **spec)


@pytest.mark.heavy
def test_a_shard_that_keeps_failing_fails_the_job_by_name_with_retries_to_spare(user):
    status = submit(user, "poisoned", POISONED, backoffLimit=10).ends("Failed")
    assert status["message"] == "The shard 'bad.txt' failed 3 times, last with AssertionError: no label"
    assert (status["reason"], status["retries"]) == ("ShardFailed", 2)
