"""The job commands as a researcher uses them, on a cluster in which pods run."""

import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import pytest

from paddle_core import names
from paddle_core.training_job import TrainingJob
from paddle_sandbox.processes import environment, python_command
from paddlecloud.config import settings
from paddlecloud.connection import Connection
from paddlecloud.jobs import lookup
from paddlectl import job_outcome
from tests.support.streams import streaming
from tests.support.waiting import eventually

SMALL = ("-s", "0", "-c", "0.1", "-m", "128Mi")


@pytest.fixture(scope="module")
def user(farm):
    return farm.new_user("researcher")


def home(user):
    return user.sandbox.folder.storage / "home" / user.name


def command(user, *args):
    return [*python_command("paddlectl"), "--kubeconfig", str(user.kubeconfig), *map(str, args)]


def running(user, *args):
    return streaming(command(user, *args), environment())


def on_terminal(user, *args):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command(user, *args), stdout=theirs, stderr=theirs, env=environment()):
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode()


def test_a_starter_job_trains_and_its_history_lasts_until_it_is_erased(user, tmp_path):
    user.paddlectl("init", tmp_path / "My Job")
    result = user.paddlectl("submit", tmp_path / "My Job", "--follow")
    name = re.match(r"job (my-job-\w{5}) submitted", result.stdout)[1]
    assert "2 trainers (1 CPU, 1Gi each), to run: python train.py" in result.stderr
    assert "All 2 trainers succeeded" in result.stderr
    followed = result.stdout.splitlines()[1:]
    assert {"[trainer-0] trainer 0 of 2", "[trainer-1] trainer 1 of 2"} < set(followed)
    model = home(user) / "jobs" / name / "output/model.json"
    assert json.loads(model.read_text())["weight"] == pytest.approx(3, abs=0.1)

    assert sorted(user.paddlectl("logs", name).stdout.splitlines()) == sorted(followed)
    assert user.paddlectl("logs", "-n", "1", "-w", f"{name}-trainer-1", name).stdout.startswith("epoch 5")
    assert name not in user.paddlectl("jobs").stdout
    assert re.search(rf"{name} +Succeeded", user.paddlectl("get", "-a", "jobs").stdout)
    assert "\x1b[32mSucceeded" in on_terminal(user, "get", f"tj/{name}")
    assert re.search(r"(?s)Phase: +Succeeded.*exit code 0.*History", user.paddlectl("describe", name).stdout)
    assert "All 2 trainers succeeded" in user.paddlectl("get", "events", name).stdout

    assert list((home(user) / "logs").glob(f"{name}-*"))
    user.paddlectl("kill", "-rm", name)
    assert not list((home(user) / "logs").glob(f"{name}-*"))
    assert "there is no job" in user.paddlectl("logs", name, check=False).stderr
    assert model.exists()


def test_a_failing_job_is_followed_through_its_retry_and_cannot_drive_the_terminal(user, job):
    entry = r"printf '\033[31mtry %s\033[2J\033]0;title\007\n' $PADDLE_CLOUD_ATTEMPT; exit 3"
    manifest = job("flaky", backoffLimit=1, trainer={"entrypoint": entry})
    result = user.paddlectl("submit", "-f", "-", "--follow", input=manifest, check=False)
    assert result.returncode == 5
    assert re.findall(r"try \d", result.stdout) == ["try 1", "try 2"]
    assert "\x1b" not in result.stdout + result.stderr
    assert "Retry 1 of 1" in result.stderr
    assert user.paddlectl("wait", "flaky", check=False).returncode == 5
    assert user.paddlectl("logs", "flaky", "--previous", "-r", "0").stdout.startswith("try 1\n")
    shown = on_terminal(user, "logs", "flaky") + on_terminal(user, "describe", "flaky")
    assert "\x1b[31mtry 2\x1b[0m" in shown
    assert not re.search(r"\x07|\x1b(?!\[[0-9;]*m)", shown)

    user.paddlectl("delete", "flaky")
    assert user.paddlectl("logs", "flaky", "--attempt", "1").stdout.startswith("[trainer-0] try 1\n")


@pytest.mark.heavy
def test_a_job_outlives_ctrl_c_and_its_watchers_outlive_the_proxy(farm, user):
    entry = "i=0; while :; do i=$((i+1)); echo tick $PADDLE_CLOUD_ATTEMPT.$i; sleep 0.1; done"
    with running(user, "submit", "-jobname", "long", "-e", entry, *SMALL, "--follow") as first:
        first.read_until("tick 1.1")
        first.process.send_signal(signal.SIGINT)
        assert first.wait() == 130
        assert "Stopped watching; long keeps running." in first.lines
    assert user.paddlectl("wait", "long", "--timeout", "1s", check=False).returncode == 7
    assert re.search(r"long-trainer-0 +Running", user.paddlectl("get", "workers", "long").stdout)
    assert re.search(r"CPUs +0\.1 +64\n", user.paddlectl("quota").stdout)

    with running(user, "logs", "-f", "long") as logs, running(user, "get", "jobs", "-w") as table:
        logs.read_until("tick 1.5")
        table.read_until("Running")
        farm.sandbox.stop("proxy", kill=True)
        try:
            table.read_until("trying again")
        finally:
            farm.sandbox.start("proxy")
        table.read_until("Connected again")
        newest = user.paddlectl("logs", "long", "-n", "1").stdout.strip()
        logs.read_until(newest)
        assert user.paddlectl("suspend", "long").stdout == "job long suspended\n"
        table.read_until("Suspended")
        user.paddlectl("resume", "long")
        logs.read_until("tick 2.2")
        # This time the pod goes while nobody can read it, so its last lines come from the kept log.
        farm.sandbox.stop("proxy", kill=True)
        try:
            direct = ("-n", user.name, "tj/long")
            eventually(
                lambda: "tick 2.9" in farm.cluster.kubectl("logs", "-n", user.name, "long-trainer-0").stdout
            )
            farm.cluster.kubectl("patch", *direct, "--type=merge", "-p", '{"spec": {"suspend": true}}')
            farm.cluster.kubectl("wait", *direct, "--for=condition=Suspended")
        finally:
            farm.sandbox.start("proxy")
        assert user.paddlectl("kill", "long").stdout == "job long killed\n"
        table.read_until("Killed")
        assert logs.wait() == 6
    for attempt in "12":
        ticks = [
            int(found[1]) for line in logs.lines if (found := re.search(rf"tick {attempt}\.(\d+)", line))
        ]
        assert ticks == list(range(1, len(ticks) + 1))
        kept = user.paddlectl("logs", "long", "--attempt", attempt, "-w", "trainer-0").stdout
        assert 9 <= kept.count("tick") <= len(ticks)
    assert "has ended" in user.paddlectl("resume", "long", check=False).stderr


def test_a_secret_reaches_the_job_and_a_long_line_comes_back_whole(user):
    user.paddlectl("secret", "hub", "TOKEN", input="sesame\n")
    user.paddlectl(
        "submit",
        "--name",
        "wide",
        "-e",
        "printf '%40000s\\n' $T",
        "--secret",
        "T=hub/TOKEN",
        *SMALL,
        "--wait",
    )
    assert user.paddlectl("logs", "wide", "-r", "0").stdout == f"{'sesame':>40000}\n"


@pytest.mark.heavy
def test_whoever_waits_for_a_pserver_that_never_listens_is_told_what_to_do(user):
    with running(user, "submit", "--name", "deaf", "-e", "sleep 600", "-s", "1", "--wait") as waiter:
        waiter.read_until("submit the job again with `-s 0`")
        assert "`-s 0`" in user.kubectl("get", "tj", "deaf").stdout
        user.paddlectl("kill", "deaf")
        assert waiter.wait() == 6


@pytest.mark.heavy
def test_a_job_that_ends_and_expires_while_another_is_waited_for_keeps_its_outcome(user, job):
    def manifest(name, line, **more):
        small = {"limits": {"cpu": "100m", "memory": "128Mi"}}
        return json.dumps(job(name, trainer={"entrypoint": line, "resources": small}, **more))

    slow = manifest("slow", "until [ -e slow.go ]; do sleep 0.1; done")
    brief = [
        manifest(name, f"exit {code}", ttlSecondsAfterFinished=0) for name, code in (("ok", 0), ("bad", 1))
    ]
    (file := home(user) / "three.yaml").write_text("\n---\n".join([slow, *brief]))
    with running(user, "submit", "-f", file, "--wait") as waiter:
        waiter.read_until("job bad submitted")
        eventually(
            lambda: not re.search("/(ok|bad)$", user.kubectl("get", "tj", "-o", "name").stdout, re.M), 45
        )
        (home(user) / "slow.go").touch()
        assert waiter.wait() == 5
    assert any(re.match("ok +Succeeded", line) for line in waiter.lines)


def test_a_job_that_ended_and_expired_before_the_watch_began_keeps_its_outcome(user, job):
    manifest = job("brief", trainer={"entrypoint": "true"}, ttlSecondsAfterFinished=0)
    created = user.request("POST", names.jobs_path(user.name), manifest).json
    with Connection(settings.load(user.kubeconfig)) as connection:
        eventually(lambda: lookup.find_job(connection, user.name, "brief") is None, 45)
        assert job_outcome.wait(connection, [TrainingJob.read(created)]) == 0


def test_a_progress_bar_shows_while_it_runs_and_a_workers_lost_log_is_named(user):
    bar = r"printf '\r10%%\r20%%'; sleep 600"
    with running(user, "submit", "--name", "bar", "-p", "2", "-e", bar, *SMALL, "--follow") as follower:
        assert {follower.read_until("] 20%", 45) for _ in range(2)} == {"[trainer-0] 20%", "[trainer-1] 20%"}
        user.paddlectl("kill", "bar")
    assert user.paddlectl("logs", "bar").stderr == ""
    next(home(user).glob("logs/bar-*/attempt-1/trainer-1.log")).unlink()
    shown = user.paddlectl("logs", "bar")
    assert shown.stdout.startswith("[trainer-0] 20%")
    assert "there is no log of trainer-1" in shown.stderr


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("added", ["A=1"], ["B=2"]),
        ("replaced", ["A=0"], ["A=1\nB=2"]),
        ("late", [], ["A=1", "B=2"]),
    ],
)
@pytest.mark.heavy
def test_a_job_that_waits_for_a_key_gets_it_however_it_is_stored(user, name, before, after):
    def store(lines):
        for text in lines:
            way = "--replace" if "A=" in text else "--add"
            user.paddlectl("secret", name, way, "--from-env-file", "-", input=text)

    store(before)
    user.paddlectl(
        "submit", "--name", name, "-e", "echo $A $B", f"--secret={name}/A", f"--secret={name}/B", *SMALL
    )
    eventually(lambda: "CreateContainerConfigError" in user.paddlectl("get", "workers", name).stdout)
    store(after)
    user.paddlectl("wait", name)
    assert user.paddlectl("logs", name, "-r", "0").stdout == "1 2\n"


def test_scaling_a_running_job_that_cannot_follow_is_refused(user):
    user.paddlectl("submit", "--name", "rigid", "-e", "sleep 600", *SMALL)
    user.kubectl("wait", "tj/rigid", "--for=condition=Running", "--timeout=45s")
    refused = user.paddlectl("scale", "rigid", "2", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "suspend it, scale it and resume it" in refused.stderr
    for words in ("suspend rigid", "scale rigid 2", "resume rigid"):
        user.paddlectl(*words.split())
    eventually(lambda: "Running 2 trainers" in user.paddlectl("get", "jobs", "rigid").stdout, 45)
    user.paddlectl("kill", "rigid")
