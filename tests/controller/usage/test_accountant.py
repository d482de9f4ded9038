"""The usage ledger's sums, on a clock that the test moves."""

import csv
import json
from dataclasses import replace
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_controller.base.pod_settings import PodSettings
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.pod_state import Exit, Member, PodState
from paddle_controller.scheduler.model import Resources
from paddle_controller.usage import accountant
from paddle_controller.usage.accountant import Meter
from paddle_core import job_status, names, usage_ledger
from paddle_core.stored_formats import NewerFormatError
from paddle_core.usage_ledger import DayRecord, Usage
from paddle_proxy.services import usage as reports
from paddlectl.csv_output import as_csv

DAY, HOUR, JOB = date(2026, 1, 31), 3600, ("alice", "job")
NOON = int(datetime(2026, 1, 31, 12, tzinfo=UTC).timestamp())


def pod(uid, created=NOON, **fields):
    return PodState(
        uid,
        Member("trainer", 0),
        uid,
        created=created,
        requests=Resources(2000, 5, 1, 1),
        **{"node": "n"} | fields,
    )


def finished(one, moment):
    return replace(one, ended=True, exit=Exit(0, time=datetime.fromtimestamp(moment, UTC).isoformat()[:19]))


def lead(storage, now, *pods):
    """A controller that starts, finds these pods, writes the ledger once and crashes."""
    meter = Meter()
    meter.observe(JOB, pods, now)
    accountant.store(
        storage, meter.advance(meter.resume(accountant.load(storage) or DayRecord(DAY, NOON)), now)
    )


def hours(storage, now, by="total"):
    found = reports.sum_hours(storage, DAY, date(2026, 12, 31), by, "", now)
    return {row.period: row.gpu_hours for row in found.items}, found.warnings


def test_a_job_counts_at_each_of_its_sizes_and_not_while_a_pod_waits():
    meter, first, extra = Meter(), pod("a"), pod("b")
    observations = [
        [first, replace(extra, node="")],
        [first, extra],
        [first],
        [replace(first, ended=True)],
        [],
    ]
    for hour, pods in enumerate(observations):
        meter.observe(JOB, pods, NOON + hour * HOUR)
    (page,) = meter.advance(DayRecord(DAY, NOON), NOON + 9 * HOUR)
    assert (page.totals, page.pods) == ({"alice": Usage(8 * HOUR, 4 * HOUR)}, ())


@given(st.lists(st.integers(0, 60 * HOUR), max_size=5), st.integers(1, 50 * HOUR))
def test_crashes_at_any_moments_neither_double_nor_lose_a_pod_that_is_still_there(crashes, end):
    page, totals = DayRecord(DAY, NOON), {}
    for moment in [*sorted(crashes), 60 * HOUR]:
        meter = Meter()
        meter.observe(JOB, [finished(pod("a"), NOON + end) if moment >= end else pod("a")], NOON + moment)
        for one in meter.advance(meter.resume(page), NOON + moment):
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
    with pytest.raises(NewerFormatError):
        accountant.load(tmp_path)
    assert file.read_text() == '{"format": 2}'


def test_no_cell_of_a_csv_is_a_formula():
    (row,) = csv.reader(as_csv([["=1+1", "+a", " -a", "@a", "\t=a", 'a,"b"\n', 1.5]]).splitlines())
    assert row == ["'=1+1", "'+a", "' -a", "'@a", "\\t=a", 'a,"b"\\n', "1.5"]


def pod_object(version, phase):
    ended = {"terminated": {"exitCode": 0, "finishedAt": job_status.format_time(NOON + 9)}}
    return {
        "metadata": {
            "namespace": "al",
            "name": "j-trainer-0",
            "uid": "u",
            "resourceVersion": str(version),
            "creationTimestamp": job_status.format_time(NOON),
            "labels": {names.JOB_LABEL: "j"},
        },
        "spec": {"nodeName": "n", "containers": [{"resources": {"requests": {"cpu": "1"}}}]},
        "status": {
            "phase": phase,
            "containerStatuses": [{"name": "main", "state": ended if phase == "Succeeded" else {}}],
        },
    }


def test_a_pod_is_counted_once_however_often_it_is_updated():
    settings = SimpleNamespace(pods=PodSettings())
    silent = SimpleNamespace(listeners=[])
    informer, meter = JobInformer(None, silent, silent, settings), Meter()
    informer.listeners.append(
        lambda key: meter.observe(key, informer.pods.get(key, {}).values(), NOON + second)
    )
    for second in range(11):
        informer.pod_watch.offer(pod_object(second + 1, "Running" if second < 9 else "Succeeded"))
    (page,) = meter.advance(DayRecord(date(2026, 1, 31), NOON), NOON + 20)
    assert page.totals["al"].cpu_seconds == 9
