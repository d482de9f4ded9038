"""Usage as admins see it, with the real servers."""

import csv
from datetime import datetime

import pytest

from tests.controller.jobs import cluster_jobs
from tests.support.apis import refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

HOUR = 3600


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("from=2026-02-30", "must be a date"),
        ("to=2026-W01-1", "must be a date"),
        ("from=2026-02-02&to=2026-02-01", "after its end"),
        ("by=week", "day, month"),
        ("namespace=A", "not a valid name"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(admin, query, words):
    assert words in refusal(admin.request("GET", f"/paddle/v1/usage?{query}"), 400)


@pytest.mark.parametrize("path", ["/paddle/v1/usage", "/paddle/v1/usage/now"])
def test_usage_is_for_admins(admin, alice, path):
    assert admin.request("GET", path).status == 200
    assert "for admins" in refusal(alice.request("GET", path), 403)


def test_usage_outlives_a_crash_the_job_and_the_account(farm):
    user, admin = farm.new_user(), farm.admin

    def mine(path):
        items = admin.request("GET", f"/paddle/v1/{path}").json["items"]
        return next((one for one in items if one["namespace"] == user.name), {})

    run = cluster_jobs.submit(
        user, "counted", cluster_jobs.FOREVER, 2, asks=cluster_jobs.gpus(1) | {"cpu": "250m"}
    )
    eventually(lambda: mine("usage/now").get("pods") == 2, cluster_jobs.PATIENCE)
    rows = [line.split() for line in admin.paddlectl("admin", "top").stdout.splitlines()]
    assert [user.name, "1", "2", "0.5", "0.2Gi", "2"] in rows
    before = eventually(lambda: mine("usage?from=2020-01-01").get("gpuHours"))
    farm.sandbox.stop("controller", kill=True)
    farm.sandbox.start("controller")
    assert user.request("DELETE", run.path).status in (200, 202)
    eventually(lambda: not mine("usage/now"), cluster_jobs.PATIENCE)
    spent = mine("usage?from=2020-01-01")
    assert spent["gpuHours"] > before
    assert spent["cpuHours"] == pytest.approx(spent["gpuHours"] / 4)
    assert admin.request("DELETE", f"/paddle/v1/users/{user.name}").status < 300
    result = admin.paddlectl("admin", "usage", "--from", "2020-01-01", "-n", user.name, "-o", "csv")
    (row,) = csv.DictReader(result.stdout.splitlines())
    assert (row["namespace"], row["gpu_hours"]) == (user.name, f"{spent['gpuHours']:.6f}")


def test_the_ledger_agrees_with_the_pods_own_times(farm):
    user = farm.new_user()
    started = [cluster_jobs.submit(user, f"short-{n}", "sleep 9", asks={"cpu": "1"}) for n in range(4)]
    held = 0
    for run in started:
        run.ends("Succeeded")
        pod = run.pods()["trainer-0"]
        ended = pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
        held += (
            datetime.fromisoformat(ended) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        ).seconds

    def counted():
        now = farm.admin.request("GET", "/paddle/v1/usage/now").json["items"]
        assert user.name not in [one["namespace"] for one in now]
        path = f"/paddle/v1/usage?from=2020-01-01&namespace={user.name}"
        return sum(one["cpuHours"] for one in farm.admin.request("GET", path).json["items"]) * HOUR

    # Kubernetes gives each of a pod's two times in whole seconds.
    assert eventually(counted, cluster_jobs.PATIENCE) == pytest.approx(held, abs=1.5 * len(started))
