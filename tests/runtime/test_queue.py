"""One trainer, as on a laptop."""

import ast
import errno
import json
import signal
import sys
from pathlib import Path

import pytest

import paddle_shards
from paddle_shards import Queue, last_checkpoint


def drain(*arguments, **options):
    with Queue(*arguments, **options) as queue:
        return list(queue)


def test_each_file_comes_once_a_pass_and_sigterm_is_left_as_it_was(laptop):
    before = signal.getsignal(signal.SIGTERM)
    assert drain(map(Path, "ba"), passes=2) == [(name, 0, None, n) for n in (0, 1) for name in "ba"]
    assert signal.getsignal(signal.SIGTERM) == before


def test_ranges_cover_every_record_and_never_span_files(laptop):
    found = drain({"none": 0, "a": 5, "empty": 0, "b": 2, "last": 0}, records=2)
    assert [shard[:3] for shard in found] == [("a", 0, 2), ("a", 2, 4), ("a", 4, 5), ("b", 0, 2)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("data.txt", {}, "give a list of paths"),
        ({"a": 5}, {}, "with records=N"),
        (["a"], {"records": 2}, "a mapping of paths"),
        ([], {}, "has 0 shards"),
        ({"a": 10**6 + 1}, {"records": 1}, "1,000,001 shards, and must have 1 to 1,000,000"),
        ({"a": -1}, {"records": 1}, "a record count must be"),
        ({"a": 5}, {"records": 0}, "records must be"),
        (["a"], {"passes": "3"}, "passes must be a whole number, at least 1, not '3'"),
        (["a"], {"timeout": 0}, "timeout must be"),
    ],
)
def test_bad_arguments_are_named(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Queue(data, **options)


def test_a_loop_outside_with_is_refused():
    with pytest.raises(RuntimeError, match="inside `with`"):
        list(Queue(["a"]))


def test_the_next_run_begins_after_the_last_whole_checkpoint(laptop):
    assert last_checkpoint() is None
    with pytest.raises(OSError, match="disk full"), Queue(list("abcdef")) as queue:
        for shard in queue:
            with queue.checkpoint() as folder:
                (folder / "model").write_text(shard.path)
                if shard.path == "e":
                    raise OSError("disk full")
    assert (last_checkpoint() / "model").read_text() == "d"
    assert sorted(path.read_text() for path in laptop.glob("checkpoint-*/model")) == ["c", "d"]
    assert [shard.path for shard in drain(list("abcdef"))] == ["e", "f"]


def test_a_checkpoint_can_be_taken_further_but_not_with_other_data(laptop):
    drain(["no checkpoint binds the queue to this"])
    with Queue(["a"]) as queue:
        list(queue)
        with queue.checkpoint():
            pass
    assert drain(["a"]) == []
    with pytest.raises(ValueError, match="the checkpoint is of other data"):
        drain(["b"])
    assert drain(["a"], passes=2) == [("a", 0, None, 1)]


STORED = {
    "format": 1, "version": 9, "run": ["job", 1], "begun": 0, "pass": 1, "next": 3, "returned": [],
    "leases": {"0a1b2c": [2, 8]}, "failures": {}, "fatal": None, "plan": None,
    "checkpoints": [{
        "name": "checkpoint-7-0a", "pass": 1, "next": 2, "returned": [0],
        "data": "df41431d9d0bd63784558e82b0f6327980353bab364c546da91bf1386dba593f",
    }],
}  # fmt: skip


def store(laptop, text):
    (laptop / "queue").mkdir(parents=True)
    (laptop / "queue" / "9-0b.head").touch()
    (laptop / "queue" / "9-0b.json").write_text(text)


def test_format_1_is_still_read(laptop):
    store(laptop, json.dumps(STORED))
    assert last_checkpoint() == laptop / "checkpoint-7-0a"
    assert drain(list("abc"), passes=2) == [("a", 0, None, 1), ("c", 0, None, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 2}', "format 2, of a later release"), ("", "damaged"), ("[]", "damaged")],
)
def test_a_queue_that_cannot_be_read_is_left_alone(laptop, monkeypatch, text, message):
    monkeypatch.setattr(paddle_shards.queue_store, "LEASE_SECONDS", 0.05)
    store(laptop, text)
    with pytest.raises(RuntimeError, match=message):
        drain(["a"])
    assert {file.name: file.read_text() for file in laptop.glob("queue/*")} == {
        "9-0b.head": "",
        "9-0b.json": text,
    }


@pytest.mark.parametrize("code", [errno.ENOENT, errno.ESTALE])
def test_a_rename_that_was_made_but_reported_as_failed_skips_and_repeats_nothing(laptop, monkeypatch, code):
    """What NFS does when a reply is lost, and the request is sent again."""
    rename, seen = Path.rename, []

    def resent(source, target):
        rename(source, target)
        raise OSError(code, "sent twice")

    monkeypatch.setattr(Path, "rename", resent)
    with Queue(list("abc"), passes=2) as queue:
        for shard in queue:
            seen.append(shard.path)
            with queue.checkpoint() as folder:
                (folder / "model").write_text("".join(seen))
    assert (last_checkpoint() / "model").read_text() == "abcabc"


def test_the_module_needs_only_the_standard_library_and_the_grammar_of_python_3_8():
    sources = [path.read_text() for path in Path(paddle_shards.__file__).parent.glob("*.py")]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source, feature_version=(3, 8)))]
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    packages = {name.partition(".")[0] for name in imported}
    assert "json" in packages and packages - {"paddle_shards"} <= sys.stdlib_module_names
