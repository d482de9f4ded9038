"""`paddlectl top` and the peaks in `describe`, for jobs on the sandbox's nodes."""

import json

import pytest

from tests.controller.jobs.cluster_jobs import GATED, PATIENCE, submit, visitor
from tests.support.waiting import eventually

MI = 2**20


@pytest.fixture
def user(farm):
    with visitor(farm) as user:
        yield user


def test_top_shows_a_running_worker_and_describe_keeps_its_peak(user):
    hold = "import time; held = b'x' * 80 * 2**20; time.sleep(600)"
    run = submit(user, "holds", f'python -S -c "{hold}" & {GATED}; kill $!')

    def check():
        uses = json.loads(user.paddlectl("top", "holds", "-o", "json").stdout)
        assert [use["worker"] for use in uses] == ["trainer-0"]
        assert 80 * MI < uses[0].get("memory", 0) < 100 * MI
        return uses[0]

    run.begins()
    assert eventually(check, PATIENCE)["requestedMemory"] == 128 * MI
    run.go()
    run.ends("Succeeded")
    heading, row = user.paddlectl("top", "holds").stdout.splitlines()
    assert heading.split() == ["WORKER", "PEAK", "CPU", "PEAK", "MEMORY"]
    peak = row.split("   ")[-1].strip()
    assert 80 < float(peak.removesuffix("Mi of 128Mi")) < 100
    assert f"memory {peak}" in user.paddlectl("describe", "holds").stdout
