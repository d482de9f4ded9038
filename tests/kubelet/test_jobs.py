"""Jobs under a real kubelet and containerd, submitted by a user through the proxy."""

import hashlib
import json
from pathlib import Path

import pytest

from paddle_controller.jobs import runtime_library
from paddle_core import homes
from tests.kubelet.clusters import BUSYBOX, POD_UID
from tests.support.jobs import job
from tests.support.policies import limited
from tests.support.waiting import eventually

SECONDS = 60
SMALL = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}}


@pytest.fixture
def user(real):
    return real.new_user()


@pytest.fixture
def home(real, user) -> Path:
    return real.sandbox.folder.storage / homes.HOMES / user.namespace


def submit(user, name, entrypoint, trainers=1, **spec):
    trainer = {
        "entrypoint": entrypoint,
        "min-instance": trainers,
        "max-instance": trainers,
        "resources": SMALL,
    }
    user.kubectl("apply", "-f", "-", input=job(name, **{"image": BUSYBOX, "trainer": trainer, **spec}))


def status(user, name):
    return json.loads(user.kubectl("get", "trainingjob", name, "-o", "json").stdout).get("status", {})


def ended(user, name, phase):
    user.kubectl("wait", "--for=condition=Finished", f"trainingjob/{name}", "--timeout=55s", check=False)
    found = status(user, name)
    assert found.get("phase") == phase, found
    return found


def kept_log(home, member):
    (file,) = home.glob(f"logs/*/attempt-*/{member}.log")
    return file.read_text()


def test_two_trainers_find_their_pserver_by_name_and_succeed(user, home):
    # Nothing retries: a trainer that began before its pserver could be reached would fail the job.
    serve = """
        answer='read -r n || exit; echo "asked $n" >>"$HOME/asked"; echo "$(hostname) $((n * n))"'
        nc -ll -p "$PADDLE_PORT" -e sh -c "$answer"
    """
    train = """
        set -e
        rank=$PADDLE_TRAINER_ID pserver=$PADDLE_PSERVERS_IP_PORT_LIST
        echo "calling $pserver"
        echo $((rank + 6)) | nc "${pserver%:*}" "${pserver#*:}" >"$HOME/result-$rank"
    """
    submit(user, "squares", train, trainers=2, pserver={"entrypoint": serve, "resources": SMALL})

    assert ended(user, "squares", "Succeeded")["message"].startswith("All 2 trainers succeeded")
    results = {file.name: (file.read_text(), file.stat().st_uid) for file in home.glob("result-*")}
    assert results == {
        "result-0": ("squares-pserver-0 36\n", POD_UID),
        "result-1": ("squares-pserver-0 49\n", POD_UID),
    }
    assert sorted((home / "asked").read_text().splitlines()) == ["asked 6", "asked 7"]
    assert kept_log(home, "trainer-1") == "calling squares-pserver-0.squares:7164\n"


def test_a_pod_has_no_privilege_and_sees_what_its_job_promises(real, user, home):
    (real.sandbox.folder.storage / homes.PUBLIC / "data.txt").write_text("for all")
    literal = "$(HOME) $$ $$(USER) $"
    library = runtime_library.build_zip()
    expected = {
        "id -u": str(POD_UID),
        "awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2}' /proc/self/status | xargs": "0000000000000000 1 2",
        "find /run /var -path '*serviceaccount*' 2>/dev/null | wc -l": "0",
        # A container runtime's own /dev/shm holds 64 MiB.
        "head -c 100000000 /dev/zero >/dev/shm/batch; stat -c %s /dev/shm/batch": "100000000",
        "ls /pfs/*/home": user.namespace,
        "cd ${PYTHONPATH##*:}; sha256sum <runtime.zip": f"{hashlib.sha256(library).hexdigest()}  -",
        "cat /pfs/*/public/data.txt": "for all",
        "cd /pfs/*/public; touch mine": "touch: mine: Read-only file system",
        'echo "$LITERAL"': literal,
        "echo '$(USER) $$'": "$(USER) $$",
    }
    script = "\n".join(f'echo "$({{ {command}; }} 2>&1)"' for command in expected)
    submit(user, "look", script, env=[{"name": "LITERAL", "value": literal}])

    ended(user, "look", "Succeeded")
    assert dict(zip(expected, kept_log(home, "trainer-0").splitlines(), strict=True)) == expected


def test_a_failure_gives_the_exit_code_and_the_last_lines(user):
    submit(user, "broken", "exec >&2; seq 100; echo 'loss is NaN'; exit 7")

    found = ended(user, "broken", "Failed")
    assert found["message"] == "trainer-0 exited with code 7: loss is NaN"
    assert found["lastFailure"]["exitCode"] == 7
    assert found["lastFailure"]["lastLines"].splitlines() == [*map(str, range(82, 101)), "loss is NaN"]


def test_a_kill_lets_the_program_save_its_work_and_keeps_its_log(user, home):
    # A program of its own, not the entrypoint's shell, and one that takes a while to stop.
    program = """
        trap 'sleep 1; echo saved | tee "$HOME/checkpoint"; exit 0' TERM
        echo training
        while :; do sleep 1 & wait; done
    """
    submit(user, "long", 'sh -c "$PROGRAM"', env=[{"name": "PROGRAM", "value": program}])
    eventually(lambda: user.kubectl("logs", "long-trainer-0", check=False).stdout == "training\n", SECONDS)

    user.kubectl("patch", "trainingjob", "long", "--type=merge", "-p", '{"spec": {"kill": true}}')

    ended(user, "long", "Killed")
    assert (home / "checkpoint").read_text() == "saved\n"
    # The shell also reports the `sleep` that the signal ended.
    assert kept_log(home, "trainer-0").replace("Terminated\n", "") == "training\nsaved\n"
    eventually(lambda: not user.kubectl("get", "pods", "-o", "name").stdout)


def test_a_borrower_saves_its_work_for_a_guarantee_and_resumes_from_it(real, user, home):
    program = """
        saved=$PADDLE_CLOUD_CHECKPOINT_DIR/step
        [ -e "$saved" ] && exec cp "$saved" "$HOME/resumed-from"
        trap 'sleep 1; echo 41 >"$saved"; exit 0' TERM
        echo training
        while :; do sleep 1 & wait; done
    """
    owner = real.new_user()
    (node,) = json.loads(real.cluster.kubectl("get", "nodes", "-o", "json").stdout)["items"]
    # The node has room for only one of the two jobs.
    memory = f"{int(node['status']['allocatable']['memory'].removesuffix('Ki')) * 3 // 5}Ki"
    roomy = {"job": {"memory": memory}, "quota": {"memory": memory}}
    share = {"share": {"guaranteed": {"memory": memory}}}
    limits = {"format": 1, "namespaces": {user.namespace: roomy, owner.namespace: roomy | share}}

    def trainer(entrypoint):
        return {"entrypoint": entrypoint, "resources": {"requests": {"cpu": "100m", "memory": memory}}}

    with limited(real.admin, json.dumps(limits)):
        env = [{"name": "PROGRAM", "value": program}]
        submit(user, "borrower", "", trainer=trainer('sh -c "$PROGRAM"'), env=env, preemptible=True)
        logs = ("logs", "borrower-trainer-0")
        eventually(lambda: user.kubectl(*logs, check=False).stdout == "training\n", SECONDS)

        submit(owner, "owner", "", trainer=trainer("true"))

        ended(owner, "owner", "Succeeded")
        found = ended(user, "borrower", "Succeeded")
    assert (found["attempt"], found["preemptions"], found.get("retries", 0)) == (2, 1, 0)
    assert (home / "resumed-from").read_text() == "41\n"


def test_a_missing_image_is_named_while_the_job_waits_and_when_its_deadline_ends_it(user):
    submit(user, "typo", "true", image="localhost/no-such-image:1", startDeadlineSeconds=12)

    waiting = eventually(
        lambda: (found := status(user, "typo")).get("reason") == "Stalled" and found, SECONDS
    )
    found = ended(user, "typo", "Failed")
    assert found["reason"] == "StartDeadlineExceeded"
    for message in (waiting["message"], found["message"]):
        assert "trainer-0 cannot get its image" in message
        assert "localhost/no-such-image:1" in message
    eventually(lambda: not user.kubectl("get", "pods", "-o", "name").stdout)


def test_a_program_that_outgrows_its_memory_is_said_to_have(user):
    submit(user, "greedy", "dd if=/dev/zero of=/dev/null bs=512M count=1")

    found = ended(user, "greedy", "Failed")
    assert found["message"] == "trainer-0 ran out of memory, and was killed at its limit of 256Mi"
    assert (found["reason"], found["lastFailure"]["exitCode"]) == ("OutOfMemory", 137)
