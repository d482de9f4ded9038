"""Reading the usage ledger for a report."""

from datetime import date

from paddle_core import usage_ledger
from paddle_proxy.services import usage


def test_a_day_that_a_later_release_wrote_is_left_out_with_a_warning(tmp_path):
    day, warnings = date(2020, 1, 1), []
    file = usage_ledger.file_of(tmp_path, day)
    file.parent.mkdir()
    file.write_text('{"format": 2}')
    assert usage._read_day(tmp_path, day, warnings) is None
    assert warnings == ["the ledger of 2020-01-01 is left out: its format is 2, and this release reads 1"]
