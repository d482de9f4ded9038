"""Takes a manifest as the user wrote it, so that each fault can be given its line and column."""

import dataclasses

from aiohttp import web

from paddle_core import manifests, names, quantities
from paddle_core.kube.api import ApiError, Object
from paddle_core.manifests import Item
from paddle_core.problems import InputError, Problem, quote
from paddle_core.schemas import MAX_PROBLEMS
from paddle_proxy.api import workspace_check
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import JOBS, Call, Resource
from paddle_proxy.kube import admission, forwarder
from paddle_proxy.kube.writes import YAML
from paddle_proxy.middleware.request_context import JSON, RequestContext, parse, reply
from paddle_proxy.services import authorization

MAX_FILE_BYTES = 2**20

_QUOTAS = Resource.read("resourcequotas")
_JOB_COUNT = f"count/{names.JOBS}"


async def submit(context: RequestContext) -> web.StreamResponse:
    """Every job in the file is checked, and tried upstream, before any is created."""
    items = await parse(_read, await context.body(MAX_FILE_BYTES, YAML, JSON))
    calls = [_call(context, item) for item in items]
    refused = [
        problem
        for item, call in zip(items, calls, strict=True)
        for problem in _forbidden(context, item, call)
    ]
    problems = refused + manifests.repeats(items, [call.namespace for call in calls])
    for item, call in zip(items, calls, strict=True):
        if item.is_job:
            # Another tenant's limits are not this user's to learn.
            allowed = authorization.can_i(context.state, context.subject, call).allowed
            limits = context.state.policy.current.limits.of(call.namespace if allowed else context.user).job
            problems += map(item.locate, admission.violations(item.value, None, limits))
    missing = await _missing_workspaces(context, items, calls)
    if context.call.query.get("workspaces") == "require":
        problems += missing
    if problems:
        problems.sort(key=lambda problem: (problem.line, problem.column))
        raise refusals.listing(403 if refused else 422, "nothing was submitted", problems[:MAX_PROBLEMS])

    namespaces = sorted({call.namespace for call in calls})
    context.audit.call = dataclasses.replace(context.call, namespace=",".join(namespaces))
    context.audit.name = ",".join(item.metadata.get("name") or "" for item in items)
    dry_run = "dryRun" in context.call.query
    if dry_run or len(items) > 1:
        created = await _create_all(context, items, calls, dry_run=True)
        for namespace in namespaces:
            bound = [item for item, call in zip(items, calls, strict=True) if call.namespace == namespace]
            await _require_room(context, namespace, bound)
    if not dry_run:
        created = await _create_all(context, items, calls, dry_run=False)
    warnings = [item.locate(one) for item in items for one in admission.new_warnings(item.value, None)]
    return reply({"items": created, "warnings": [refusals.cause(one) for one in (*warnings, *missing)]}, 201)


def _read(data: bytes) -> list[Item]:
    try:
        return manifests.read(data)
    except InputError as error:
        raise refusals.listing(400, "nothing was submitted", error.problems) from None


async def _missing_workspaces(context: RequestContext, items: list[Item], calls: list[Call]) -> list[Problem]:
    """Only on request, since a client may check a job before it uploads the job's folder."""
    if (wish := context.call.query.get("workspaces")) is None:
        return []
    if wish not in ("warn", "require"):
        raise refusals.Refusal(400, '"workspaces" must be warn or require')
    problems = []
    for item, call in zip(items, calls, strict=True):
        match item.value:
            case {"spec": {"trainer": {"workspace": str(folder)}}} if folder.startswith("/"):
                if fault := await workspace_check.fault(context, call.namespace, folder):
                    problems.append(item.locate(Problem(workspace_check.FIELD, fault)))
    return problems


def _call(context: RequestContext, item: Item) -> Call:
    named = item.metadata.get("namespace") or context.call.query.get("namespace")
    namespace = named or authorization.home(context.state, context.subject)
    return Call("create", JOBS, str(namespace), version="v1", query={"fieldManager": "paddlectl"})


def _forbidden(context: RequestContext, item: Item, call: Call) -> list[Problem]:
    if not item.is_job:
        return [item.wrong_kind()]
    if not call.namespace:
        message = "you have no namespace of your own; name one with --namespace"
    elif not names.is_dns_label(call.namespace):
        message = f"{quote(call.namespace)} is not a valid name for a namespace"
    elif not (verdict := authorization.can_i(context.state, context.subject, call)).allowed:
        context.audit.rule = verdict.rule
        message = authorization.forbidden(context.user, call, verdict.reason).message
    else:
        return []
    return [item.locate(Problem(("metadata", "namespace"), message))]


async def _require_room(context: RequestContext, namespace: str, items: list[Item]) -> None:
    """A dry run tries each job against the quota alone, and so does not show whether all of them fit."""
    if len(items) < 2:
        return
    answer = await forwarder.send(context, Call("list", _QUOTAS, namespace, version="v1"))
    for quota in answer.json()["items"] if answer.ok else ():
        hard, used = (quota.get("status", {}).get(part, {}).get(_JOB_COUNT) for part in ("hard", "used"))
        if (
            hard
            and used
            and (room := max(0, int(quantities.parse(hard) - quantities.parse(used)))) < len(items)
        ):
            message = (
                f'the quota of "{namespace}" has room for {room} of these {len(items)} jobs; delete old ones'
            )
            problem = items[room].locate(Problem(("metadata", "name"), message))
            raise refusals.listing(403, "nothing was submitted", [problem])


async def _create_all(
    context: RequestContext, items: list[Item], calls: list[Call], *, dry_run: bool
) -> list[Object]:
    created: list[Object] = []
    problems, code = [], 0
    for item, call in zip(items, calls, strict=True):
        context.authorize(call)
        query = {**call.query, **({"dryRun": "All"} if dry_run else {})}
        # A manifest saved with `kubectl get -o yaml` names the version that it was read at.
        job = item.value | {"metadata": {k: v for k, v in item.metadata.items() if k != "resourceVersion"}}
        answer = await forwarder.send(context, dataclasses.replace(call, query=query), job)
        if answer.ok:
            created.append(answer.json())
            continue
        code, message = answer.status, ApiError(answer.status, answer.body).message
        if code == 409 and "already exists" in message:
            name = quote(item.metadata.get("name"))
            message = f"a job named {name} already exists; delete it or choose another name"
        problems.append(item.locate(Problem(("metadata", "name"), message)))
        if not dry_run:
            break
    if problems:
        made = "" if dry_run else ", ".join(job["metadata"]["name"] for job in created)
        raise refusals.listing(code, f"submitted only {made}" if made else "nothing was submitted", problems)
    return created
