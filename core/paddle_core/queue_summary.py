"""The summary of the queue that the controller keeps on the shared volume.

It names every tenant's waiting jobs, so the proxy shows each caller only a part of it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

FOLDER = "cluster"
FILE = "queue.json"
# The controller writes the summary at least this often, to show that it is still current.
REFRESH_SECONDS = 30
STALE_SECONDS = 3 * REFRESH_SECONDS
# These keep the file to a few megabytes. Jobs past the limit are still counted.
MAX_JOBS = 20_000
MAX_MESSAGE = 500

_FORMAT = 1


class Job(NamedTuple):
    """A job that waits to start."""

    name: str
    # How many jobs of any namespace go first. It is None for a job that waits for more than its turn.
    ahead: int | None
    priority: str
    preemptible: bool
    # When it began to wait, in seconds since the epoch.
    since: int
    # What its minimum requests.
    needs: Mapping[str, int]
    reason: str
    message: str


@dataclass(frozen=True)
class Tenant:
    """One namespace. Amounts have "millicores", "memory" in bytes, and other resources by name."""

    # The account's id, which tells it from an earlier account of the same name.
    account: str
    weight: float
    # The part of the cluster that its weight entitles it to, from 0 to 1.
    share: float
    # Its dominant share now, and the decaying average of that.
    use: float
    recent: float
    guaranteed: Mapping[str, int]
    held: Mapping[str, int]
    # How many of its jobs wait, and since when the first has. `jobs` may list fewer.
    waiting: int = 0
    oldest: int = 0
    jobs: tuple[Job, ...] = ()


@dataclass(frozen=True)
class Summary:
    # When it was made, in seconds since the epoch.
    time: float
    tenants: Mapping[str, Tenant]


def encode(summary: Summary) -> bytes:
    """A job is stored as a list of its fields, which halves the file."""
    tenants = {name: vars(tenant) for name, tenant in summary.tenants.items()}
    fields = {"format": _FORMAT, "time": summary.time, "tenants": tenants}
    return json.dumps(fields, separators=(",", ":")).encode()


def decode(data: bytes) -> Summary:
    """Read a stored summary, or raise ValueError."""
    try:
        fields = json.loads(data)
        if fields["format"] == _FORMAT:
            tenants = {name: _decode_tenant(tenant) for name, tenant in fields["tenants"].items()}
            return Summary(int(fields["time"]), tenants)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise ValueError("it is damaged") from None
    raise ValueError("another release wrote it, in a format that this one does not know")


def _decode_tenant(fields: dict[str, Any]) -> Tenant:
    return Tenant(
        account=fields["account"],
        weight=float(fields["weight"]),
        share=float(fields["share"]),
        use=float(fields["use"]),
        recent=float(fields["recent"]),
        guaranteed=dict(fields["guaranteed"]),
        held=dict(fields["held"]),
        waiting=int(fields["waiting"]),
        oldest=int(fields["oldest"]),
        # A later release may add fields at the end.
        jobs=tuple(Job(*job[: len(Job._fields)]) for job in fields["jobs"]),
    )
