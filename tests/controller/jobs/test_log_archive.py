"""Copying a pod's log into its owner's home."""

import asyncio
import contextlib
from types import SimpleNamespace

from paddle_controller.jobs import log_archive
from tests.controller.jobs.observed_jobs import exited_pod, released_pod


class FakeLogApi:
    """The farm's nodes keep too little of a log to pass the cap, and never hang."""

    def __init__(self, *chunks, hang=False):
        self.parts, self.hang = chunks, hang

    @contextlib.asynccontextmanager
    async def open(self, *_, **__):
        yield SimpleNamespace(status=200, chunks=self.chunks)

    async def chunks(self):
        for chunk in self.parts:
            yield chunk
        if self.hang:
            await asyncio.Event().wait()


async def archive(root, logs):
    (root / "home/al").mkdir(parents=True, exist_ok=True)
    return await log_archive.archive(
        logs, log_archive.LogFolder(root, "al", "logs/j", 1), [released_pod("trainer-0")]
    )


async def test_a_log_over_the_cap_loses_its_start_and_says_so(tmp_path):
    assert await archive(
        tmp_path, FakeLogApi(b"start", b"x" * log_archive.MAX_POD_BYTES, b"end")
    ) == log_archive.ArchiveResult(1, "")
    note, text, unfinished = (tmp_path / "home/al/logs/j/attempt-1/trainer-0.log").read_bytes().splitlines()
    assert b"before the pod had stopped" in unfinished
    assert b"too long to keep" in note
    assert (len(text), text[:1], text[-3:]) == (log_archive.MAX_POD_BYTES, b"x", b"end")


async def test_a_log_that_never_ends_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(log_archive, "_ARCHIVE_SECONDS", 0.05)
    assert await archive(tmp_path, FakeLogApi(hang=True)) == log_archive.ArchiveResult(
        0, "copying took more than 0.05 s"
    )


async def test_a_folder_that_cannot_be_written_is_reported(tmp_path):
    (tmp_path / "home/al/logs/j/attempt-1/trainer-0.log").mkdir(parents=True)
    assert await archive(tmp_path, FakeLogApi(b"a")) == log_archive.ArchiveResult(
        0, "logs/j cannot be written: Is a directory"
    )


async def test_each_pod_of_a_rank_keeps_one_log_and_the_latest_has_the_plain_name(tmp_path, monkeypatch):
    (tmp_path / "home/al").mkdir(parents=True)
    monkeypatch.setattr(log_archive, "MAX_ATTEMPT_BYTES", 300_000)
    for uid in "abc":
        pod = exited_pod("trainer-1", 1, uid=uid, joined=uid != "a")
        for text in ("early", uid * 140_000):
            await log_archive.write_log(log_archive.LogFolder(tmp_path, "al", "logs", 2), pod, text.encode())
    kept = {path.name: path.read_text() for path in tmp_path.glob("home/al/logs/attempt-1/*.log")}
    assert {name: (text[-1], text.count(text[-1]) // 1000) for name, text in kept.items()} == {
        "trainer-1.1.log": ("a", 140),
        "trainer-1.2.log": ("b", 140),
        "trainer-1.log": ("c", 65),
    }
