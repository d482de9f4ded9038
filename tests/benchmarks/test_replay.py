"""benchmarks/replay.py on traces so small that the answers can be worked out by hand."""

import gzip
import importlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

HOUR = 3600
HEADER = "job_id,submission_time,duration,num_gpu\n"
# On one node, the second job waits for an hour.
TWO_JOBS = HEADER + "a,0,7200,8\nb,3600,3600,8\n"


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    main = importlib.import_module("replay").main

    def run(content, *options):
        path = tmp_path / "trace.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, [str(path), *options], catch_exceptions=False)

    return run


@pytest.fixture
def replay(run):
    """Replay jobs that are each a submission time, a duration and a number of GPUs."""

    def replay(gpus, *jobs):
        rows = "".join(f"job,{submitted},{duration},{size}\n" for submitted, duration, size in jobs)
        return json.loads(run(HEADER + rows, "--gpus", str(gpus), "--json").output)

    return replay


def test_oldest_first_gives_the_figures_worked_out_by_hand(replay):
    report = replay(8, (HOUR, 4 * HOUR, 8), (2 * HOUR, HOUR, 8), (3 * HOUR, 2 * HOUR, 4))
    assert (report["jobs"], report["gpus"]) == (3, 8)
    assert report["oldest_first"] == {
        "mean_delay_hours": 2,
        "median_delay_hours": 3,
        "p99_delay_hours": 3,
        "longest_delay_hours": 3,
        "preemptions_per_job": 0,
        "utilisation": 48 / 56,
    }


def test_the_99th_percentile_leaves_out_the_longest_hundredth(replay):
    report = replay(8, *((0, HOUR, 8),) * 3, *((hours * HOUR, 60, 1) for hours in range(3, 100)))
    assert report["oldest_first"]["p99_delay_hours"] == 1
    assert report["oldest_first"]["longest_delay_hours"] == 2


@pytest.mark.parametrize(
    ("arrival", "mean_seconds"), [(300, (HOUR - 1) / 3), (400, (HOUR - 1 + 2 * HOUR - 400) / 3)]
)
def test_oldest_first_lets_a_job_overtake_only_within_the_patience(replay, arrival, mean_seconds):
    report = replay(8, (0, HOUR, 4), (1, HOUR, 8), (arrival, 60, 4))
    assert report["oldest_first"]["mean_delay_hours"] * HOUR == pytest.approx(mean_seconds)


def test_a_preemption_costs_the_long_job_a_minute(replay):
    report = replay(8, (0, 100 * HOUR, 8), (50 * HOUR, HOUR, 8))
    assert report["longest_delay_hours"] * HOUR == pytest.approx(HOUR + 60)
    assert report["mean_delay_hours"] * HOUR == pytest.approx((HOUR + 60) / 2)
    assert report["preemptions_per_job"] == 0.5
    assert report["utilisation"] == pytest.approx(101 * HOUR / (101 * HOUR + 60))
    assert report["oldest_first"]["mean_delay_hours"] == 25


def test_a_cycle_runs_when_the_minimum_run_time_ends(replay):
    report = replay(16, (0, 100 * HOUR, 16), (100, HOUR, 1))
    assert report["mean_delay_hours"] * HOUR == pytest.approx((500 + HOUR + 60) / 2)


def test_the_scheduler_cannot_tell_a_short_job_from_a_long_one(replay):
    long_first, short_first = replay(8, (0, HOUR, 8), (0, 60, 8)), replay(8, (0, 60, 8), (0, HOUR, 8))
    assert (long_first["longest_delay_hours"], short_first["longest_delay_hours"]) == (1, 60 / HOUR)


def test_a_pod_needs_its_gpus_on_one_node(replay):
    assert replay(16, (0, HOUR, 5), (0, HOUR, 5), (0, HOUR, 5))["longest_delay_hours"] == 1


def test_a_job_of_more_than_8_gpus_takes_whole_nodes(replay):
    assert replay(16, (0, 60, 12), (1, 60, 4))["longest_delay_hours"] == 59 / HOUR


def test_the_table_shows_both_runs(run):
    lines = run(TWO_JOBS, "--gpus", "8").output.splitlines()
    assert lines[0] == "trace.csv: 2 jobs on 8 GPUs (simulated)"
    assert lines[2].split() == ["mean", "delay", "0.50", "h", "0.50", "h"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TWO_JOBS.replace("\n", "\r\n"),
        TWO_JOBS.replace("\n", "\r"),
        TWO_JOBS.replace(",", ";").upper(),
        TWO_JOBS.replace(",", "\t").encode("utf-16"),
        TWO_JOBS.replace("a,", "é,").encode("cp1252"),
        "\n" + TWO_JOBS.replace(",", ", ").replace("\n", "\n,,,\n\n"),
        'num_gpu,model,duration,submission_time\n8.0,"b,c",3600.0,3600\n8,a,7200,0',
    ],
)
def test_a_trace_as_people_save_it_gives_the_clean_result(run, content):
    assert run(content, "--gpus", "8").output == run(TWO_JOBS, "--gpus", "8").output


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "must name the column submission_time"),
        (HEADER, "holds no jobs"),
        (HEADER.replace("num_gpu", "gpus") + "a,0,1,1", "must name the column num_gpu"),
        (HEADER + "\na,0,nan,1", "line 3: duration must be a number of seconds"),
        (HEADER + "a,0,-1,1", "line 2: duration must be"),
        (HEADER + "a,0,1e300,1", "from 0 to 100,000,000, not '1e300'"),
        (HEADER + "a,2020-01-01,1,1", "line 2: submission_time must be a number of seconds"),
        (HEADER + "a,0,1", "line 2: num_gpu must be"),
        (HEADER + "a,0,1,0.5", "line 2: num_gpu must be a whole number"),
        (HEADER + "a,0,1,5,1", "line 2 has 5 values"),
        (HEADER + "a,0,1,12", "line 2 needs 12 GPUs, and the cluster has 8; use --gpus 16"),
        (gzip.compress(TWO_JOBS.encode(), mtime=0), "not text"),
    ],
)
def test_a_bad_trace_is_refused_with_its_cause(run, content, message):
    result = run(content, "--gpus", "8")
    assert result.exit_code == 1
    assert message in result.output


def test_a_cluster_is_whole_nodes(run):
    result = run(TWO_JOBS, "--gpus", "12")
    assert result.exit_code == 2
    assert "12 is not a multiple of 8" in result.output
