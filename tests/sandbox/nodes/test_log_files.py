"""A node's log files, with no pod."""

import asyncio
import contextlib

import pytest

from paddle_core import job_logs
from paddle_sandbox.nodes import logs


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "FILE_BYTES", 100)
    (tmp_path / "log").touch()
    return logs.ContainerLog(tmp_path / "log")


async def write(log, numbers):
    for number in numbers:
        (output := asyncio.StreamReader()).feed_data(b"%d\n" % number)
        output.feed_eof()
        await log.record(output)


async def lines(batches):
    return b"".join([logs.record_text(record) async for batch in batches for record in batch]).splitlines(
        keepends=True
    )


def numbered(numbers):
    return [b"%d\n" % number for number in numbers]


async def follow_from_behind(log, count):
    running = True
    batches = log.read(lambda: running)
    assert await anext(batches) == []
    await write(log, range(count))
    running = False
    return await lines(batches)


async def test_a_follower_gets_every_line_however_often_the_log_rotates(log):
    assert await follow_from_behind(log, 40) == numbered(range(40))


async def test_a_follower_that_falls_too_far_behind_is_told_of_the_gap(log, monkeypatch):
    monkeypatch.setattr(logs, "_MAX_UNREAD_FILES", 3)
    assert await follow_from_behind(log, 40) == [*numbered(range(6)), job_logs.GAP, b"39\n"]


async def test_a_log_says_that_it_has_lost_its_beginning_only_when_it_has(log):
    await write(log, range(5))
    assert await lines(log.read()) == numbered(range(5))
    await write(log, range(5, 10))
    assert await lines(log.read()) == [job_logs.ROTATED, *numbered(range(6, 10))]


async def test_output_that_a_full_disk_lost_leaves_a_mark(log):
    file, log.path = log.path, log.path.joinpath("/dev/full")
    await write(log, [0])
    log.path = file
    assert await lines(log.read()) == [job_logs.GAP]
    await write(log, [1])
    assert await lines(log.read()) == [job_logs.GAP, b"1\n"]


async def test_a_progress_bar_is_written_before_its_line_ends(log):
    (output := asyncio.StreamReader()).feed_data(b"\r10%")
    recording = asyncio.create_task(log.record(output))
    async with asyncio.timeout(10), contextlib.aclosing(log.read(lambda: True)) as batches:
        while not (batch := await anext(batches)):
            pass
    output.feed_eof()
    await recording
    assert [logs.record_text(record) for record in batch] == [b"\r10%"]
