"""The storage commands, against the real proxy."""

import json
import os
import pty
import subprocess

import pytest

from paddle_sandbox.processes import environment, python_command
from tests.support import policies
from tests.support.storage import MIB, contents, drafts, home, plant

NAMES = [
    "a b",
    "-r",
    "é中🙂",
    "new\nline",
    "100%41",
    "a?b#c&d=e;f+g",
    "back\\slash",
    "*",
    "[x]",
    "...",
    "n" * 255,
]


def test_a_tree_survives_the_round_trip_with_odd_names_empty_folders_and_the_execute_bit(user, run, tmp_path):
    files = {f"odd/{name}": name.encode() for name in NAMES}
    files |= {"empty-file": b"", "run.sh": b"#!/bin/sh", "deep/er/large": os.urandom(5 * MIB + 1)}
    plant(tmp_path / "data", {**files, "empty/folder": None})
    for name in ("run.sh", "deep/er/large"):
        (tmp_path / "data" / name).chmod(0o755)

    run(user, "cp", "-r", "data", "pfs:")
    run(user, "cp", "-r", "pfs:data", "pfs:twin")
    run(user, "cp", "-r", "pfs:twin", "back")

    for root in (home(user) / "data", tmp_path / "back"):
        assert contents(root) == files
        assert (root / "empty/folder").is_dir()
        assert {name for name in files if (root / name).stat().st_mode & 0o100} == {"run.sh", "deep/er/large"}
    assert drafts(user) == []
    for name in NAMES:
        assert run(user, "cat", f"pfs:data/odd/{name}").stdout == name
    assert "new\\nline\n" in run(user, "ls", "data/odd").stdout


def test_what_cannot_be_copied_is_named_and_the_rest_arrives(user, run, tmp_path):
    for root in (plant(tmp_path / "up", {"good": b"1"}), plant(home(user) / "down", {"good": b"1"})):
        (root / os.fsdecode(b"bad\xff")).write_bytes(b"2")
        os.mkfifo(root / "pipe")
        (root / "escape").symlink_to("..")
    for source, target in (("up", "pfs:up"), ("pfs:down", "down")):
        output = run(user, "mv", source, target, fails="was kept").stderr
        assert all(words in output for words in ('bad\\udcff": the name is not UTF-8', "pipe", "escape"))
    assert contents(home(user) / "up") == contents(tmp_path / "down") == {"good": b"1"}
    assert (tmp_path / "up/good").exists()
    run(user, "rm", "-r", "down")
    assert not (home(user) / "down").exists()


@pytest.mark.parametrize("size", [10, 3 * MIB])
def test_unchanged_files_are_skipped_and_a_change_that_keeps_size_and_time_is_not(user, run, tmp_path, size):
    plant(tmp_path / "data", {"same": b"s" * size, "edited": b"a" * size})
    run(user, "cp", "-r", "data", "pfs:data")
    before = (tmp_path / "data/edited").stat()
    (tmp_path / "data/edited").write_bytes(b"b" * size)
    os.utime(tmp_path / "data/edited", ns=(before.st_atime_ns, before.st_mtime_ns))

    lines = run(user, "cp", "-rv", "data", "pfs:data").stdout.splitlines()

    assert sorted(lines) == ["data/edited -> pfs:data/edited", "data/same -> pfs:data/same (unchanged)"]
    assert contents(home(user) / "data") == contents(tmp_path / "data")
    assert "Copied 0 files (0 B); 2 unchanged" in run(user, "cp", "-r", "pfs:data", ".").stderr


def test_many_small_files_cost_few_requests(user, run, tmp_path, proxy_audit):
    files = {f"{number}.txt": b"%d" % number for number in range(1500)}
    plant(tmp_path / "many", files)
    run(user, "cp", "many/*.txt", "pfs:many/")
    run(user, "cp", "pfs:many/*.txt", "back/")
    assert contents(tmp_path / "back") == files
    assert len([event for event in proxy_audit.events() if event["user"] == user.name]) < 15


def test_listing_counting_moving_and_removing_with_globs(user, run):
    plant(home(user), {"a/1.txt": b"1", "a/.hid.txt": b"22", "b/2.txt": b"333", "b/3.log": b"4444"})
    assert run(user, "ls").stdout == "a/\nb/\n"
    assert run(user, "ls", "-r", "b").stdout == "2.txt\n3.log\n"
    assert run(user, "ls", "pfs:*/*.txt").stdout == "pfs:a/1.txt\npfs:b/2.txt\n"
    assert [item["size"] for item in json.loads(run(user, "ls", "b", "-o", "json").stdout)] == [3, 4]
    assert "4 B" in run(user, "ls", "-l", "b").stdout
    assert run(user, "du", "-b", "b").stdout.split()[3:] == ["7", "2", "pfs:b"]
    assert run(user, "du").stdout.split()[2:] == ["10", "B", "1.0", "TiB"]
    run(user, "mkdir", "-p", "c/d")
    run(user, "mv", "pfs:[ab]/?.txt", "pfs:c/d")
    run(user, "mv", "pfs:c", "pfs:e")
    run(user, "rm", "b/3.log", "missing", fails="no such file")
    run(user, "rm", "b/3.log", "a", fails="add -r")
    assert sorted(contents(home(user))) == ["a/.hid.txt", "b/3.log", "e/d/1.txt", "e/d/2.txt"]
    run(user, "rm", "-rf", "pfs:*", "e/d", "missing")
    assert list(home(user).iterdir()) == []


def test_mistakes_get_an_error_that_names_the_cause_and_change_nothing(user, run, tmp_path):
    plant(home(user), {"d/f": b"1", "e/f": b"2"})
    plant(tmp_path, {"f": b"3"})
    os.mkfifo(tmp_path / "pipe")
    for line, words in {
        "cp pfs:d x": "add -r",
        "cp f g": "must be in storage",
        "cp pfs:*/f .": "would replace each other",
        "cp f f pfs:new": "not a folder",
        "cp -r pfs:d pfs:d/in": "into itself",
        "cp pfs:d/f pipe": "special file",
        "cp f pfs:../x": '".."',
        "cp f pfs:d/f/x": "where a folder is needed",
        "cp nothing pfs:": "no such file",
        "mv -T pfs:d pfs:e": "not empty",
        "rm -r pfs:": "top folder",
        "cat d": "is a folder",
        "rm d/f/": "is not a folder",
        "rm -r d/*/": "no such file",
        "rm -r d/.": "d/* for what it holds",
        "ls /pfs/elsewhere/public": "signed in to the datacenter",
        "ls /etc": "is in no home",
    }.items():
        run(user, *line.split(), fails=words)
    assert contents(home(user)) == {"d/f": b"1", "e/f": b"2"}


def test_the_2017_spellings_work_and_help_hides_them(user, run, tmp_path):
    top = f"/pfs/{user.request('GET', '/paddle/v1/me').json['datacenter']}/home/{user.name}"
    plant(tmp_path, {"d/f": b"1"})
    run(user, "pfs", "cp", "-r", "-v", "d", f"{top}/")
    run(user, "file", "put", "d/f", f"{top}/g")
    assert run(user, "pfs", "ls", "-r", top).stdout == "d/\nd/f\ng\n"
    run(user, "file", "get", f"{top}/d", "back")
    assert contents(tmp_path / "back") == {"f": b"1"}
    run(user, "pfs", "rm", "-r", f"{top}/d")
    assert run(user, "file", "ls", top).stdout == "g\n"
    commands = [line.split()[0] for line in run(user, "--help").stdout.splitlines() if line.strip()]
    assert "cp" in commands and not {"pfs", "file"} & set(commands)


def test_other_homes_and_the_public_folder_follow_the_policy(user, admin, run, tmp_path):
    top = f"/pfs/{user.request('GET', '/paddle/v1/me').json['datacenter']}"
    team, public = f"team-{user.name}", f"{top}/public/{user.name}"
    assert admin.request("POST", "/paddle/v1/teams", {"name": team}).status == 201
    plant(tmp_path, {"f": b"1"})
    run(user, "cp", "f", public, fails="this is for admins")
    run(admin, "cp", "f", public)
    run(user, "rm", public, fails="this is for admins")
    run(user, "ls", f"{top}/home/{team}", fails="no rights there")
    with policies.added(admin, f"g, {user.name}, role:member, {team}"):
        run(user, "cp", public, "pfs:own")
        run(user, "mv", "pfs:own", f"{top}/home/{team}/shared")
    assert contents(home(user)) == {}
    with policies.added(admin, f"g, {user.name}, role:viewer, {team}"):
        assert run(user, "cat", "-n", team, "shared").stdout == "1"
        for line in ("rm shared", "mkdir x", "mv pfs:shared pfs:x", "cp f pfs:x", "publish shared"):
            run(user, *line.split(), "-n", team, fails="may not")
    run(admin, "rm", public)


def test_a_link_is_printed_listed_and_revoked(user, run):
    plant(home(user), {"model": b"weights"})
    target = run(user, "publish", "pfs:model", "--expires", "1h").stdout.strip().removeprefix(user.server)
    assert user.request("GET", target, headers={"Authorization": None}).body == b"weights"
    link, maker, *_, state, path = run(user, "publish").stdout.splitlines()[1].split()
    assert (maker, state, path) == (user.name, "active", "model")
    run(user, "publish", "--revoke", link)
    assert user.request("GET", target).status == 404


def test_a_terminal_gets_a_progress_bar_and_a_pipe_none(user, tmp_path):
    plant(tmp_path, {"f": b"x" * 3 * MIB})
    assert user.paddlectl("cp", tmp_path / "f", "pfs:piped").stderr == "Copied 1 file (3.0 MiB).\n"
    screen, terminal = pty.openpty()
    command = [*python_command("paddlectl"), "--kubeconfig", user.kubeconfig, "cp", tmp_path / "f", "pfs:"]
    try:
        subprocess.run(command, stderr=terminal, env={**environment(), "TERM": "xterm"}, check=True)
        assert b"3.00M/3.00M" in os.read(screen, 2**16)
    finally:
        os.close(screen)
        os.close(terminal)


def test_a_tilde_means_the_home_and_cannot_remove_it(user, run, tmp_path):
    plant(tmp_path, {"a": b"1"})
    run(user, "cp", "a", "pfs:~/data/")
    run(user, "mkdir", "pfs:./~")
    run(user, "rm", "-r", "pfs:~", fails="")
    assert (home(user) / "~").is_dir()
    run(user, "rm", "-r", "pfs:./~")
    assert not (home(user) / "~").exists()
    assert (home(user) / "data/a").read_bytes() == b"1"


def test_publish_takes_a_pattern_that_matches_one_file(user, run, tmp_path):
    plant(tmp_path / "out", {"a.pt": b"1", "b.pt": b"2"})
    run(user, "cp", "-r", "out", "pfs:")
    run(user, "publish", "out/*.pt", fails="that pattern matches 2")
    run(user, "publish", "out/c*", fails="no such file")
    run(user, "publish", "o*/a.*")
    assert [link["path"] for link in json.loads(run(user, "publish", "-o", "json").stdout)] == ["out/a.pt"]
