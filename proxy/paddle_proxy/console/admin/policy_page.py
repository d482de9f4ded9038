"""The policy editor. Only a text whose difference from the live one has been shown can be saved."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import web

from paddle_core import revisions
from paddle_core.kube.api import Object
from paddle_proxy.api import policy_routes
from paddle_proxy.base.calls import VERBS, Needs, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, excerpts
from paddle_proxy.console.page_request import PageRequest, action, page
from paddle_proxy.console.renderer import url
from paddle_proxy.kube import access_reviews
from paddle_proxy.policy import policy_files, rules
from paddle_proxy.services import authorization

# A form spells a byte with up to three, and a line's end with six.
_MAX_FORM = 4 * policy_files.MAX_BYTES[revisions.POLICY]
_QUESTION = ("user", "groups", "verb", "resource", "namespace")


@dataclass
class _Findings:
    difference: list[excerpts.Line] | None = None
    warnings: list[Object] = field(default_factory=list)
    # The digest of the live text and the draft together, as they were compared.
    reviewed: str = ""
    live_answer: Object | None = None
    draft_answer: authorization.Verdict | None = None


def _file(visit: PageRequest) -> str:
    if (file := visit.query.get("file", revisions.POLICY)) not in revisions.FILES:
        raise Refusal(404, f"the policy's files are {' and '.join(revisions.FILES)}")
    return file


async def _editor(visit: PageRequest, findings: _Findings | None = None) -> web.StreamResponse:
    file, live = _file(visit), await visit.api.call("GET", api_client.own("policy"))
    findings, text = findings or _Findings(), visit.form.get("text", live["files"][file])
    causes = visit.error.details.get("causes", []) if visit.error else findings.warnings
    opened = visit.field("opened") or live["digests"][file]
    return visit.show(
        "policy",
        file=file,
        files=revisions.FILES,
        live=live,
        text=text,
        opened=opened,
        overtaken=opened != live["digests"][file],
        remarks=excerpts.remarks(text, [one for one in causes if one.get("file") == file]),
        findings=findings,
        verbs=VERBS,
        kept=revisions.KEPT_NOTE,
        resources=rules.USUAL_RESOURCES,
        history=(await visit.api.call("GET", api_client.own("policy", "revisions")))["items"][::-1],
    )


async def _edit(visit: PageRequest) -> web.StreamResponse:
    file, live = _file(visit), await visit.api.call("GET", api_client.own("policy"))
    text, before = visit.form.get("text", ""), live["files"][file]
    change = {"files": {file: text}, "bases": live["digests"], "note": visit.field("note")}
    findings = _Findings(reviewed=revisions.digest(before, text))
    if visit.field("do") == "save" and visit.field("reviewed") == findings.reviewed:
        saved = await visit.api.call("PUT", api_client.own("policy"), change)
        return visit.go(url("admin", "policy", file=file), f"Revision {saved['revision']} is in force.")
    difference = await asyncio.to_thread(excerpts.difference, before, text)
    if difference or visit.field("do") != "ask":
        rehearsal = await visit.api.call("PUT", api_client.own("policy"), change, dryRun="All")
        findings.difference, findings.warnings = difference, rehearsal["warnings"]
    if visit.field("do") == "ask":
        await _ask(visit, findings, live["files"] | {file: text} if difference else None)
    return await _editor(visit, findings)


async def _ask(visit: PageRequest, findings: _Findings, draft: dict[str, str] | None) -> None:
    question = {name: visit.field(name) for name in _QUESTION}
    findings.live_answer = answer = await visit.api.call("GET", api_client.own("policy", "check"), **question)
    if draft:
        await policy_files.compile_ahead(draft)
        subject = policy_routes.subject_of(question["user"], question["groups"])
        call = access_reviews.question(answer["verb"], Resource.read(answer["resource"]), answer["namespace"])
        verdict = authorization.can_i(visit.state, subject, call, policy_files.compile_files(draft).policy)
        findings.draft_answer = policy_routes.for_admins(
            verdict, visit.state.accounts.all.get(question["user"])
        )


async def _revision(visit: PageRequest) -> web.StreamResponse:
    live = await visit.api.call("GET", api_client.own("policy"))
    old = await visit.api.call("GET", api_client.own("policy"), revision=visit.parts["name"])
    files = await asyncio.to_thread(policy_routes.rolled_back, visit.state.policy.history, old["revision"])
    differences = {
        file: await asyncio.to_thread(excerpts.difference, live["files"][file], files[file])
        for file in revisions.FILES
    }
    return visit.show("revision", live=live, old=old, differences=differences)


async def _roll_back(visit: PageRequest) -> web.StreamResponse:
    live = await visit.api.call("GET", api_client.own("policy"))
    if visit.field("live") != str(live["revision"]):
        raise Refusal(409, "the policy changed while you looked; this is what rolling back would do now")
    old = await visit.api.call("GET", api_client.own("policy"), revision=visit.parts["name"])
    made = await visit.api.call(
        "POST", api_client.own("policy", "rollback"), {"revision": old["revision"], "base": live["revision"]}
    )
    return visit.go(
        url("admin", "policy"), f"Rolled back to {old['revision']}, as revision {made['revision']}."
    )


ROUTES = (
    _shown := page("/admin/policy", _editor, "file", needs=Needs.SIGN_IN),
    action("", _edit, _shown, _editor, _MAX_FORM),
    _old := page("/admin/policy/{name}", _revision, needs=Needs.SIGN_IN),
    action("", _roll_back, _old, _revision),
)
