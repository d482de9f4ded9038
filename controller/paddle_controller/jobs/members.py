"""The places in one attempt of a job, and the names by which its pods find each other."""

from dataclasses import dataclass

TRAINER = "trainer"
PSERVER = "pserver"


@dataclass(frozen=True, order=True)
class Member:
    role: str
    rank: int

    def __str__(self) -> str:
        return f"{self.role}-{self.rank}"

    def pod_name(self, job: str) -> str:
        """The same in every attempt, so the API server itself refuses a second copy."""
        return f"{job}-{self}"


@dataclass(frozen=True)
class Membership:
    job: str
    trainers: int
    pservers: int
    vacant: tuple[int, ...] = ()
    # How many trainers may come to be in this attempt.
    most: int = 0

    @property
    def world(self) -> int:
        """The trainer count that processes are told. It is above every rank, also of those yet to join."""
        return max(self.most, self.trainers + len(self.vacant))

    @property
    def alone(self) -> bool:
        return self.world + self.pservers == 1

    def of(self, role: str) -> list[Member]:
        if role == PSERVER:
            return [Member(role, rank) for rank in range(self.pservers)]
        vacant = set(self.vacant)
        return [Member(role, rank) for rank in range(self.trainers + len(vacant)) if rank not in vacant]

    def members(self) -> list[Member]:
        return self.of(PSERVER) + self.of(TRAINER)

    def host(self, member: Member) -> str:
        """A lone pod needs no DNS: its own name is in its hosts file."""
        name = member.pod_name(self.job)
        return name if self.alone else f"{name}.{self.job}"

    def endpoints(self, role: str, port: int) -> list[str]:
        ranks = range(self.world if role == TRAINER else self.pservers)
        return [f"{self.host(Member(role, rank))}:{port}" for rank in ranks]
