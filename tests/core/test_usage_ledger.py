"""Other resources in the usage ledger."""

import json
from datetime import UTC, date, datetime

import pytest

from paddle_core import usage_ledger
from paddle_core.usage_ledger import DayRecord, Pod, PodInterval, Usage

DAY = date(2026, 3, 1)
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
# A file as the first release wrote it.
RELEASED = {
    "format": 1,
    "through": NOON,
    "totals": {"al": {"cpu_seconds": 20.0, "gpu_seconds": 10.0}},
    "pods": [{"uid": "u", "namespace": "al", "job": "j", "millicores": 2000, "memory": 5, "gpus": 1}],
    "unseen_ends": 0,
}


def decode(fields):
    return usage_ledger.decode(DAY, json.dumps(fields).encode())


def test_a_ledger_without_other_resources_opens_whole_and_is_written_the_same():
    record = decode(RELEASED)
    assert record == DayRecord(DAY, NOON, {"al": Usage(20, 10)}, (Pod("u", "al", "j", 2000, 5, 1),))
    assert json.loads(usage_ledger.encode(record)) == RELEASED


def test_devices_are_charged_by_the_piece_and_disk_by_the_gib_on_top_of_an_older_ledger():
    pods = [Pod(uid, "al", "k", 0, 0, 0, (("amd.com/gpu", 2), ("ephemeral-storage", 2**50))) for uid in "ab"]
    (record,) = usage_ledger.advance(decode(RELEASED), map(PodInterval, pods), NOON + 36_000)
    assert record.totals == {
        "al": Usage(20, 10, (("amd.com/gpu", 4 * 36_000), ("ephemeral-storage", 2**21 * 36_000)))
    }
    assert usage_ledger.decode(DAY, usage_ledger.encode(record)) == record


@pytest.mark.parametrize("others", [[], {"rdma/hca": -1}, {"rdma/hca": "1"}])
def test_a_damaged_entry_is_noticed(others):
    with pytest.raises(ValueError, match="not a page of the ledger"):
        decode(RELEASED | {"totals": {"al": RELEASED["totals"]["al"] | {"others": others}}})
