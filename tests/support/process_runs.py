"""The outcome of processes that ran together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    codes: list[int]
    logs: list[str]

    def check(self):
        assert not any(self.codes), "\n".join(self.logs)
        return self
