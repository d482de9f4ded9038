"""The policy editor. A text can be saved only after its difference from the live one has been shown."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import web

from paddle_core import revisions
from paddle_proxy.base.calls import VERBS
from paddle_proxy.base.refusals import Cause, Refusal
from paddle_proxy.console import editor
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import policies
from paddle_proxy.services.authorization import DecidedBy, Verdict
from paddle_proxy.services.operations import signed_in

# A form spells a byte with up to three characters, and a line's end with six.
_MAX_FORM = 4 * policies.MAX_POLICY_BYTES
_QUESTION = ("user", "groups", "verb", "resource", "namespace")

table = PageTable()


@dataclass
class _Review:
    difference: list[editor.DiffLine] | None = None
    warnings: list[Cause] = field(default_factory=list)
    # The digest of the live text and the draft together, as they were compared.
    digest: str = ""
    live_verdict: Verdict | None = None
    draft_verdict: Verdict | None = None


@table.page("/admin/policy", signed_in(), "file")
async def _editor_page(page: PageRequest, review: _Review | None = None) -> web.StreamResponse:
    file, live = _chosen_file(page), await policies.get_policy(page.context)
    review, text = review or _Review(), page.form.get("text", live.files[file])
    causes = page.error.causes if page.error else review.warnings
    opened = page.field("opened") or live.digests[file]
    return page.render(
        "policy",
        file=file,
        files=revisions.FILES,
        live=live,
        text=text,
        opened=opened,
        changed_since=opened != live.digests[file],
        remarks=editor.remarks(text, [cause for cause in causes if cause.get("file") == file]),
        review=review,
        verbs=VERBS,
        kept=revisions.KEPT_NOTE,
        resources=policies.USUAL_RESOURCES,
        no_line=(DecidedBy.DEFAULT_DENY, DecidedBy.PROXY),
        history=(await policies.list_revisions(page.context))[::-1],
    )


@table.form(
    _editor_page, "", policies.update_policy, by_button={"ask": policies.check_access}, limit=_MAX_FORM
)
async def _edit(page: PageRequest) -> web.StreamResponse:
    context, button = page.context, page.field("do")
    file, live = _chosen_file(page), await policies.get_policy(context)
    text, before = page.form.get("text", ""), live.files[file]
    update = policies.PolicyUpdate({file: text}, live.digests, page.field("note"))
    review = _Review(digest=revisions.digest(before, text))
    if button == "save" and page.field("reviewed") == review.digest:
        saved = await policies.update_policy(context, update)
        return page.redirect(url("admin", "policy", file=file), f"Revision {saved.revision} is in force.")
    difference = await asyncio.to_thread(editor.difference, before, text)
    if difference or button != "ask":
        review.warnings = (await policies.update_policy(context, update, dry_run=True)).warnings
        review.difference = difference
    if button == "ask":
        question = policies.AccessQuestion(**{name: page.field(name) for name in _QUESTION})
        question, review.live_verdict = await policies.check_access(context, question)
        if difference:
            _, review.draft_verdict = await policies.check_access(
                context, question, {**live.files, file: text}
            )
    return await _editor_page(page, review)


@table.page("/admin/policy/{name}", signed_in())
async def _revision_page(page: PageRequest) -> web.StreamResponse:
    live = await policies.get_policy(page.context)
    old = await policies.get_policy(page.context, page.parts["name"])
    files = await policies.preview_rollback(page.context, old.revision)
    differences = {
        file: await asyncio.to_thread(editor.difference, live.files[file], files[file])
        for file in revisions.FILES
    }
    return page.render("revision", live=live, old=old, differences=differences)


@table.form(_revision_page, "", policies.roll_back)
async def _roll_back(page: PageRequest) -> web.StreamResponse:
    live = await policies.get_policy(page.context)
    if page.field("live") != str(live.revision):
        raise Refusal(409, "the policy changed while you looked; this is what rolling back would do now")
    old = await policies.get_policy(page.context, page.parts["name"])
    result = await policies.roll_back(page.context, old.revision, live.revision)
    return page.redirect(
        url("admin", "policy"), f"Rolled back to {old.revision}, as revision {result.revision}."
    )


def _chosen_file(page: PageRequest) -> str:
    if (file := page.query.get("file", revisions.POLICY)) not in revisions.FILES:
        raise Refusal(404, f"the policy's files are {' and '.join(revisions.FILES)}")
    return file
