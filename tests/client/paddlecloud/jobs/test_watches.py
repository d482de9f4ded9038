"""A watch on a server that answers 429."""

import contextlib
import json
import math
from types import SimpleNamespace

import pytest

from paddlecloud import errors
from paddlecloud.jobs import watches

THING = {"metadata": {"uid": "1", "resourceVersion": "1"}}
BUSY = {"kind": "Status", "code": 429, "message": "busy", "details": {"retryAfterSeconds": 20}}


class Server:
    """Stands in for a connection. Each request takes the next of `answers`, and the clock is its own."""

    def __init__(self, monkeypatch, *answers):
        self.answers, self.history, self.now = list(answers), [], 0
        self.reporter = SimpleNamespace(note=lambda _: None)
        monkeypatch.setattr(watches, "time", SimpleNamespace(sleep=self.sleep, monotonic=lambda: self.now))

    def sleep(self, seconds):
        self.history.append(seconds)
        self.now += seconds

    def answer(self, request):
        self.history.append(request)
        if isinstance(answer := self.answers.pop(0), str):
            raise errors.from_status(429, {"message": "busy"}, answer)
        return answer

    def open(self, *_, **__):
        events = self.answer("watch")
        return contextlib.nullcontext(SimpleNamespace(lines=lambda: map(json.dumps, events)))

    def items(self, _):
        return self.answer("list")

    def first_change(self, deadline=math.inf):
        return next(watches.watch(self, "/things", (), {}, deadline)).manifest


ADDED = [{"type": "ADDED", "object": THING}]


@pytest.mark.parametrize(
    ("answers", "history"),
    [
        (("30", "30", ADDED, [THING]), ["watch", 30, "watch", 30, "watch", "list"]),
        ((ADDED, "30", [THING]), ["watch", "list", 30, "list"]),
        (([{"type": "ERROR", "object": BUSY}], [], ADDED, [THING]), ["watch", "list", 20, "watch", "list"]),
    ],
)
def test_a_429_is_waited_out_for_as_long_as_it_asks(monkeypatch, answers, history):
    server = Server(monkeypatch, *answers)
    assert (server.first_change(), server.history) == (THING, history)


@pytest.mark.parametrize("answers", [("30",), (ADDED, "30")])
def test_the_wait_ends_at_the_callers_deadline(monkeypatch, answers):
    server = Server(monkeypatch, *answers)
    with pytest.raises(errors.TimedOut):
        server.first_change(deadline=5)
    assert server.now == 5
