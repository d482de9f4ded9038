"""start.sh under each shell that images have as /bin/sh and that this machine has."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from paddle_controller.jobs.start_script import SCRIPT
from tests.support.waiting import eventually

SHELLS = [name for name in ("dash", "bash", "busybox") if shutil.which(name)]
SAVE = "trap 'sleep 0.2; touch saved; exit' TERM; touch begun; while :; do sleep 0.02; done"


@pytest.fixture(params=SHELLS)
def start(request, tmp_path):
    """The script runs in a session of its own, as in a container, with other paths and shorter polls."""
    shell, started = tmp_path / "sh", []
    shell.symlink_to(shutil.which(request.param))
    script = SCRIPT.replace("/run/paddle", str(tmp_path)).replace("/bin/sh", str(shell))
    script = script.replace("sleep 0.2", "sleep 0.02")
    (tmp_path / "getent").write_text(f'#!/bin/sh\necho "$2" >>{tmp_path}/asked; cat {tmp_path}/dns\n')
    (tmp_path / "getent").chmod(0o755)

    def start(line, peers="-", workspace=tmp_path, **env):
        (tmp_path / "peers").write_text(peers)
        process = subprocess.Popen(
            [shell, "-c", script, "sh", workspace, line],
            env={"PATH": f"{tmp_path}:/usr/bin:/bin", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.parametrize(
    ("line", "code", "output"),
    [
        ("""printf '%s|' "a  b" 'c"d' '$x' "$#" """, 0, 'a  b|c"d|$x|0|'),
        ("# a comment\ncat <<END\none\nEND\necho two", 0, "one\ntwo\n"),
        ('echo "$tries $found $stopping $blind"', 0, "a b c d\n"),
        ("echo out; exit 42", 42, "out\n[paddlecloud] exit code 42 at 2"),
        ("exec sh -c 'exit 3'", 3, "exit code 3"),
        ("no-such-program", 127, "not found"),
        ("kill -s KILL $$", 137, "exit code 137"),
    ],
)
def test_the_line_runs_as_written_and_its_exit_code_is_the_pods(start, line, code, output):
    process = start(line, tries="a", found="b", stopping="c", blind="d")
    assert output in process.communicate(timeout=10)[0]
    assert process.returncode == code


def test_the_workspace_is_the_working_folder_and_leads_the_python_path(start, tmp_path):
    folder = tmp_path / "a b'$c"
    assert start("true", workspace=folder).wait(10) == 125
    folder.mkdir()
    process = start('pwd; echo "$PYTHONPATH"', workspace=folder, PYTHONPATH="/lib")
    library = f"{tmp_path}-library"
    assert process.communicate(timeout=10)[0] == f"{folder}\n{folder}:/lib:{library}/runtime.zip:{library}\n"


@pytest.mark.parametrize("line", ["sh save", "exec sh save", "sh save | cat", "sh save & wait", "sh outer"])
def test_sigterm_reaches_the_users_program_and_the_pod_waits_for_it(start, tmp_path, line):
    (tmp_path / "save").write_text(SAVE)
    (tmp_path / "outer").write_text("sh save; true")
    process = start(line)
    eventually((tmp_path / "begun").exists)
    process.terminate()
    assert process.wait(10) == 143
    assert (tmp_path / "saved").exists()


def test_the_line_waits_until_each_name_leads_to_its_pods_present_address(start, tmp_path):
    dns, asked = tmp_path / "dns", tmp_path / "asked"
    dns.write_text("10.0.0.1 a.j\n10.0.0.22 b.j\n110.0.0.2 b.j\n")
    process = start("touch begun", peers="")
    (tmp_path / "peers").write_text("a.j=10.0.0.1 b.j=10.0.0.2")
    eventually(lambda: asked.exists() and asked.read_text().count("b.j") > 1)
    assert not (tmp_path / "begun").exists()
    dns.write_text("10.0.0.2 b.j\n")
    assert process.wait(10) == 0
    assert (tmp_path / "begun").exists()


def test_an_ipv6_address_is_not_taken_for_a_longer_one(start, tmp_path):
    dns, asked = tmp_path / "dns", tmp_path / "asked"
    dns.write_text("fd00::1:5 a.j\nfd00::1a a.j\n")
    process = start("touch begun", peers="a.j=fd00::1")
    eventually(lambda: asked.exists() and asked.read_text().count("a.j") > 1)
    assert not (tmp_path / "begun").exists()
    dns.write_text("fd00::1 a.j\n")
    assert process.wait(10) == 0


@pytest.mark.parametrize("address", ["10.0.0.1", "fd00::1"])
def test_a_name_with_both_families_resolves_to_either(start, tmp_path, address):
    # As with glibc's getent, the database "hosts" gives only the IPv6 address.
    answers = 'case $1 in hosts) echo "fd00::1 $2" ;; ahostsv4) echo "10.0.0.1 STREAM $2" ;; esac'
    (tmp_path / "getent").write_text(f"#!/bin/sh\n{answers}\n")
    assert start("true", peers=f"a.j={address}").wait(30) == 0


def test_a_blocked_lookup_is_given_up_by_the_clock(start, tmp_path):
    # Reading a pipe that nobody writes never ends, as a lookup behind a firewall nearly does.
    os.mkfifo(tmp_path / "dns")
    process = start("touch begun", peers="a.j=fd00::1\n0.1")
    output = process.communicate(timeout=30)[0]
    assert "[paddlecloud] DNS failure: a.j did not resolve to fd00::1 within 0.1 s\n" in output
    assert (process.returncode, (tmp_path / "begun").exists()) == (125, False)


def test_sigterm_ends_the_wait_for_a_name(start, tmp_path):
    process = start("touch begun", peers="a.j=10.0.0.1")
    eventually((tmp_path / "asked").exists)
    process.terminate()
    assert process.wait(10) == 143
    assert not (tmp_path / "begun").exists()


CRASH = "sh -c 'echo said; exit 3'"


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"{CRASH} | tee log", 3),
        (f"{CRASH} 2>&1|tee -a log\n", 3),
        (f"mkdir d && cd d && F=../log && {CRASH} | /usr/bin/tee $F >/dev/null;", 3),
        (f"set -e\n# it's a comment | tee x\n{CRASH} \\\n  2>&1 \\\n  | tee log", 3),
        (f"for i in 1; do true; {CRASH}; done | tee log", 3),
        (f"(true; {CRASH}) | tee log # keep a copy", 3),
        (f"false || echo in | {CRASH} | tee log", 3),
        ("echo said | tee log", 0),
        ("yes said | head -n 1 | tee log", 0),
        (f"{CRASH} 2>&1 | grep -v 'a|b' | cat | tee log", 3),
        ("echo said >log; echo other | grep said | tee -a log", 0),
        (f"echo in | {CRASH} | tee log", 3),
        (f"{CRASH} |& tee log", 3),
        (f"{CRASH} &> log", 3),
        (f"set -euo pipefail; {CRASH} | tee log && true", 3),
        (f"{CRASH} | cat >log", 0),
        (f"{CRASH} | tee log; true", 0),
        (f"{CRASH} | tee log && true", 0),
        (f"{CRASH} >log || tee other", 0),
        ("echo said >log; echo 'false | tee x'", 0),
        ("echo said >log # | tee x", 0),
        ("echo said | tee log missing/log", 1),
    ],
)
def test_a_line_that_ends_in_tee_has_its_programs_exit_code_and_no_other_line_changes(
    start, tmp_path, line, code
):
    process = start(line)
    output = process.communicate(timeout=10)[0]
    assert (process.returncode, (tmp_path / "log").read_text()) == (code, "said\n"), output
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    "line", ["sh save 2>&1 | tee log", "sh outer", "yes | sh save | grep -v noise | tee log; true"]
)
@pytest.mark.heavy
def test_a_program_that_prints_through_a_filter_can_still_save_after_sigterm(start, tmp_path, line):
    (tmp_path / "save").write_text(SAVE.replace("touch saved", "echo saving; touch saved"))
    (tmp_path / "outer").write_text("sh save | tee log")
    process = start(line)
    eventually(lambda: (tmp_path / "begun").exists() and (tmp_path / "log").exists())
    process.terminate()
    assert process.wait(10) == 143
    assert (tmp_path / "saved").exists()
    assert "saving" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("bash", [True, False])
def test_source_works_with_and_without_bash(start, tmp_path, bash):
    (tmp_path / "env.sh").write_text("export A=$([[ 1 ]] && echo set)" if bash else "export A=set")
    process = start('source env.sh; echo "$A"', **({} if bash else {"PATH": "/nowhere"}))
    assert process.communicate(timeout=15)[0] == "set\n"


def test_a_script_with_crlf_is_named_as_the_cause(start, tmp_path):
    (tmp_path / "run").write_bytes(b"#!/bin/sh\r\necho hello\r\n")
    (tmp_path / "run").chmod(0o755)
    lines = start("./run; exit $?").communicate(timeout=10)[0].splitlines()
    assert lines[-2] == "[paddlecloud] ./run has Windows line endings (CRLF); save it with LF"
