"""Runs a steady, mixed load on a sandbox, and fails if either server's use of resources keeps growing."""

import itertools
import os
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from paddle_sandbox import components
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.sandboxes import Sandbox
from tests.support import policies, replicas, storage
from tests.support.apis import MERGE, YAML, jobs_path, next_event, opened
from tests.support.jobs import job
from tests.support.people import Person

_ROUND_SECONDS = 0.75
# Each measure has a metric, a unit and an allowed rise. The allowance is small enough to catch a leak of one
# task or descriptor in 50 rounds.
_MEASURES = {
    "memory (MB)": ("process_resident_memory_bytes", 1e6, 3),
    "tasks": ("paddle_{}_tasks", 1, 5),
    "descriptors": ("process_open_fds", 1, 5),
}


def run_round(number: int, admin: Person, alice: Person) -> Iterator[tuple[int, int]]:
    """Yields each response's status and the expected one. Later rounds delete what this one creates."""
    jobs, name = jobs_path("alice"), f"soak-{number}"
    with opened(alice, f"{jobs}?watch=true&resourceVersion=0") as events:
        yield events.status, 200
        yield alice.request("POST", jobs, job(name)).status, 201
        next_event(events, "ADDED")
    with opened(alice, "/api/v1/pods?watch=true") as unread:
        yield unread.status, 200
        yield alice.request("GET", jobs).status, 200
    if number >= 3:
        old = jobs_path("alice", f"soak-{number - 3}")
        yield alice.request("PATCH", old, {"metadata": {"labels": {"old": "yes"}}}, MERGE).status, 200
        yield alice.request("DELETE", old).status, 200
    yield storage.put(alice, f"soak/{number % 10}", os.urandom(2**16)).status, 200
    yield alice.request("GET", jobs_path(f"other-{number}")).status, 403
    yield alice.request("GET", jobs, headers={"Authorization": f"Bearer wrong-{number}"}).status, 401
    yield alice.request("POST", jobs, f"{name}: [", YAML).status, 400
    if number % 10 == 0:
        with policies.added(admin, f"p, bob, other-{number}, pods, get, deny"):
            yield alice.request("GET", "/paddle/v1/me").status, 200
    if number % 50 == 0:
        yield admin.request("POST", "/paddle/v1/users", {"name": name}).status, 201
    if number % 50 == 25:
        yield admin.request("DELETE", f"/paddle/v1/users/soak-{number - 25}").status, 202


def soak(sandbox: Sandbox, servers: dict[str, replicas.Server], seconds: int) -> list[str]:
    """Runs the load, prints the figures, and returns a list of problems."""
    admin, alice = (servers["proxy"].seen_by(Person.of(sandbox, name)) for name in ("admin", "alice"))
    samples: dict[tuple[str, str, int], list[float]] = defaultdict(list)
    answers: Counter[tuple[int, int]] = Counter()
    began, sampled = time.monotonic(), 0.0
    for number in itertools.count():
        if (elapsed := time.monotonic() - began) >= seconds:
            break
        answers.update(run_round(number, admin, alice))
        if elapsed >= sampled + seconds / 100:
            sampled = elapsed
            for (name, server), (measure, (metric, unit, _)) in itertools.product(
                servers.items(), _MEASURES.items()
            ):
                value = server.metric(metric.format(name)) / unit
                if not value:
                    raise click.ClickException(f"the {name} did not report its {measure}")
                samples[name, measure, int(elapsed * 5 / seconds)].append(value)
        time.sleep(max(0, began + elapsed + _ROUND_SECONDS - time.monotonic()))

    click.echo(f"{number} rounds, {answers.total()} checked answers; load average {os.getloadavg()[1]:.1f}")
    click.echo("| The median in each fifth of the run | 1 | 2 | 3 | 4 | 5 |")
    problems = [
        f"{count} answers were {got}, not {expected}"
        for (got, expected), count in answers.items()
        if got != expected
    ]
    for name, (measure, (_, _, allowed)) in itertools.product(servers, _MEASURES.items()):
        fifths = [statistics.median(samples[name, measure, fifth]) for fifth in range(5)]
        click.echo(f"| {name}: {measure} | {' | '.join(f'{round(median, 1):g}' for median in fifths)} |")
        # The first fifth fills caches and pools.
        if (rise := fifths[-1] - fifths[1]) > allowed:
            problems.append(f"the {name}'s {measure} rose by {rise:.1f}")
    return problems + [
        f"the {name} logged a fault"
        for name, server in servers.items()
        if "Traceback" in server.log.read_text()
    ]


@click.command()
@click.option("--seconds", type=click.IntRange(30), default=600, show_default=True)
def main(seconds: int) -> None:
    with (
        tempfile.TemporaryDirectory() as temporary,
        Sandbox((root := Path(temporary)) / "sandbox", nodes=NodeSettings(count=0)) as sandbox,
    ):
        # Both servers are started again with a metrics port.
        sandbox.stop("proxy")
        sandbox.stop("controller")
        with (
            replicas.server(
                components.CONTROLLER.command(sandbox.cluster), root / "controller.log"
            ) as controller,
            replicas.replica(sandbox, root) as proxy,
        ):
            problems = soak(sandbox, {"proxy": proxy, "controller": controller}, seconds)
    if problems:
        raise click.ClickException("; ".join(problems))


if __name__ == "__main__":
    main()
