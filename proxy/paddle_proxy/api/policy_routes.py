"""The routes for the policy and for usage."""

from aiohttp import web

from paddle_proxy.services import policies, policy_questions, policy_tests, policy_updates, usage
from paddle_proxy.web.request import Request, json_response
from paddle_proxy.web.routes import RouteTable

# This holds both files at their largest, with room for JSON's escapes.
_MAX_POLICY_BODY = 3 * 2**20
_QUESTION = ("user", "verb", "resource", "namespace", "groups")

table = RouteTable()


@table.add("GET", "/policy", policies.get_policy, "revision")
async def _get_policy(request: Request) -> web.StreamResponse:
    return json_response(await policies.get_policy(request.context, request.query.get("revision", "")))


@table.add("PUT", "/policy", policies.update_policy, "dryRun")
async def _update_policy(request: Request) -> web.StreamResponse:
    given = await request.fields(
        _MAX_POLICY_BODY, files=dict, bases={}, ancestry={}, force=False, note="", minor=False
    )
    given["ancestry"] = policy_updates.read_ancestry(given["ancestry"])
    update = policies.PolicyUpdate(**given)
    return json_response(await policies.update_policy(request.context, update, "dryRun" in request.query))


@table.add("GET", "/policy/revisions", policies.list_revisions)
async def _list_revisions(request: Request) -> web.StreamResponse:
    return json_response({"items": await policies.list_revisions(request.context)})


@table.add("POST", "/policy/rollback", policies.roll_back, "dryRun")
async def _roll_back(request: Request) -> web.StreamResponse:
    given, dry_run = await request.fields(revision=0, base=0), "dryRun" in request.query
    return json_response(await policies.roll_back(request.context, given["revision"], given["base"], dry_run))


@table.add("GET", "/policy/check", policies.check_access, *_QUESTION)
async def _check_access(request: Request) -> web.StreamResponse:
    asked = policies.AccessQuestion(**{name: request.query.get(name, "") for name in _QUESTION})
    return await _answer_check(request, asked, None)


@table.add("POST", "/policy/check", policies.check_access)
async def _check_draft(request: Request) -> web.StreamResponse:
    given = await request.fields(
        _MAX_POLICY_BODY, user=str, verb=str, resource=str, namespace="", groups="", files={}
    )
    draft = await policy_questions.complete_draft(request.context, given.pop("files"))
    return await _answer_check(request, policies.AccessQuestion(**given), draft)


@table.add("POST", "/policy/who-can", policy_questions.who_can)
async def _who_can(request: Request) -> web.StreamResponse:
    given = await request.fields(_MAX_POLICY_BODY, verb=str, resource=str, namespace="", files={})
    return json_response(
        await policy_questions.who_can(
            request.context, given["verb"], given["resource"], given["namespace"], given["files"]
        )
    )


@table.add("POST", "/policy/effect", policy_questions.get_effect)
async def _get_effect(request: Request) -> web.StreamResponse:
    given = await request.fields(_MAX_POLICY_BODY, files=dict)
    return json_response(await policy_questions.get_effect(request.context, given["files"]))


async def _answer_check(
    request: Request, asked: policies.AccessQuestion, draft: policies.Files | None
) -> web.StreamResponse:
    question, verdict = await policies.check_access(request.context, asked, draft)
    return json_response(
        {
            "user": question.user,
            "verb": question.verb,
            "resource": question.resource,
            "namespace": question.namespace,
            "allowed": verdict.allowed,
            "rule": verdict.rule,
            "reason": verdict.reason,
        }
    )


@table.add("POST", "/policy/test", policy_tests.run_tests)
async def _run_tests(request: Request) -> web.StreamResponse:
    given = await request.fields(_MAX_POLICY_BODY, files={})
    return json_response(await policy_tests.run_tests(request.context, given["files"]))


@table.add("GET", "/usage", usage.get_report, "from", "to", "by", "namespace")
async def _get_usage_report(request: Request) -> web.StreamResponse:
    query = request.query
    report = await usage.get_report(
        request.context,
        query.get("from", ""),
        query.get("to", ""),
        query.get("by", "total"),
        query.get("namespace", ""),
    )
    return _usage_response(report)


@table.add("GET", "/namespaces/{namespace}/usage", usage.get_namespace_report, "from", "to", "by")
async def _get_namespace_usage(request: Request) -> web.StreamResponse:
    query = request.query
    report = await usage.get_namespace_report(
        request.context,
        request.call.namespace,
        query.get("from", ""),
        query.get("to", ""),
        query.get("by", "total"),
    )
    return _usage_response(report)


def _usage_response(report: usage.UsageReport) -> web.Response:
    items = [
        {
            "period": row.period,
            "namespace": row.namespace,
            "cpuHours": row.cpu_hours,
            "gpuHours": row.gpu_hours,
            "resourceHours": row.resource_hours,
        }
        for row in report.items
    ]
    return json_response(
        {"from": report.first, "to": report.last, "items": items, "warnings": report.warnings}
    )


@table.add("GET", "/usage/now", usage.get_current)
async def _get_current_usage(request: Request) -> web.StreamResponse:
    return json_response(await usage.get_current(request.context))
