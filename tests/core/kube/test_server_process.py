"""A record is one line, whatever is in it."""

import json
import logging

import pytest

from paddle_core.kube import server_process

FORGED = "job\n2026-01-01 INFO ready\r\x1b[2J\u2028\x85\udcff训练"


def record():
    fault = ValueError(FORGED)
    return logging.LogRecord("a", logging.ERROR, "", 0, "bad %s", (FORGED,), (ValueError, fault, None))


@pytest.mark.parametrize("form", server_process.LOG_FORMATS)
def test_no_text_or_traceback_breaks_a_line(form):
    line = server_process.LOG_FORMATS[form]().format(record())
    assert line.isprintable()
    assert "ValueError" in line


def test_json_gives_the_text_back_as_it_was():
    fields = json.loads(server_process.JsonFormatter().format(record()))
    assert (fields["level"], fields["logger"], fields["message"]) == ("error", "a", f"bad {FORGED}")
