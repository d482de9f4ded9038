"""Kills or deletes many jobs. Each is authorized and audited by itself, and one refusal stops no other."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from paddle_core import formatting
from paddle_proxy.base.calls import JOBS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import jobs
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule_anywhere

# On a busy cluster this many take about 30 s, and most load balancers wait 60 s for an answer.
MAX_JOBS = 500
_AT_ONCE = 8


@dataclass(frozen=True)
class JobReference:
    namespace: str
    name: str
    # It keeps a later job of the same name from being changed.
    uid: str


@dataclass(frozen=True)
class Outcome:
    job: JobReference
    # Why it was not done, or empty if it was.
    failure: str = ""


@operation(rule_anywhere("patch", JOBS))
async def kill_jobs(context: Context, chosen: Sequence[JobReference]) -> list[Outcome]:
    return await _apply_to_each(
        context,
        chosen,
        lambda job: jobs.change_job(context, job.namespace, job.name, job.uid, {"kill": True}),
    )


@operation(rule_anywhere("delete", JOBS))
async def delete_jobs(context: Context, chosen: Sequence[JobReference]) -> list[Outcome]:
    return await _apply_to_each(
        context, chosen, lambda job: jobs.delete_job(context, job.namespace, job.name, job.uid)
    )


def check_count(count: int) -> None:
    if not count:
        raise Refusal(422, "select at least one job")
    if count > MAX_JOBS:
        raise Refusal(422, f"at most {MAX_JOBS:,} jobs can be selected, not {count:,}; filter the list")


async def _apply_to_each(
    context: Context, chosen: Sequence[JobReference], act: Callable[[JobReference], Awaitable[object]]
) -> list[Outcome]:
    check_count(len(chosen))
    context.audit.name = formatting.format_count(len(chosen), "job")
    slots = asyncio.Semaphore(_AT_ONCE)

    async def attempt(job: JobReference) -> Outcome:
        async with slots:
            try:
                await act(job)
            except Refusal as refusal:
                return Outcome(job, refusal.message)
        return Outcome(job)

    return await asyncio.gather(*map(attempt, chosen))
