"""Recent use is measured from the pods, and outlives the controller."""

import json
import time
from types import SimpleNamespace

import pytest

from paddle_controller.scheduler.model import Node, Resources
from paddle_controller.usage import use_tracker
from paddle_core.stored_formats import NewerFormatError

HALF_LIFE = 1000


def pod(gpus, node="n", *, ended=False):
    return SimpleNamespace(requests=Resources(gpus=gpus, pods=1), node=node, ended=ended)


def tracker(storage, *pods, account="first"):
    """Alice has these pods on a cluster of 8 GPUs."""
    return use_tracker.UseTracker(
        SimpleNamespace(pods={("alice", "job"): dict(enumerate(pods))}),
        SimpleNamespace(nodes=lambda: [Node("n", Resources(gpus=8, pods=100))]),
        lambda: {"alice": account},
        SimpleNamespace(storage_dir=storage, half_life_seconds=HALF_LIFE),
    )


async def lead(storage, start, end, *pods, **options):
    """Run one leader's term, and return Alice's recent use at its end."""
    leader = tracker(storage, *pods, **options)
    leader.measure(start)
    leader.measure(end)
    await leader.save()
    return leader.recent()["alice"]


@pytest.fixture
def file(tmp_path):
    (tmp_path / use_tracker.FOLDER).mkdir()
    return tmp_path / use_tracker.FOLDER / use_tracker.FILE


async def test_only_pods_that_are_on_a_node_and_have_not_ended_count(tmp_path):
    assert await lead(tmp_path, 1000, 2000, pod(2), pod(2), pod(1, ""), pod(3, ended=True)) == 0.25


@pytest.mark.parametrize(("pods", "expected"), [((), 0.125), ((pod(8),), 0.875)])
async def test_the_next_leader_goes_on_as_if_there_had_been_no_gap(tmp_path, pods, expected):
    assert await lead(tmp_path, 1000, 2000, pod(8)) == 0.5
    assert await lead(tmp_path, 3000, 4000, *pods) == expected


async def test_a_new_leader_knows_recent_use_before_its_first_cycle(tmp_path):
    await lead(tmp_path, time.time() - HALF_LIFE, time.time(), pod(8))
    await (leader := tracker(tmp_path)).start()
    assert leader.recent()["alice"] == pytest.approx(0.5, abs=0.05)


async def test_a_new_account_of_the_same_name_inherits_nothing(tmp_path):
    await lead(tmp_path, 1000, 2000, pod(8))
    assert await lead(tmp_path, 2000, 2000, account="second") == 0


async def test_figures_that_could_not_be_read_at_first_are_added_later(tmp_path, file):
    await lead(tmp_path, 1000, 2000, pod(8))
    aside = file.rename(tmp_path / "aside")
    file.mkdir()
    leader = tracker(tmp_path, pod(8))
    leader.measure(2000)
    with pytest.raises(IsADirectoryError):
        await leader.save()
    leader.measure(3000)
    assert leader.recent() == {"alice": 0.5}
    file.rmdir()
    aside.rename(file)
    await leader.save()
    assert json.loads(file.read_text())["accounts"] == {"first": 0.75}


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "time": 1, "accounts": {"first": NaN}}'])
async def test_a_damaged_file_is_reported_and_use_starts_from_zero(tmp_path, file, caplog, text):
    file.write_text(text)
    assert await lead(tmp_path, 1000, 2000, pod(8)) == 0.5
    assert "recent-use.json is damaged" in caplog.text


async def test_a_later_release_s_file_is_left_alone(tmp_path, file):
    file.write_text('{"format": 2}')
    await (leader := tracker(tmp_path, pod(8))).start()
    leader.measure(time.time() + HALF_LIFE)
    with pytest.raises(NewerFormatError):
        await leader.save()
    assert file.read_text() == '{"format": 2}'


def test_the_scheduler_is_woken_when_use_has_moved_and_not_at_every_measurement(tmp_path):
    leader, woken = tracker(tmp_path, pod(8)), []
    leader.listeners.append(lambda: woken.append(now))
    for now in (1000, 1001, 1100, 1101):
        leader.measure(now)
    assert woken == [1100]
