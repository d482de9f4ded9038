"""The record of a job's trainer count."""

from paddle_controller.jobs import size_history, timestamps


def record(changes):
    stored = []
    for now, trainers in changes:
        stored = size_history.append_size(stored, trainers, now)
    return [(timestamps.parse(one["time"]), one["trainers"]) for one in stored]


def test_only_changes_are_recorded_and_time_never_runs_back():
    assert record([(1, 0), (2, 2), (3, 2), (9, 4), (8, 0)]) == [(2, 2), (9, 4), (9, 0)]


def test_a_full_record_keeps_its_ends_and_its_long_stretches():
    flicker = [(1000 + at, 1 + at % 2) for at in range(300)]
    kept = record([(1, 3), (2, 8), *flicker, (1300, 0)])
    assert (len(kept), kept[:2], kept[-1]) == (size_history.MAX_SIZES, [(1, 3), (2, 8)], (1300, 0))
