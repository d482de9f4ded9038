"""Reading, changing and questioning the policy, for admins."""

import asyncio
import dataclasses
import itertools
import time
from collections.abc import Callable, Mapping, Sequence

from aiohttp import web

from paddle_core import names, revisions
from paddle_core.accounts import Account
from paddle_core.kube.api import Object
from paddle_core.problems import quote
from paddle_core.revisions import Change, Revision
from paddle_proxy.api.account_routes import check_note
from paddle_proxy.base import refusals, subjects
from paddle_proxy.base.calls import CLUSTER, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.subjects import ExternalUser, Subject
from paddle_proxy.kube import access_reviews
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.policy import policy_files, policy_store, rules
from paddle_proxy.services import authorization, lockouts
from paddle_proxy.services.authorization import Verdict

# Both files at their largest, with room for JSON's escapes.
_MAX_BODY = 3 * 2**20
_MAX_WARNINGS = 100


async def get(context: RequestContext) -> web.StreamResponse:
    store = context.state.policy
    await store.refresh()
    revision = _revision(context, context.call.query.get("revision", ""))
    digests = {name: revisions.digest(text) for name, text in revision.files.items()}
    return reply(_describe(revision) | {"files": revision.files, "digests": digests, "fault": store.fault})


async def history(context: RequestContext) -> web.StreamResponse:
    await context.state.policy.refresh()
    return reply({"items": [_describe(revision) for revision in context.state.policy.history]})


async def put(context: RequestContext) -> web.StreamResponse:
    """`bases` holds, for each file, the digest of the text that its author started from."""
    given = await context.fields(_MAX_BODY, files=dict, bases={}, force=False, note="", minor=False)
    check_note(given["note"])
    sent = given["files"]
    if not sent or not all(name in revisions.FILES and isinstance(text, str) for name, text in sent.items()):
        raise Refusal(400, f"files must hold the text of {' or '.join(revisions.FILES)}")
    store = context.state.policy
    await policy_files.compile_ahead({**store.current.files, **sent})

    def edit() -> dict[str, str]:
        files = {**store.current.files, **sent}
        # A broken file is the first thing that its author wants to hear of.
        policy_files.compile_files(files)
        for name in sent:
            if not given["force"] and sent[name] != store.current.files[name]:
                _check_base(context, name, given["bases"].get(name))
        return files

    return await _write(context, edit, given["note"], minor=given["minor"])


async def rollback(context: RequestContext) -> web.StreamResponse:
    given = await context.fields(revision=0, base=0)
    number, store = given["revision"], context.state.policy
    await store.refresh()
    if not number and len(store.history) < 2:
        raise Refusal(409, "there is no earlier revision")
    target = _revision(context, str(number)) if number else store.history[-2]
    newest = given["base"] or store.history[-1].number
    await policy_files.compile_ahead(target.files)

    def edit() -> Mapping[str, str]:
        if store.history[-1].number != newest:
            raise Refusal(409, "the policy changed just now; look at `policy history` and try again")
        return rolled_back(store.history, target.number)

    return await _write(context, edit, f"roll back to revision {target.number}")


def rolled_back(history: Sequence[Revision], number: int) -> Mapping[str, str]:
    """The files that rolling back to this revision puts in force."""
    if (files := next((one.files for one in history if one.number == number), None)) is None:
        raise Refusal(404, f"revision {number} is no longer kept")
    # The lines of a removed account stay gone: someone else may have its name by now.
    for later in history:
        if later.number > number and later.change.removed:
            files = policy_files.without_account(files, later.change.removed)
    return files


async def check(context: RequestContext) -> web.StreamResponse:
    query, state = context.call.query, context.state
    user, verb, namespace = query.get("user", ""), query.get("verb", ""), query.get("namespace", "")
    whole, slash, subresource = query.get("resource", "").partition("/")
    resource = rules.MISNOMERS.get(whole, whole) + slash + subresource
    if fault := rules.verb_fault(verb) or rules.resource_fault(resource):
        raise Refusal(422, fault)
    if resource == "*" or (namespace not in ("", CLUSTER) and not names.is_dns_label(namespace)):
        raise Refusal(422, "name one resource and one namespace")
    subject = subject_of(user, query.get("groups", ""))
    account = await state.accounts.get(subject) if isinstance(subject, str) else None
    call = access_reviews.question(
        verb, Resource.read(resource), namespace or authorization.home(state, subject)
    )
    if not (account or namespace or call.namespace):
        raise Refusal(422, f"{quote(user)} has no one namespace of their own; name one with --namespace")
    verdict = for_admins(authorization.can_i(state, subject, call), account)
    asked = {"user": user, "verb": verb, "resource": resource, "namespace": call.namespace}
    return reply(asked | dataclasses.asdict(verdict))


def for_admins(verdict: Verdict, account: Account | None) -> Verdict:
    if account and (account.state != "active" or account.kind != "user"):
        return Verdict(False, verdict.rule, "the account is disabled or is a team, and cannot sign in")
    # The other reasons are advice for the user who was refused, and add nothing to the rule.
    beyond_rule = verdict.rule == "built in" or verdict.reason in (
        authorization.CEILING,
        authorization.NO_TENANT,
    )
    return verdict if beyond_rule else Verdict(verdict.allowed, verdict.rule)


def subject_of(user: str, listed: str) -> Subject:
    """`listed` is the groups as the policy spells them, between commas. Their prefix may be left out."""
    source = user.partition(":")[0]
    if source not in subjects.SOURCES or source == user:
        if listed:
            raise Refusal(422, "only oidc: and cert: users bring groups; the policy lists an account's")
        return user
    prefix = f"group:{source}:"
    groups = tuple(prefix + group.removeprefix(prefix) for group in listed.split(",") if group)
    for name in (user, *groups):
        if fault := subjects.fault(name):
            raise Refusal(422, f"{quote(name)} {fault}")
    return ExternalUser(user, groups)


async def _write(
    context: RequestContext, edit: Callable[[], Mapping[str, str]], note: str, *, minor: bool = False
) -> web.Response:
    state, store = context.state, context.state.policy
    before: Mapping[str, str] = {}

    def guarded() -> Mapping[str, str]:
        nonlocal before
        before, files = store.current.files, edit()
        # The author is nearly always still an admin, which spares asking about every account.
        author = filter(None, [state.accounts.all.get(context.user)])
        accounts = itertools.chain(author, state.accounts.all.values())
        compiled = policy_files.compile_files(files)
        lockouts.require_an_admin(compiled.policy, accounts)
        for name in compiled.named - store.current.named:
            if (account := state.accounts.all.get(name)) and account.state == "removing":
                raise Refusal(
                    409, f'"{name}" is being removed, and the next holder of the name would get this'
                )
        return files

    if "dryRun" in context.call.query:
        await store.refresh()
        revision = dataclasses.replace(_revision(context, ""), files=guarded())
    else:
        async with state.administering:
            revision = await store.write(guarded, Change(context.user, int(time.time()), note, minor=minor))
    policy = policy_files.compile_files(revision.files).policy
    advice = policy_files.find_warnings(policy, state.ceiling.current, state.accounts.all)
    warnings = await asyncio.to_thread(lambda: list(itertools.islice(advice, _MAX_WARNINGS)))
    return reply(
        {
            "revision": revision.number,
            "before": before,
            "files": revision.files,
            "digests": {name: revisions.digest(text) for name, text in revision.files.items()},
            "warnings": [refusals.cause(one, revisions.POLICY) for one in warnings],
        }
    )


def _check_base(context: RequestContext, name: str, base: object) -> None:
    """Refuses to overwrite a change that the author of the new text may never have seen."""
    store = context.state.policy
    edits = [next(run) for _, run in itertools.groupby(store.history, lambda one: one.files[name])]
    last = edits[-1]
    if base is None:
        # With no word of where the text came from, it may replace only the author's own or the first one.
        # A recovery or a removal changes a few lines, and shows nobody the rest.
        last = next((one for one in reversed(edits) if one.change.author != policy_store.BOOTSTRAP), last)
        if (
            last.change.author in (context.user, policy_store.SHIPPED, policy_store.BOOTSTRAP)
            and not last.change.removed
        ):
            return
        why = "and your file does not say that it started from that"
    elif base == revisions.digest(store.current.files[name]):
        return
    else:
        why = "after your copy was taken"
    note = f" ({last.change.note})" if last.change.note else ""
    raise Refusal(
        409,
        f"{name} was changed by {last.change.author} in revision {last.number}{note}, {why};"
        " see `policy diff`, then start again from `policy get`, or overwrite it with --force",
    )


def _revision(context: RequestContext, number: str) -> Revision:
    store = context.state.policy
    for revision in reversed(store.history):
        if number == str(revision.number) or (not number and revision.files == store.current.files):
            return revision
    raise Refusal(404, f"revision {quote(number)} is not kept; `policy history` lists the ones that are")


def _describe(revision: Revision) -> Object:
    change = revision.change
    return {"revision": revision.number, "author": change.author, "time": change.time, "note": change.note}
