"""An admin's routes that ask about the policy in force, or about a draft of it."""

from aiohttp import web

from paddle_proxy.api.policy_routes import MAX_POLICY_BODY, describe_verdict
from paddle_proxy.services import policies, policy_questions
from paddle_proxy.web.request import Request, json_response
from paddle_proxy.web.routes import RouteTable

table = RouteTable()


@table.add("POST", "/policy/check", policies.check_access)
async def _check_draft(request: Request) -> web.StreamResponse:
    given = await request.fields(
        MAX_POLICY_BODY, user=str, verb=str, resource=str, namespace="", groups="", files={}
    )
    draft = await policy_questions.complete_draft(request.context, given.pop("files"))
    question, verdict = await policies.check_access(request.context, policies.AccessQuestion(**given), draft)
    return json_response(describe_verdict(question, verdict))


@table.add("POST", "/policy/who-can", policy_questions.who_can)
async def _who_can(request: Request) -> web.StreamResponse:
    given = await request.fields(MAX_POLICY_BODY, verb=str, resource=str, namespace="", files={})
    return json_response(
        await policy_questions.who_can(
            request.context, given["verb"], given["resource"], given["namespace"], given["files"]
        )
    )


@table.add("POST", "/policy/effect", policy_questions.get_effect)
async def _get_effect(request: Request) -> web.StreamResponse:
    given = await request.fields(MAX_POLICY_BODY, files=dict)
    return json_response(await policy_questions.get_effect(request.context, given["files"]))
