"""Which unfinished jobs, and which quotas in use, would be over new limits.

Everything is read through operations that authorize the caller, so they learn only what they may list.
"""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from paddle_core import compute_resources, durations, job_images, job_review, names, quantities
from paddle_core.compute_resources import GPU
from paddle_core.job_spec import JobSpec
from paddle_core.limits import JobLimits, Limits, NamespaceLimits, Quota
from paddle_core.problems import Problem
from paddle_core.training_job import TrainingJob
from paddle_proxy.base.calls import FILES, JOBS, RESOURCE_QUOTAS, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.access_reports import CpuBudget
from paddle_proxy.services import files, jobs
from paddle_proxy.services.context import Context

MAX_JOBS = 20_000
MAX_NAMESPACES = 500
MAX_USAGE_SECONDS = 30
_READS_AT_ONCE = 8
_NAMES_SHOWN = 5

# The keys of limits.yaml that a ResourceQuota spells differently. Any other is `requests.NAME` there.
_QUOTA_KEYS = {"gpus": f"requests.{GPU}", "pods": "pods", "jobs": f"count/{names.JOBS}", "secrets": "secrets"}
_STORAGE = "storage"


@dataclass(frozen=True)
class JobExcess:
    namespace: str
    name: str
    phase: str
    # This is "deny", or "warn" for a rule that only warns.
    action: str
    field: str
    message: str


@dataclass(frozen=True)
class QuotaExcess:
    """`resource` is a key of a quota in limits.yaml, and the amounts are written as they are there."""

    namespace: str
    resource: str
    used: str
    allowed: str


@dataclass
class Excess:
    jobs: list[JobExcess] = field(default_factory=list)
    quotas: list[QuotaExcess] = field(default_factory=list)
    # What could not be checked.
    warnings: list[str] = field(default_factory=list)


async def find_excess(context: Context, before: Limits, after: Limits) -> Excess:
    state, excess = context.state, Excess()
    tenants = sorted(filter(state.accounts.is_tenant, state.accounts.all))
    if not (changed := await state.reports.run(_find_changes, tenants, before, after)):
        return excess
    visible = _keep_visible(context, list(changed), JOBS, "jobs", excess)
    counts: Counter[str] = Counter()
    held: dict[str, Counter[str]] = defaultdict(Counter)
    budget = await state.reports.run(CpuBudget)
    try:
        if visible:
            async with jobs.open_job_pages(context, "" if visible[1:] else visible[0]) as pages:
                async for page in pages:
                    if counts.total() >= MAX_JOBS:
                        raise Refusal(422, "no more are read for one report")
                    relevant = [job for job in page if job.namespace in changed]
                    excess.jobs += await state.reports.run(
                        _review_jobs, relevant, before, after, held, budget
                    )
                    counts.update(job.namespace for job in page)
    except Refusal as refusal:
        excess.warnings.append(f"only the first {counts.total():,} jobs were checked: {refusal.message}")
    # Namespaces with jobs come first, in case there are too many to read them all.
    lowered = {
        name: changed[name] for name in sorted(changed, key=lambda name: -counts[name]) if changed[name]
    }
    await _check_quotas(context, lowered, held, excess)
    return excess


def _find_changes(tenants: Sequence[str], before: Limits, after: Limits) -> dict[str, dict[str, int]]:
    """Map each namespace whose jobs or quota need a look to the caps that are new or lower there."""
    by_pair: dict[tuple[int, int], dict[str, int] | None] = {}
    changed = {}
    for name in tenants:
        old, new = before.of(name), after.of(name)
        # Most namespaces share the default.
        if (pair := (id(old), id(new))) not in by_pair:
            caps = _find_lowered_caps(old.quota, new.quota)
            by_pair[pair] = caps if caps or old.job != new.job else None
        if (found := by_pair[pair]) is not None:
            changed[name] = found
    return changed


def _find_lowered_caps(old: Quota, new: Quota) -> dict[str, int]:
    before, after = (
        quota.amounts.by_key()
        | {"pods": quota.pods, "jobs": quota.jobs, "secrets": quota.secrets, _STORAGE: quota.storage}
        | dict(quota.resources)
        for quota in (old, new)
    )
    return {key: cap for key, cap in after.items() if key not in before or cap < before[key]}


def _format(key: str, amount: int) -> str:
    return compute_resources.format_amount("memory" if key == _STORAGE else key, amount)


def _review_jobs(
    page: Sequence[TrainingJob],
    before: Limits,
    after: Limits,
    held: Mapping[str, Counter[str]],
    budget: CpuBudget,
) -> list[JobExcess]:
    """Review the unfinished jobs, and add what each holds to its namespace's entry in `held`."""
    found = []
    for job in page:
        budget.check()
        if job.status.is_finished:
            continue
        if (attempt := job.status.current) and job.spec:
            held[job.namespace].update(_sum_requests(job.spec, attempt.trainers))
        found += review_job(job, before.of(job.namespace), after.of(job.namespace))
    return found


def review_job(job: TrainingJob, old: NamespaceLimits, new: NamespaceLimits) -> list[JobExcess]:
    """List what the new limits would hold against a job, and the old ones do not."""
    problems = list(_find_problems(job, new.job)) if new.job != old.job else []
    known = set(_find_problems(job, old.job)) if problems else set()
    if (caps := _find_lowered_caps(old.quota, new.quota)) and job.spec:
        for key, amount in _sum_requests(job.spec, job.spec.min_trainers).items():
            if amount > caps.get(key, amount):
                cap, need = _format(key, caps[key]), _format(key, amount)
                message = f"quota.{key} is {cap}, and the job needs {need} to start"
                problems.append(("deny", Problem((), message)))
    return [
        JobExcess(job.namespace, job.name, job.status.phase.value, action, problem.field, problem.message)
        for action, problem in problems
        if (action, problem) not in known
    ]


def _find_problems(job: TrainingJob, limits: JobLimits) -> Iterator[tuple[str, Problem]]:
    review = job_review.review(job.manifest, job_images.pin(limits, job.status))
    yield from (("deny", problem) for problem in review.problems)
    yield from (("warn", problem) for problem in review.warnings)
    if 0 < limits.run_seconds < job.status.total_run_seconds(time.time()):
        yield (
            "deny",
            Problem((), f"has run for longer than the limit of {durations.exact(limits.run_seconds)}"),
        )


def _sum_requests(spec: JobSpec, trainers: int) -> dict[str, int]:
    total = spec.trainer.requests * trainers + spec.pserver.requests * spec.pservers
    return total.by_key() | {"pods": trainers + spec.pservers}


async def _check_quotas(
    context: Context, lowered: Mapping[str, dict[str, int]], held: Mapping[str, Counter[str]], excess: Excess
) -> None:
    counted = [name for name, caps in lowered.items() if caps.keys() - {_STORAGE}]
    stored = [name for name, caps in lowered.items() if _STORAGE in caps]

    async def read_counted(namespace: str) -> Mapping[str, int]:
        # A ResourceQuota counts only what it caps already, so the jobs tell how much of the rest is in use.
        used = dict(held.get(namespace, {}))
        for quota in await jobs.list_quotas(context, namespace):
            amounts = quota.get("status", {}).get("used", {})
            for key in lowered[namespace].keys() - {_STORAGE}:
                if text := amounts.get(_QUOTA_KEYS.get(key, f"requests.{key}")):
                    amount = int(quantities.parse(text) * (1000 if key == "cpu" else 1))
                    used[key] = max(amount, used.get(key, 0))
        return used

    async def read_stored(namespace: str) -> Mapping[str, int]:
        return {_STORAGE: (await files.get_usage(context, namespace)).used}

    deadline = asyncio.get_running_loop().time() + MAX_USAGE_SECONDS
    for what, resource, namespaces, read in (
        ("quotas", RESOURCE_QUOTAS, counted, read_counted),
        ("files", FILES, stored, read_stored),
    ):
        visible = _keep_visible(context, namespaces, resource, what, excess)
        usage = await _read_each(visible[:MAX_NAMESPACES], read, deadline, what, excess)
        if unread := visible[MAX_NAMESPACES:]:
            excess.warnings.append(_describe_gap(what, unread, f"at most {MAX_NAMESPACES} are read"))
        excess.quotas += [
            QuotaExcess(namespace, key, _format(key, used[key]), _format(key, cap))
            for namespace, used in usage.items()
            for key, cap in lowered[namespace].items()
            if used.get(key, 0) > cap
        ]
    excess.quotas.sort(key=lambda each: each.namespace)


async def _read_each(
    namespaces: Sequence[str],
    read: Callable[[str], Awaitable[Mapping[str, int]]],
    deadline: float,
    what: str,
    excess: Excess,
) -> dict[str, Mapping[str, int]]:
    """Read a few namespaces at a time until the deadline, and warn of those that were not read."""
    usage, waiting = {}, iter(namespaces)
    reason = f"reading stops after {MAX_USAGE_SECONDS} s"

    async def work() -> None:
        nonlocal reason
        for namespace in waiting:
            try:
                usage[namespace] = await read(namespace)
            except Refusal as refusal:
                reason = refusal.message

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout_at(deadline), asyncio.TaskGroup() as group:
            for _ in range(_READS_AT_ONCE):
                group.create_task(work())
    if unread := [name for name in namespaces if name not in usage]:
        excess.warnings.append(_describe_gap(what, unread, reason))
    return usage


def _keep_visible(
    context: Context, namespaces: Sequence[str], resource: Resource, what: str, excess: Excess
) -> list[str]:
    """Return the namespaces in which the caller may list the resource, and warn of the others."""
    reach = context.state.policy.current.policy.allowed_namespaces(context.subject, str(resource), "list")
    if hidden := sorted(name for name in namespaces if name not in reach):
        excess.warnings.append(_describe_gap(what, hidden, f"you may not list {resource} there"))
    return [name for name in namespaces if name in reach]


def _describe_gap(what: str, namespaces: Sequence[str], reason: str) -> str:
    rest = f" and {len(namespaces) - _NAMES_SHOWN:,} more" if namespaces[_NAMES_SHOWN:] else ""
    return f"the {what} of {', '.join(namespaces[:_NAMES_SHOWN])}{rest} were not checked: {reason}"
