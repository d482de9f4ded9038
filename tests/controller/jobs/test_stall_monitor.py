"""When an attempt counts as stalled, and what follows."""

import asyncio
from dataclasses import replace

import pytest

from paddle_controller.jobs import stall_monitor, state_machine
from paddle_core import pod_samples
from paddle_core.job_status import Phase, Reason
from tests.controller.jobs import cluster_jobs
from tests.controller.jobs.observed_jobs import exited_pod, make_spec, released_pod, running

KEY = ("al", "j")
BOTH = (released_pod("trainer-0"), released_pod("trainer-1"))


async def find_stall(tmp_path, monkeypatch, rounds, pods=BOTH, attempt=1):
    """Show the monitor each round of the trainers' silences in turn, and return its verdict."""
    folder = tmp_path / "home/al" / pod_samples.folder("j", "u")
    folder.mkdir(parents=True)
    remaining, finished = list(rounds), asyncio.Event()

    async def next_round(_):
        if not remaining:
            finished.set()
            await asyncio.Future()
        for rank, seconds in enumerate(remaining.pop(0)):
            (folder / f"trainer-{rank}").write_text(f"format 1\nattempt {attempt}\nsilence {seconds * 100}\n")

    monkeypatch.setattr(stall_monitor, "sleep", next_round)
    monitor = stall_monitor.StallMonitor(tmp_path, lambda _: finished.set())
    observed = running(make_spec(stallSeconds=60), *pods)
    assert not monitor.has_stalled(KEY, observed)
    await finished.wait()
    verdict = monitor.has_stalled(KEY, observed)
    assert (folder / pod_samples.stall_marker(1)).exists() == verdict
    # The pod that has ended may have printed a moment ago.
    assert not monitor.has_stalled(KEY, replace(observed, pods=(exited_pod("trainer-0", 0), BOTH[1])))
    monitor.close()
    return verdict


@pytest.mark.parametrize(
    ("rounds", "is_stalled"),
    [
        pytest.param([(60, 900), (65, 905)], True, id="all are silent"),
        pytest.param([(3, 900), (59, 905), (1, 910)], False, id="only rank 0 prints"),
        pytest.param([(60, 900), (65, 0)], False, id="one has just printed"),
        pytest.param([(900,), (905,), (910,)], False, id="one has not begun"),
        pytest.param([(900, 70), (905, 70), (910, 70)], False, id="one sample is not renewed"),
    ],
)
async def test_the_whole_attempt_must_be_silent(tmp_path, monkeypatch, rounds, is_stalled):
    assert await find_stall(tmp_path, monkeypatch, rounds) == is_stalled


async def test_samples_of_another_attempt_do_not_count(tmp_path, monkeypatch):
    assert not await find_stall(tmp_path, monkeypatch, [(60, 60), (65, 65)], attempt=7)


async def test_a_trainer_that_has_succeeded_is_not_waited_for(tmp_path, monkeypatch):
    pods = (BOTH[0], exited_pod("trainer-1", 0))
    assert await find_stall(tmp_path, monkeypatch, [(60, 0), (65, 0)], pods)


@pytest.mark.parametrize(
    ("spec", "retries", "phase"),
    [
        ({}, 0, Phase.FAILED),
        ({"backoffLimit": 2}, 1, Phase.RESTARTING),
        ({"backoffLimit": 2}, 2, Phase.FAILED),
    ],
)
def test_a_stall_is_retried_as_a_crash_is(spec, retries, phase):
    observed = running(
        make_spec(stallSeconds=600, **spec), *BOTH, status={"retries": retries}, has_stalled=True
    )
    status = state_machine.next_step(observed).status
    ending = status.current.ending
    assert (ending.phase, ending.reason) == (phase, Reason.NO_PROGRESS)
    assert status.retries == retries + (phase == Phase.RESTARTING)
    assert "for 10 min" in ending.message


def test_a_hung_job_ends_with_its_stacks_in_the_kept_log(farm):
    program = "import time\ndef deadlock(): time.sleep(600)\nprint('begun')\ndeadlock()"
    with cluster_jobs.visitor(farm) as user:
        run = cluster_jobs.submit(user, "hangs", f'python -c "{program}"', stallSeconds=3)
        status = run.ends("Failed")
        assert status["reason"] == "NoProgress"
        assert "`paddlectl logs hangs --attempt 1`" in status["message"]
        assert "line 2 in deadlock" in user.paddlectl("logs", "hangs", "--attempt", "1").stdout
