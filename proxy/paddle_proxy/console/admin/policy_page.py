"""The policy editor. A draft can be saved only after its difference from the live policy has been shown."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from aiohttp import web

from paddle_core import access_descriptions, revisions
from paddle_core import policy_tests as stored_tests
from paddle_proxy.base.calls import POLICY, VERBS
from paddle_proxy.base.refusals import Cause, Refusal
from paddle_proxy.console import editor
from paddle_proxy.console.admin import policy_form
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.console.page_table import PageTable
from paddle_proxy.console.renderer import url
from paddle_proxy.services import policies, policy_questions, policy_tests
from paddle_proxy.services.authorization import DecidedBy, Verdict
from paddle_proxy.services.operations import Operation, signed_in
from paddle_proxy.services.policies import Files, PolicyRevision

# A form spells a byte with up to three characters, and a line's end with six.
_MAX_FORM = 4 * policies.MAX_TOTAL_BYTES
_QUESTION = ("user", "groups", "verb", "resource", "namespace")
# These buttons change nothing, so they are for anyone who may read the policy.
_READING_BUTTONS: Mapping[str, Operation] = {
    "ask": policies.check_access,
    "who": policy_questions.who_can,
    "test": policy_tests.run_tests,
    "preview": policy_questions.get_effect,
}

table = PageTable()


@dataclass
class _Preview:
    """What a change would do."""

    differences: dict[str, list[editor.DiffLine]]
    effect: policy_questions.Effect | None = None
    # Why there is no effect to show.
    effect_refusal: Refusal | None = None


@dataclass
class _Answers:
    """What the page shows beside the editors, after one of its buttons was pressed."""

    preview: _Preview | None = None
    # The digest of the change, once it is known that it can be saved.
    reviewed: str = ""
    warnings: list[Cause] = field(default_factory=list)
    tests: policy_tests.TestReport | None = None
    who_can: policy_questions.WhoCan | None = None
    live_verdict: Verdict | None = None
    draft_verdict: Verdict | None = None


@dataclass(frozen=True)
class _Conflict:
    """What happened to a file after its editor was filled."""

    file: str
    # It is None if the revision that the editor was filled from is no longer kept.
    difference: list[editor.DiffLine] | None
    since: int


@table.page("/admin/policy", signed_in(), "file")
async def _editor_page(page: PageRequest, answers: _Answers | None = None) -> web.StreamResponse:
    chosen, live = _chosen_file(page), await policies.get_policy(page.context)
    answers, files = answers or _Answers(), policy_form.read(page.form, live, chosen)
    causes = page.error.causes if page.error else answers.warnings
    return page.render(
        "policy",
        chosen=chosen,
        files=files,
        live=live,
        remarks={
            file.name: editor.remarks(file.text, [each for each in causes if each.get("file") == file.name])
            for file in files
        },
        conflicts=[await _find_conflict(page, file, live) for file in files if file.has_conflict],
        answers=answers,
        verbs=VERBS,
        kept=revisions.KEPT_NOTE,
        resources=policies.USUAL_RESOURCES,
        no_line=(DecidedBy.DEFAULT_DENY, DecidedBy.PROXY),
        history=(await policies.list_revisions(page.context))[::-1],
        job_file_header=stored_tests.HEADER,
        wording=access_descriptions,
    )


@table.form(_editor_page, "", policies.update_policy, by_button=_READING_BUTTONS, limit=_MAX_FORM)
async def _edit(page: PageRequest) -> web.StreamResponse:
    chosen, live = _chosen_file(page), await policies.get_policy(page.context)
    files = policy_form.read(page.form, live, chosen)
    draft, button = policy_form.draft_of(files), page.field("do")
    is_reviewed = bool(draft) and page.field("reviewed") == policy_form.change_digest(draft, live)
    may_overwrite = bool(page.field("overwrite")) or not any(file.has_conflict for file in files)
    if button == "save" and is_reviewed and may_overwrite:
        update = policies.PolicyUpdate(draft, live.digests, page.field("note"))
        saved = await policies.update_policy(page.context, update)
        return page.redirect(url("admin", "policy", **page.query), f"Revision {saved.revision} is in force.")
    answers = _Answers()
    try:
        await _answer(page, button, live, draft, answers)
        if draft or button not in ("ask", "who", "test"):
            await _review(page, live, draft, answers)
        if button == "save" and not may_overwrite and not page.error:
            raise Refusal(409, "nothing was saved; read the other change below, and confirm that you saw it")
    except Refusal as refusal:
        page.fail(refusal)
    return await _editor_page(page, answers)


async def _answer(
    page: PageRequest, button: str, live: PolicyRevision, draft: Files, answers: _Answers
) -> None:
    """Run the tests, or answer a question, if that is what the button asks for."""
    context = page.context
    question = policies.AccessQuestion(**{name: page.field(name) for name in _QUESTION})
    if button == "test":
        answers.tests = await policy_tests.run_tests(context, draft or None)
    elif button == "who":
        answers.who_can = await policy_questions.who_can(
            context, question.verb, question.resource, question.namespace, draft or None
        )
    elif button == "ask":
        _, answers.live_verdict = await policies.check_access(context, question)
        if draft:
            _, answers.draft_verdict = await policies.check_access(context, question, {**live.files, **draft})


async def _review(page: PageRequest, live: PolicyRevision, draft: Files, answers: _Answers) -> None:
    """Check the draft as saving it would, and show what it changes."""
    if page.can("update", POLICY):
        update = policies.PolicyUpdate(draft or live.files, live.digests)
        try:
            answers.warnings = (await policies.update_policy(page.context, update, dry_run=True)).warnings
            answers.reviewed = policy_form.change_digest(draft, live) if draft else ""
        except Refusal as refusal:
            # A draft that fails its tests is well-formed, and its effect helps to find the mistake.
            if refusal.reason != "TestsFailed":
                raise
            page.fail(refusal)
    preview = await _preview(page, live, draft)
    # An invalid file is marked in its editor. No other failure of the report may block a repair.
    if preview.effect_refusal and preview.effect_refusal.causes:
        raise preview.effect_refusal
    answers.preview = preview


async def _preview(page: PageRequest, live: PolicyRevision, files: Files) -> _Preview:
    preview = _Preview({})
    for name, text in files.items():
        if lines := await asyncio.to_thread(editor.difference, live.files[name], text):
            preview.differences[name] = lines
    if preview.differences:
        try:
            preview.effect = await policy_questions.get_effect(page.context, files)
        except Refusal as refusal:
            preview.effect_refusal = refusal
    return preview


async def _find_conflict(page: PageRequest, file: policy_form.EditedFile, live: PolicyRevision) -> _Conflict:
    try:
        base = await policies.get_policy(page.context, file.base_revision)
    except Refusal as refusal:
        if refusal.code != 404:
            raise
        return _Conflict(file.name, None, int(file.base_revision))
    difference = await asyncio.to_thread(editor.difference, base.files[file.name], live.files[file.name])
    return _Conflict(file.name, difference, base.revision)


@table.page("/admin/policy/{name}", signed_in())
async def _revision_page(page: PageRequest) -> web.StreamResponse:
    live = await policies.get_policy(page.context)
    old = await policies.get_policy(page.context, page.parts["name"])
    preview = await _preview(page, live, await policies.preview_rollback(page.context, old.revision))
    warnings: list[Cause] = []
    obstacle = None
    if preview.differences and page.can("update", POLICY):
        try:
            warnings = (await policies.roll_back(page.context, old.revision, 0, dry_run=True)).warnings
        except Refusal as refusal:
            obstacle = refusal
    return page.render(
        "revision",
        live=live,
        old=old,
        preview=preview,
        warnings=warnings,
        obstacle=obstacle,
        wording=access_descriptions,
    )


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
        raise Refusal(404, f"the policy's files are {', '.join(revisions.FILES)}")
    return file
