"""What a change to `job.mounts` does. It opens and closes homes with no line in the policy."""

import itertools
from collections.abc import Callable, Iterator

from paddle_core.limits import Limits

_MAX_WARNINGS = 20


def describe_changes(before: Limits, after: Limits) -> list[str]:
    return list(itertools.islice(_describe_changes(before, after), _MAX_WARNINGS))


def find_unknown_homes(limits: Limits, is_tenant: Callable[[str], bool]) -> list[str]:
    return [
        f'job.mounts lists "{name}", which is no user or team; whoever gets that name will share their home'
        for name in sorted(limits.mounted_homes)
        if not is_tenant(name)
    ][:_MAX_WARNINGS]


def _describe_changes(before: Limits, after: Limits) -> Iterator[str]:
    """A namespace that only follows the default's change gets no sentence of its own."""
    by_default = set(before.default.job.mounts), set(after.default.job.mounts)
    yield from _compare("by default, jobs", *by_default)
    for name in sorted({*before.namespaces, *after.namespaces}):
        if (own := (set(before.of(name).job.mounts), set(after.of(name).job.mounts))) != by_default:
            yield from _compare(f"jobs in {name}", *own)


def _compare(who: str, old: set[str], new: set[str]) -> Iterator[str]:
    if gained := ", ".join(sorted(new - old)):
        yield f"{who} could read every file of {gained}, whatever the rules on files say"
    if lost := ", ".join(sorted(old - new)):
        yield f"{who} could no longer mount {lost}, and the running ones that do would be stopped"
