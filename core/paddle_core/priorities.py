"""A job's priority, which orders the jobs of one namespace."""

from enum import IntEnum
from typing import Self


class Priority(IntEnum):
    """A higher priority goes first. `str` gives the word that a manifest holds."""

    LOW = -1
    NORMAL = 0
    HIGH = 1

    @classmethod
    def parse(cls, word: str) -> Self:
        return cls[word.upper()]

    def __str__(self) -> str:
        return self.name.lower()
