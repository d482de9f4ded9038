"""Nothing that a user plants in a home leads a server out of it, or makes it wait."""

import os

import pytest

from paddle_core import homes

PLANTS = {
    "link to a folder": lambda path, outside: path.symlink_to(outside),
    "link to a file": lambda path, outside: path.symlink_to(outside / "file"),
    "dangling link": lambda path, outside: path.symlink_to(outside / "new"),
    "loop": lambda path, outside: path.symlink_to(path),
    "hard link": lambda path, outside: path.hardlink_to(outside / "file"),
    "fifo": lambda path, outside: os.mkfifo(path),
}


@pytest.fixture
def home(tmp_path):
    for name in ("home", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "outside/file").write_text("theirs")
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    yield tmp_path / "home"
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {"file": "theirs"}
    assert len(os.listdir("/proc/self/fd")) <= descriptors  # noqa: PTH208


@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("place", ["a", "a/b"])
def test_a_step_that_is_no_real_folder_is_refused(home, plant, place):
    (home / place).parent.mkdir(exist_ok=True)
    PLANTS[plant](home / place, home.parent / "outside")
    with pytest.raises(NotADirectoryError), homes.folder(home, ("a", "b", "c"), create=True):
        pass


@pytest.mark.parametrize("plant", PLANTS)
def test_a_write_replaces_what_is_planted_at_its_name(home, plant):
    PLANTS[plant](home / "log", home.parent / "outside")
    with homes.folder(home, ()) as parent:
        homes.write(parent, "log", b"ours")
    assert {path.name: path.read_text() for path in home.iterdir()} == {"log": "ours"}


@pytest.mark.parametrize("step", ["", ".", "..", "../outside", "/"])
def test_a_step_is_one_name(home, step):
    with pytest.raises(ValueError, match="not the name"), homes.folder(home, (step,), create=True):
        pass


def test_a_folder_swapped_for_a_link_midway_still_gets_the_file(home):
    with homes.folder(home, ("a",), create=True) as parent:
        (home / "a").rename(home / "moved")
        (home / "a").symlink_to(home.parent / "outside")
        homes.write(parent, "log", b"ours")
    assert (home / "moved/log").read_text() == "ours"


def test_a_failed_write_leaves_no_draft(home):
    (home / "log").mkdir()
    with pytest.raises(IsADirectoryError), homes.folder(home, ()) as parent:
        homes.write(parent, "log", b"ours")
    assert [path.name for path in home.iterdir()] == ["log"]
