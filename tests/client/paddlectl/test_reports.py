"""How the SDK's progress reports are shown."""

import sys

import pytest

from paddlecloud.progress import Progress
from paddlectl.reports import ProgressPrinter


def show_transfer(printer):
    printer(Progress("transfer", "data\x1b[2J", done=0, total=2**21))
    printer(Progress("transfer", "data", done=2**20, total=2**21))
    printer(Progress("file", "data/one"))
    printer(Progress("transfer-end", "data", done=2**21, total=2**21))


def test_a_terminal_gets_a_bar_that_is_wiped_afterwards(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    show_transfer(ProgressPrinter(verbose=True))
    out, err = capsys.readouterr()
    assert out == "data/one\n"
    assert "1.00M/2.00M" in err
    assert "\x1b" not in err and "\n" not in err
    assert err.split("\r")[-2].isspace()


@pytest.mark.parametrize(("verbose", "listed"), [(True, "data/one\n"), (False, "")])
def test_a_pipe_gets_no_bar(capsys, verbose, listed):
    show_transfer(ProgressPrinter(verbose=verbose))
    assert capsys.readouterr() == (listed, "")
