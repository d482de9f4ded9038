"""A copy is one whole version of a file or an error, and a move removes only what it copied."""

import contextlib
import http.client
import os
import threading

import pytest

from paddlecloud.storage import chunked_upload, copier, part_files, transfers
from paddlecloud.storage.remote_side import RemoteSide
from tests.support.storage import MIB, contents, home, plant, route

pytestmark = pytest.mark.heavy

OLD, NEW = b"o" * 5 * MIB, b"n" * 8 * MIB


@pytest.fixture(params=["up", "down"])
def ends(request, user, tmp_path):
    """The arguments that copy the folder `d`, the source's path on disk, and the target's."""
    if request.param == "up":
        return ("d", "pfs:d"), tmp_path / "d", home(user) / "d"
    return ("pfs:d", "d"), home(user) / "d", tmp_path / "d"


def first(monkeypatch, owner, name, action):
    """Runs `action` just before each call of the function."""
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **more: (action(), function(*args, **more))[1])


def rewrite_keeping_time(path, data):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_move_keeps_what_was_made_or_changed_after_the_copy(user, run, ends, monkeypatch):
    arguments, source, target = ends
    plant(source, {"calm": b"1", "log": b"line\n", "same-size": b"a", "sub/old": b"2", "done/old": b"3"})

    def go_on_working():
        plant(source, {"log": b"line\nmore\n", "sub/new": b"4"})
        rewrite_keeping_time(source / "same-size", b"b")

    with monkeypatch.context() as patch:
        first(patch, transfers, "remove_copied", go_on_working)
        output = run(user, "mv", *arguments, fails="Not everything was moved").stderr
    assert contents(source) == {"log": b"line\nmore\n", "same-size": b"b", "sub/new": b"4"}
    assert all(
        words in output for words in ('d/log" changed', 'd/same-size" changed', 'd/sub" got new files')
    )

    run(user, "mv", *arguments)
    assert not source.exists()
    assert (len(contents(target)), contents(target)["log"]) == (6, b"line\nmore\n")


def test_a_move_takes_hard_links_symbolic_links_and_empty_folders(user, run, ends):
    arguments, source, target = ends
    plant(source, {"a": b"1", "step-1/model": b"2", "empty": None})
    (source / "b").hardlink_to(source / "a")
    (source / "latest").symlink_to("step-1")
    (source / "alias").symlink_to("a")
    (source / "chained").symlink_to("alias")
    run(user, "mv", *arguments)
    assert not source.exists()
    assert contents(target) == {"a": b"1", "b": b"1", "alias": b"1", "chained": b"1", "step-1/model": b"2"}
    assert (target / "latest/model").exists() and (target / "empty").is_dir()


def test_moving_a_link_to_a_local_folder_leaves_the_folder(user, run, tmp_path):
    plant(tmp_path, {"real/f": b"1"})
    (tmp_path / "link").symlink_to("real")
    run(user, "mv", "link", "pfs:")
    assert (contents(tmp_path), contents(home(user))) == ({"real/f": b"1"}, {"link/f": b"1"})


@pytest.mark.parametrize(
    "line",
    [
        "mount/d pfs:d",
        "pfs:d mount/d",
        "mount/d/f pfs:d/",
        "pfs:d/f mount/d/f",
        "pfs:d/* mount/d/",
        "mount/d pfs:d/sub/new",
        "pfs:d mount/d/sub/new",
        "pfs:d/f alias",
    ],
)
def test_a_move_onto_itself_through_a_mounted_volume_is_refused(user, run, tmp_path, line):
    files = {"d/f": b"the only copy", "d/sub/g": b"2"}
    (tmp_path / "mount").symlink_to(plant(home(user), files))
    (tmp_path / "alias").symlink_to("mount/d/f")
    run(user, "mv", *line.split(), fails="on a mounted volume")
    assert contents(home(user)) == files


def test_a_move_within_a_mounted_volume_to_another_name_works(user, run, tmp_path):
    (tmp_path / "mount").symlink_to(plant(home(user), {"d/f": b"1"}))
    run(user, "mv", "mount/d", "pfs:e")
    assert contents(home(user)) == {"e/f": b"1"}


def test_a_link_to_the_source_is_not_taken_for_its_copy(user, run, tmp_path):
    plant(home(user), {"d/f": b"the only copy"})
    (plant(tmp_path, {"d": None}) / "d/f").symlink_to(home(user) / "d/f")
    run(user, "mv", "pfs:d", "d")
    assert (tmp_path / "d/f").read_bytes() == b"the only copy"


@pytest.mark.parametrize("old", [b"small", OLD], ids=["small", "large"])
@pytest.mark.parametrize("new", [b"tiny", NEW], ids=["tiny", "larger"])
def test_a_file_that_is_replaced_after_the_listing_arrives_whole(user, run, ends, monkeypatch, old, new):
    arguments, source, target = ends
    plant(source, {"model": old})
    first(
        monkeypatch, copier, "run", lambda: (plant(source, {"next": new}) / "next").replace(source / "model")
    )
    run(user, "cp", "-r", *arguments)
    assert contents(target) == {"model": new}


def test_a_file_that_is_rewritten_between_two_pieces_is_sent_again(user, run, tmp_path, monkeypatch):
    source, starts, signed = plant(tmp_path, {"f": OLD}) / "f", [], chunked_upload._with_checksum

    def rewrite_once(item, side, start, end):
        starts.append(start)
        if len(starts) == 2:
            rewrite_keeping_time(source, b"n" * len(OLD))
        return signed(item, side, start, end)

    monkeypatch.setattr(chunked_upload, "PIECE_BYTES", 2 * MIB)
    monkeypatch.setattr(chunked_upload, "_with_checksum", rewrite_once)
    run(user, "cp", "f", "pfs:")
    assert set((home(user) / "f").read_bytes()) == set(b"n")


@contextlib.contextmanager
def rewritten_all_the_time(path):
    size, stop = path.stat().st_size, threading.Event()

    def rewrite():
        while not stop.is_set():
            for letter in (b"a", b"b"):
                with path.open("r+b", buffering=0) as file:
                    for _ in range(8):
                        file.write(letter * (size // 8))

    (writer := threading.Thread(target=rewrite)).start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


@pytest.mark.parametrize("size", [MIB, 64 * MIB])
def test_a_file_that_keeps_changing_is_never_put_in_place_as_a_mix(user, ends, tmp_path, size):
    _, source, target = ends
    plant(source, {"busy": b"a" * size, "calm": b"1"})
    plant(target, {"busy": b"earlier"})
    arguments = [entry if entry.is_relative_to(tmp_path) else "pfs:d" for entry in (source, target)]
    with rewritten_all_the_time(source / "busy"):
        result = user.paddlectl("cp", "-r", *arguments, check=False)
    assert (target / "calm").read_bytes() == b"1"
    if result.returncode:
        assert "busy changed while it was copied" in result.stderr
        assert contents(target) == {"busy": b"earlier", "calm": b"1"}
    else:
        assert (target / "busy").read_bytes() in (b"a" * size, b"b" * size)


@pytest.mark.parametrize("mode", ["r+b", "ab"])
def test_a_browsers_download_is_cut_if_the_file_is_rewritten_and_not_if_it_grows(user, mode):
    path = plant(home(user), {"f": b"o" * 64 * MIB}) / "f"
    with contextlib.closing(user.connect()) as connection:
        headers = {"Authorization": f"Bearer {user.token}"}
        connection.request("GET", route(user, "/content", path="f"), headers=headers)
        answer = connection.getresponse()
        start = answer.read(MIB)
        with path.open(mode) as file:
            file.write(b"n" * 64 * MIB)
        if mode == "ab":
            assert start + answer.read() == b"o" * 64 * MIB
        else:
            with pytest.raises((http.client.IncompleteRead, OSError)):
                answer.read()
    path.unlink()


def test_two_downloads_to_one_target_do_not_share_a_part(user, run, tmp_path, monkeypatch):
    plant(home(user), {"a": OLD, "b": NEW})
    read = RemoteSide.read

    def with_another_in_the_middle(*arguments):
        chunks = read(*arguments)
        yield next(chunks)
        user.paddlectl("cp", "pfs:b", tmp_path / "out")
        assert (tmp_path / "out").read_bytes() == NEW
        yield from chunks

    monkeypatch.setattr(RemoteSide, "read", with_another_in_the_middle)
    run(user, "cp", "pfs:a", "out")
    assert contents(tmp_path) == {"out": OLD}


def test_a_part_that_is_a_link_is_not_written_through(tmp_path):
    with (
        pytest.raises(KeyboardInterrupt),
        part_files.open_part(tmp_path / "f", executable=False, resumable=True),
    ):
        raise KeyboardInterrupt
    (part,) = tmp_path.iterdir()
    part.unlink()
    part.symlink_to(plant(tmp_path, {"mine": b"1"}) / "mine")
    with part_files.open_part(tmp_path / "f", executable=False, resumable=True) as file:
        file.write(b"2")
    assert ((tmp_path / "mine").read_bytes(), (tmp_path / "f").read_bytes()) == (b"1", b"2")


@pytest.mark.parametrize("other", ["b/sub/f", "b/sub/f/inner"])
def test_two_sources_for_one_name_are_refused_before_anything_is_copied(user, run, tmp_path, other):
    plant(home(user), {"a/sub/f": b"1", other: b"2", "c/sub/g": b"3"})
    run(
        user,
        "cp",
        "-r",
        "pfs:a/.",
        "pfs:b/.",
        "out/",
        fails="pfs:a/sub/f and pfs:b/sub/f would replace each other",
    )
    assert contents(tmp_path) == {}
    run(user, "cp", "-r", "pfs:a/.", "pfs:c/.", "out/")
    assert contents(tmp_path) == {"out/sub/f": b"1", "out/sub/g": b"3"}
