"""What the proxy makes of the files in a job's metrics folder."""

import json
import os

import pytest

from paddle_core.training_job import TrainingJob
from paddle_proxy.storage import metric_reader
from paddle_proxy.storage.areas import Area
from tests.support.jobs import job
from tests.support.metrics import metrics_folder, write_points

JOB = TrainingJob.read(job("a", metadata={"uid": "0123456789"}))


@pytest.fixture
def area(tmp_path):
    return Area(tmp_path, "alice", "id", "/home/alice", None)


@pytest.fixture
def folder(tmp_path):
    return metrics_folder(tmp_path / "home/alice", JOB.name, JOB.uid)


def last_values(area):
    return metric_reader.read_last_values(area, [JOB]).values.get("a")


def test_last_values_come_from_the_summary_the_lines_after_it_and_earlier_attempts(area, folder):
    write_points(folder, [(5, {"loss": 5, "early": 1})])
    path = write_points(folder, [(0, {"covered": 1})], attempt=2)
    path.with_suffix(".last").write_text(json.dumps({"size": path.stat().st_size, "values": {"summed": 2}}))
    write_points(folder, [(1, {"loss": 3})], attempt=2)
    assert last_values(area) == {"early": 1, "summed": 2, "loss": 3}


@pytest.mark.parametrize(
    "summary", ["", "[]", '{"size": 999, "values": {"loss": 9}}', '{"values": {"a": 9}}']
)
def test_a_bad_summary_is_passed_over(area, folder, summary):
    write_points(folder, [(0, {"loss": 1})]).with_suffix(".last").write_text(summary)
    assert last_values(area) == {"loss": 1}


@pytest.mark.parametrize("kind", ["link", "linked folder", "fifo"])
def test_only_plain_files_of_the_home_are_read(area, folder, tmp_path, kind):
    other = write_points(tmp_path / "home/bob", [(0, {"secret": 1})])
    (folder.parent if kind == "linked folder" else folder).mkdir(parents=True)
    if kind == "fifo":
        os.mkfifo(folder / other.name)
    elif kind == "link":
        (folder / other.name).symlink_to(other)
    else:
        folder.symlink_to(other.parent)
    last, curves = (
        metric_reader.read_last_values(area, [JOB]),
        metric_reader.CurveReader().read(area, JOB, 999),
    )
    assert not last.values and "metrics of a are left out" in last.warnings[0]
    assert not curves.curves and curves.problem


def test_only_the_end_of_a_huge_file_is_read(area, folder):
    path = write_points(folder, [(0, {"early": 1})])
    with path.open("r+b") as file:
        file.seek(2**36)
        file.write(b"\n")
    write_points(folder, [(1, {"late": 2})])
    found = metric_reader.CurveReader().read(area, JOB, 2**20)
    assert (list(found.curves), found.is_complete, last_values(area)) == (["late"], False, {"late": 2})


def test_a_table_stops_reading_at_its_limit_and_says_so(area, folder, monkeypatch):
    monkeypatch.setattr(metric_reader, "MAX_TABLE_BYTES", 2000)
    write_points(folder, [(step, {"loss": 1}) for step in range(100)])
    last = metric_reader.read_last_values(area, [JOB, JOB])
    assert not last.values and len(last.warnings) == 1


@pytest.mark.parametrize(("rest_factor", "points"), [(0, 2), (10**12, 1)])
def test_curves_that_have_grown_are_read_again_after_a_rest(area, folder, monkeypatch, rest_factor, points):
    monkeypatch.setattr(metric_reader, "_REST_FACTOR", rest_factor)
    reader = metric_reader.CurveReader()
    write_points(folder, [(step, {"first": 1}) for step in range(3000)])
    assert len(reader.read(area, JOB, 2**20).curves) == 1
    write_points(folder, [(1, {"second": 1})])
    assert len(reader.read(area, JOB, 2**20).curves) == points
