"""The figures of `top`, a stall limit and a grace period, under a real kubelet and in a busybox image."""

import json

import pytest

from tests.kubelet.test_jobs import SECONDS, ended, status, submit
from tests.support.waiting import eventually

MI = 2**20


@pytest.fixture
def user(real):
    return real.new_user()


def top(user, name):
    uses = json.loads(user.paddlectl("top", name, "-o", "json").stdout)
    assert uses
    return uses[0]


def test_a_known_load_is_measured_without_the_page_cache(user):
    load = """
        head -c 67108864 /dev/zero >/dev/shm/held
        dd if=/dev/zero of=cached bs=1M count=100 conv=fsync; cat cached cached >/dev/null
        echo loaded; while :; do :; done
    """
    resources = {"limits": {"cpu": "200m", "memory": "256Mi"}}
    submit(user, "load", "", trainer={"entrypoint": load, "resources": resources})
    eventually(lambda: "loaded" in user.kubectl("logs", "load-trainer-0", check=False).stdout, SECONDS)

    def check():
        use = top(user, "load")
        assert 0.17 < use.get("cpu", 0) < 0.23 and 64 * MI < use["memory"] < 76 * MI, use
        return use

    use = eventually(check, SECONDS)
    assert use["peakMemory"] < 90 * MI
    user.paddlectl("kill", "load")


def test_the_peaks_of_a_brief_job_and_of_one_that_ran_out_are_kept(user):
    submit(user, "brief", "dd if=/dev/zero of=/dev/null bs=100M count=1")
    submit(user, "greedy", "dd if=/dev/zero of=/dev/null bs=400M count=1")
    ended(user, "brief", "Succeeded")
    assert 100 * MI <= top(user, "brief")["peakMemory"] < 112 * MI
    ended(user, "greedy", "Failed")
    assert "memory 256Mi of 256Mi (ran out)" in user.paddlectl("describe", "greedy").stdout


def test_one_progress_bar_keeps_a_job_alive_and_its_end_is_a_stall_with_time_to_save(user):
    line = """
        trap 'sleep 2; echo saved; exit' TERM
        [ "$PADDLE_CLOUD_RANK" = 1 ] || for n in $(seq 24); do printf '\\r%s' $n; sleep 0.5; done
        while :; do sleep 1; done
    """
    submit(user, "bar", line, trainers=2, stallSeconds=4, terminationGracePeriodSeconds=20)
    eventually(lambda: status(user, "bar").get("phase") == "Running", SECONDS)
    assert ended(user, "bar", "Failed")["reason"] == "NoProgress"
    log = user.paddlectl("logs", "bar").stdout
    assert "24[paddlecloud]" in log and log.count("saved") == 2
