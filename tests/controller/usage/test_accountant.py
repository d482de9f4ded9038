"""The usage ledger: its sums on a clock that the test moves, and then with the real servers."""

import csv
import json
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.jobs.members import Member
from paddle_controller.jobs.pod_state import Exit, Pod
from paddle_controller.scheduler.model import Resources
from paddle_controller.usage import accountant
from paddle_controller.usage.accountant import Meter
from paddle_core import usage_ledger
from paddle_core.usage_ledger import DayRecord, Usage
from paddle_proxy.api import usage_routes as reports
from paddle_sandbox import components
from paddlectl.commands.admin.usage import as_csv
from tests.controller.jobs import runs
from tests.support import replicas
from tests.support.apis import refusal
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

DAY, HOUR, JOB = date(2026, 1, 31), 3600, ("alice", "job")
NOON = int(datetime(2026, 1, 31, 12, tzinfo=UTC).timestamp())


def pod(uid, created=NOON, **fields):
    return Pod(
        uid,
        Member("trainer", 0),
        uid,
        created=created,
        room=Resources(2000, 5, 1, 1),
        **{"node": "n"} | fields,
    )


def finished(one, moment):
    return replace(one, ended=True, exit=Exit(0, time=datetime.fromtimestamp(moment, UTC).isoformat()[:19]))


def lead(storage, now, *pods):
    """A controller that starts, finds these pods, writes the ledger once and crashes."""
    meter = Meter()
    meter.see(JOB, pods, now)
    accountant.store(
        storage, meter.settle(meter.resume(accountant.load(storage) or DayRecord(DAY, NOON)), now)
    )


def hours(storage, now, by="total"):
    found = reports.report(storage, DAY, date(2026, 12, 31), by, "", now)
    return {one["period"]: one["gpuHours"] for one in found["items"]}, found["warnings"]


def test_a_job_counts_at_each_of_its_sizes_and_not_while_a_pod_waits():
    meter, first, extra = Meter(), pod("a"), pod("b")
    sights = [[first, replace(extra, node="")], [first, extra], [first], [replace(first, ended=True)], []]
    for hour, pods in enumerate(sights):
        meter.see(JOB, pods, NOON + hour * HOUR)
    (page,) = meter.settle(DayRecord(DAY, NOON), NOON + 9 * HOUR)
    assert (page.totals, page.pods) == ({"alice": Usage(8 * HOUR, 4 * HOUR)}, ())


@given(st.lists(st.integers(0, 60 * HOUR), max_size=5), st.integers(1, 50 * HOUR))
def test_crashes_at_any_moments_neither_double_nor_lose_a_pod_that_is_still_there(crashes, end):
    page, totals = DayRecord(DAY, NOON), {}
    for moment in [*sorted(crashes), 60 * HOUR]:
        meter = Meter()
        meter.see(JOB, [finished(pod("a"), NOON + end) if moment >= end else pod("a")], NOON + moment)
        for one in meter.settle(meter.resume(page), NOON + moment):
            page = usage_ledger.decode(one.day, usage_ledger.encode(one))
            totals[page.day] = page.totals.get("alice", Usage()).gpu_seconds
            assert page.unseen_ends == 0
    assert sum(totals.values()) == end


def test_time_is_split_at_midnight_and_running_pods_count_up_to_now(tmp_path):
    lead(tmp_path, NOON + 15 * HOUR - 36, pod("a"))
    assert hours(tmp_path, NOON + 15 * HOUR, "month") == ({"2026-01": 12, "2026-02": 3}, [])


def test_an_old_ledger_is_not_guessed_past_and_a_pod_that_vanished_is_reported(tmp_path):
    lead(tmp_path, NOON + HOUR, pod("a"))
    found, (warning,) = hours(tmp_path, NOON + 2 * HOUR, "day")
    assert (found, "end at 2026-01-31 13:00:00" in warning) == ({"2026-01-31": 1}, True)
    lead(tmp_path, NOON + 2 * HOUR)
    found, (warning,) = hours(tmp_path, NOON + 2 * HOUR, "day")
    assert (found, "1 pods went away" in warning) == ({"2026-01-31": 1}, True)


def test_a_clock_that_goes_back_or_a_node_whose_clock_is_ahead_doubles_nothing(tmp_path):
    lead(tmp_path, NOON + 2 * HOUR, pod("a"))
    lead(tmp_path, NOON + HOUR, pod("a"))
    lead(tmp_path, NOON + 3 * HOUR, finished(pod("a"), NOON + 4 * HOUR))
    lead(tmp_path, NOON + 5 * HOUR, finished(pod("a"), NOON + 4 * HOUR))
    assert hours(tmp_path, NOON + 5 * HOUR, "year") == ({"2026": 3}, [])


@pytest.mark.parametrize("data", [b"", b"[]", b'{"format": 1}', usage_ledger.encode(DayRecord(DAY, 1e18))])
def test_a_damaged_day_is_set_aside_and_named(tmp_path, data):
    lead(tmp_path, NOON + 13 * HOUR, pod("a"))
    usage_ledger.file_of(tmp_path, date(2026, 2, 1)).write_bytes(data)
    assert "2026-02-01 is left out" in hours(tmp_path, NOON + 13 * HOUR)[1][0]
    lead(tmp_path, NOON + 14 * HOUR, pod("a"))
    found, (warning,) = hours(tmp_path, NOON + 14 * HOUR, "year")
    assert (found, "2026-02-01 was damaged" in warning) == ({"2026": 14}, True)


def test_format_1_is_read_and_a_newer_one_is_left_alone(tmp_path):
    page = {"format": 1, "through": NOON, "pods": [], "unseen_ends": 0}
    page["totals"] = {"alice": {"cpu_seconds": 2, "gpu_seconds": 1}}
    (file := tmp_path / "usage" / "2026-01-31.json").parent.mkdir()
    file.write_text(json.dumps(page))
    assert accountant.load(tmp_path) == DayRecord(DAY, NOON, {"alice": Usage(2, 1)})
    file.write_text('{"format": 2}')
    with pytest.raises(usage_ledger.NewerFormatError):
        accountant.load(tmp_path)
    assert file.read_text() == '{"format": 2}'


def test_no_cell_of_a_csv_is_a_formula():
    (row,) = csv.reader(as_csv([["=1+1", "+a", " -a", "@a", "\t=a", 'a,"b"\n', 1.5]]).splitlines())
    assert row == ["'=1+1", "'+a", "' -a", "'@a", "\\t=a", 'a,"b"\\n', "1.5"]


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


def test_a_standby_controller_is_ready_and_reports_no_jobs(sandbox, tmp_path):
    command = [*components.CONTROLLER.command(sandbox.cluster), "--identity=standby", "--log-format=json"]
    with replicas.server(command, tmp_path / "log") as standby:
        text = standby.get("/metrics")[1]
        assert "paddle_controller_leading 0.0" in text
        assert "paddle_controller_jobs" not in text
        assert json.loads(standby.log.read_text())["message"] == "waiting for the lease"


def test_usage_outlives_a_crash_the_job_and_the_account(farm):
    user, admin = farm.new_user(), farm.admin

    def mine(path):
        items = admin.request("GET", f"/paddle/v1/{path}").json["items"]
        return next((one for one in items if one["namespace"] == user.name), {})

    run = runs.submit(user, "counted", runs.FOREVER, 2, asks=runs.gpus(1) | {"cpu": "250m"})
    eventually(lambda: mine("usage/now").get("pods") == 2, runs.PATIENCE)
    rows = [line.split() for line in admin.paddlectl("admin", "top").stdout.splitlines()]
    assert [user.name, "1", "2", "0.5", "0.2Gi", "2"] in rows
    before = eventually(lambda: mine("usage?from=2020-01-01").get("gpuHours"))
    farm.sandbox.stop("controller", kill=True)
    farm.sandbox.start("controller")
    assert user.request("DELETE", run.path).status in (200, 202)
    eventually(lambda: not mine("usage/now"), runs.PATIENCE)
    spent = mine("usage?from=2020-01-01")
    assert spent["gpuHours"] > before
    assert spent["cpuHours"] == pytest.approx(spent["gpuHours"] / 4)
    assert admin.request("DELETE", f"/paddle/v1/users/{user.name}").status < 300
    result = admin.paddlectl("admin", "usage", "--from", "2020-01-01", "-n", user.name, "-o", "csv")
    (row,) = csv.DictReader(result.stdout.splitlines())
    assert (row["namespace"], row["gpu_hours"]) == (user.name, f"{spent['gpuHours']:.6f}")


def test_the_ledger_agrees_with_the_pods_own_times(farm):
    user = farm.new_user()
    started = [runs.submit(user, f"short-{n}", "sleep 9", asks={"cpu": "1"}) for n in range(4)]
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
    assert eventually(counted, runs.PATIENCE) == pytest.approx(held, abs=1.5 * len(started))
