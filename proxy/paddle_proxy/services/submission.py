"""Submits the jobs of a manifest as the user wrote it, so that each fault gets its line and column."""

import asyncio
import dataclasses
from collections import defaultdict
from dataclasses import dataclass

from paddle_core import manifests, names, quantities, snapshots
from paddle_core.file_paths import Steps
from paddle_core.job_review import Review
from paddle_core.manifests import Item
from paddle_core.problems import Problem, quote
from paddle_core.schemas import MAX_PROBLEMS
from paddle_core.training_job import TrainingJob
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import JOBS, RESOURCE_QUOTAS, Call
from paddle_proxy.base.refusals import Cause, Refusal
from paddle_proxy.services import authorization, job_paths
from paddle_proxy.services import snapshots as snapshot_service
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import admission, dependencies, forwarder, sweep_names, writes
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.operations import operation, rule_anywhere

MAX_MANIFEST_BYTES = 2**20
NOTHING_SUBMITTED = "nothing was submitted"
WORKSPACE_FIELD = ("spec", "trainer", "workspace")

_JOB_COUNT = f"count/{names.JOBS}"
_PARALLEL_DRY_RUNS = 8

# A job in the manifest, and the call that would create it.
_Planned = tuple[Item, Call]


@dataclass(frozen=True)
class Submitted:
    jobs: list[TrainingJob]
    warnings: list[Cause]


@operation(rule_anywhere("create", JOBS))
async def submit(
    context: Context, items: list[Item], default_namespace: str, dry_run: bool, workspaces: str | None
) -> Submitted:
    """Create the jobs. Every one is checked, and tried upstream, before any is created.

    `workspaces` says what a missing working folder does: "warn", "require", or None for no check, since a
    client may check a job before it uploads the folder.
    """
    context.audit.dry_run = dry_run
    if workspaces not in (None, "warn", "require"):
        raise Refusal(400, '"workspaces" must be warn or require')
    planned = [(item, _creating_call(context, item, default_namespace)) for item in items]
    namespaces = sorted({call.namespace for _, call in planned})
    context.audit.call = dataclasses.replace(
        context.call, namespace=",".join(filter(names.is_dns_label, namespaces))
    )
    context.audit.name = ",".join(str(item.metadata.get("name") or "") for item in items)

    forbidden = [problem for item, call in planned if (problem := _check_permission(context, item, call))]
    problems = forbidden + manifests.repeats(items, [call.namespace for _, call in planned])
    reviews = [await _admit(context, item, call) for item, call in planned if item.is_job]
    problems += (problem for review in reviews for problem in review.problems)
    problems = problems or await _check_sweep_names(context, planned)
    checked = [] if problems else await _check_dependencies(context, planned)
    problems += (problem for result in checked for problem in result.review.problems)
    reviews += (result.review for result in checked)
    missing = await _find_missing_workspaces(context, planned) if workspaces else []
    problems += missing if workspaces == "require" else []
    problems = problems or [fault async for fault in job_paths.find_missing_requirements(context, planned)]
    if problems:
        problems.sort(key=lambda problem: (problem.line, problem.column))
        raise refusals.from_problems(403 if forbidden else 422, NOTHING_SUBMITTED, problems[:MAX_PROBLEMS])

    if workspaces or not dry_run:
        await _renew_snapshots(context, planned)
    if dry_run or len(items) > 1:
        jobs = await _try_all(context, planned)
        for namespace in namespaces:
            await _require_quota(
                context, namespace, [item for item, call in planned if call.namespace == namespace]
            )
    if not dry_run:
        # The trials of a large sweep may take as long to try as a snapshot's lease lasts.
        await _renew_snapshots(context, planned if len(items) > 1 else [])
        order = sorted(range(len(planned)), key=lambda index: checked[index].depth)
        created = await _create_all(context, [planned[index] for index in order])
        jobs = [job for _, job in sorted(zip(order, created, strict=True))]
    warnings = [warning for review in reviews for warning in review.warnings]
    return Submitted(jobs, [refusals.cause(warning) for warning in (*warnings, *missing)])


def _creating_call(context: Context, item: Item, default_namespace: str) -> Call:
    named = item.metadata.get("namespace") or default_namespace
    namespace = named or authorization.default_namespace(context.state, context.subject)
    return Call("create", JOBS, str(namespace), version="v1", query={"fieldManager": "paddlectl"})


def _check_permission(context: Context, item: Item, call: Call) -> Problem | None:
    if not item.is_job:
        return item.wrong_kind()
    if not call.namespace:
        notice = authorization.namespace_notice(context, context.subject)
        message = notice or "you have no namespace of your own; name one with --namespace"
    elif not names.is_dns_label(call.namespace):
        message = f"{quote(call.namespace)} is not a valid name for a namespace"
    elif not (verdict := authorization.can_i(context.state, context.subject, call)).allowed:
        context.audit.rule = verdict.rule
        message = authorization.forbidden(context.user, call, authorization.explain(context, verdict)).message
    else:
        return None
    return item.locate(Problem(("metadata", "namespace"), message))


async def _admit(context: Context, item: Item, call: Call) -> Review:
    # A user must not learn another tenant's limits, so a forbidden job is checked against the user's own.
    is_allowed = authorization.can_i(context.state, context.subject, call).allowed
    namespace = call.namespace if is_allowed else context.user
    limits = context.state.policy.current.limits.of(namespace).job
    return _locate(item, await admission.review(item.value, None, limits, namespace))


def _group_by_namespace(planned: list[_Planned]) -> dict[str, dict[int, Item]]:
    """Each namespace's jobs, by their place in the manifest."""
    groups: defaultdict[str, dict[int, Item]] = defaultdict(dict)
    for index, (item, call) in enumerate(planned):
        groups[call.namespace][index] = item
    return groups


async def _check_sweep_names(context: Context, planned: list[_Planned]) -> list[Problem]:
    problems: list[Problem] = []
    for namespace, items in _group_by_namespace(planned).items():
        results = await sweep_names.check(context, namespace, [item.value for item in items.values()])
        for item, clashes in zip(items.values(), results, strict=True):
            problems += map(item.locate, clashes)
    return problems


async def _check_dependencies(context: Context, planned: list[_Planned]) -> list[dependencies.Checked]:
    """Check the `after` of valid jobs, which may name each other. The results are in the jobs' order."""
    results = {}
    for namespace, items in _group_by_namespace(planned).items():
        checked = await dependencies.check(context, namespace, [item.value for item in items.values()])
        for (index, item), result in zip(items.items(), checked, strict=True):
            results[index] = dataclasses.replace(result, review=_locate(item, result.review))
    return [results[index] for index in sorted(results)]


def _locate(item: Item, review: Review) -> Review:
    return Review(list(map(item.locate, review.problems)), list(map(item.locate, review.warnings)))


async def _find_missing_workspaces(context: Context, planned: list[_Planned]) -> list[Problem]:
    problems = []
    for item, call in planned:
        match item.value:
            case {"spec": {"trainer": {"workspace": str(folder)}}} if folder.startswith("/"):
                if snapshots.snapshot_of(item.value):
                    continue
                if fault := await job_paths.find_fault(context, item, call, folder):
                    problems.append(item.locate(Problem(WORKSPACE_FIELD, fault)))
    return problems


async def _renew_snapshots(context: Context, planned: list[_Planned]) -> None:
    """Keep the jobs' snapshots until the jobs exist, or refuse if one of them could not get its code."""
    folders: defaultdict[tuple[str, str], list[Steps]] = defaultdict(list)
    for item, call in planned:
        if snapshot_id := snapshots.snapshot_of(item.value):
            home = names.home_path(context.settings.datacenter, call.namespace)
            try:
                folders[call.namespace, snapshot_id].append(snapshots.working_folder(item.value, home))
            except ValueError as error:
                problem = item.locate(Problem(WORKSPACE_FIELD, str(error)))
                raise refusals.from_problems(422, NOTHING_SUBMITTED, [problem]) from None
    for (namespace, snapshot_id), paths in folders.items():
        await snapshot_service.renew_for_jobs(context, namespace, snapshot_id, paths)


async def _require_quota(context: Context, namespace: str, items: list[Item]) -> None:
    """A dry run tries each job against the quota alone, so it does not show whether all of them fit."""
    if len(items) < 2:
        return
    answer = await forwarder.send(context, Call("list", RESOURCE_QUOTAS, namespace, version="v1"))
    for quota in answer.json()["items"] if answer.ok else ():
        hard, used = (quota.get("status", {}).get(part, {}).get(_JOB_COUNT) for part in ("hard", "used"))
        room = max(0, int(quantities.parse(hard) - quantities.parse(used))) if hard and used else len(items)
        if room < len(items):
            message = (
                f'the quota of "{namespace}" has room for {room} of these {len(items)} jobs; delete old ones'
            )
            problem = items[room].locate(Problem(("metadata", "name"), message))
            raise refusals.from_problems(403, NOTHING_SUBMITTED, [problem])


async def _try_all(context: Context, planned: list[_Planned]) -> list[TrainingJob]:
    """Send each job as a dry run. These change nothing, so several are under way at once."""
    answers: list[Answer] = []
    for start in range(0, len(planned), _PARALLEL_DRY_RUNS):
        group = planned[start : start + _PARALLEL_DRY_RUNS]
        tries = (_send(context, item, call, dry_run=True) for item, call in group)
        for outcome in await asyncio.gather(*tries, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            answers.append(outcome)
    if refused := [
        (item, answer) for (item, _), answer in zip(planned, answers, strict=True) if not answer.ok
    ]:
        raise _explain_refusals(NOTHING_SUBMITTED, refused)
    return [TrainingJob.read(answer.json()) for answer in answers]


async def _create_all(context: Context, planned: list[_Planned]) -> list[TrainingJob]:
    """Create the jobs one at a time, because the queue and a sweep's table go by when each was created."""
    created: list[TrainingJob] = []
    for item, call in planned:
        if not (answer := await _send(context, item, call, dry_run=False)).ok:
            made = ", ".join(job.name for job in created)
            raise _explain_refusals(f"submitted only {made}" if made else NOTHING_SUBMITTED, [(item, answer)])
        created.append(TrainingJob.read(answer.json()))
    return created


async def _send(context: Context, item: Item, call: Call, *, dry_run: bool) -> Answer:
    authorization.require(context, call)
    query = {**call.query, **({"dryRun": "All"} if dry_run else {})}
    # A manifest saved with `kubectl get -o yaml` names the version that it was read at.
    metadata = {key: value for key, value in item.metadata.items() if key != "resourceVersion"}
    manifest = item.value | {"metadata": metadata}
    return await writes.send_job(context, dataclasses.replace(call, query=query), manifest)


def _explain_refusals(summary: str, refused: list[tuple[Item, Answer]]) -> Refusal:
    problems = []
    for item, answer in refused:
        refusal = answer.refusal()
        message = refusal.message
        if refusal.reason == "AlreadyExists":
            name = quote(item.metadata.get("name"))
            message = f"a job named {name} already exists; delete it or choose another name"
        problems.append(item.locate(Problem(("metadata", "name"), message)))
    return refusals.from_problems(refusal.code, summary, problems)
