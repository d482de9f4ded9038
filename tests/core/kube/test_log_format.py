"""A record is one line, whatever is in it."""

import json
import logging

import pytest

from paddle_core.kube import log_format

FORGED = "job\n2026-01-01 INFO ready\r\x1b[2J\u2028\x85\udcff训练"


def record():
    fault = ValueError(FORGED)
    return logging.LogRecord("a", logging.ERROR, "", 0, "bad %s", (FORGED,), (ValueError, fault, None))


@pytest.mark.parametrize("form", log_format.FORMATS)
def test_no_text_or_traceback_breaks_a_line(form):
    line = log_format.FORMATS[form]().format(record())
    assert line.isprintable()
    assert "ValueError" in line


def test_json_gives_the_text_back_as_it_was():
    fields = json.loads(log_format.Json().format(record()))
    assert (fields["level"], fields["logger"], fields["message"]) == ("error", "a", f"bad {FORGED}")
