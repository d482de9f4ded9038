"""What the controller and the torchrun plugin of an Elastic job tell each other. No I/O."""

from typing import NamedTuple

BACKEND = "paddle_c10d"
# A trainer exits with this code, EX_TEMPFAIL, and prints this record if its processes have finished and
# those of another trainer cannot. The controller then restarts the job.
UNFINISHED_CODE = 75
UNFINISHED_RECORD = "[paddlecloud] another trainer stopped before it had finished"


class JobState(NamedTuple):
    """The third line of the file that releases a pod. The controller keeps it up to date."""

    minimum: int
    retries: int
    # 1 once a trainer has succeeded, and 0 until then.
    finished: int

    def format(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, line: str) -> "JobState":
        # A later controller may add values while the job runs.
        return cls(*map(int, line.split()[: len(cls._fields)]))
