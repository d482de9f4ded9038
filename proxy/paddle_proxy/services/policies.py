"""An admin's operations on the policy: reading it, changing it, rolling it back and asking it questions."""

import asyncio
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from paddle_core import names, revisions
from paddle_core.accounts import Account
from paddle_core.limits import Limits
from paddle_core.problems import Problem, quote
from paddle_core.revisions import Change, Revision
from paddle_proxy.base import identities, refusals
from paddle_proxy.base.calls import CLUSTER, POLICY, Resource
from paddle_proxy.base.identities import ExternalUser, Subject
from paddle_proxy.base.refusals import Cause, Refusal
from paddle_proxy.base.stores import ConflictError, retry_on_conflict
from paddle_proxy.policy import case_gate, policy_files, rules
from paddle_proxy.services import (
    authorization,
    case_warnings,
    guarantee_warnings,
    mount_warnings,
    tenants,
    users,
)
from paddle_proxy.services.authorization import DecidedBy, Verdict
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule
from paddle_proxy.services.policy_updates import PolicyUpdate as PolicyUpdate
from paddle_proxy.services.policy_updates import UpdateGuard

MAX_TOTAL_BYTES = policy_files.MAX_TOTAL_BYTES
USUAL_RESOURCES = rules.USUAL_RESOURCES
# An editor must number lines as the policy's parser does.
split_lines = rules.split_lines
_MAX_WARNINGS = 100

Files = Mapping[str, str]


@dataclass(frozen=True)
class RevisionInfo:
    revision: int
    author: str
    time: int
    note: str


@dataclass(frozen=True)
class PolicyRevision(RevisionInfo):
    files: Files
    digests: Files
    # Why the stored policy is not in force, after an invalid edit in the cluster.
    fault: str


@dataclass(frozen=True)
class UpdateResult:
    revision: int
    before: Files
    files: Files
    digests: Files
    warnings: list[Cause]


@dataclass(frozen=True)
class AccessQuestion:
    user: str
    verb: str
    resource: str
    namespace: str = ""
    # An external user's groups as the policy spells them, between commas. Their prefix may be left out.
    groups: str = ""


@operation(rule("get", POLICY))
async def get_policy(context: Context, revision: str = "") -> PolicyRevision:
    """Return the revision with this number, or the one in force."""
    store = context.state.policy
    await store.refresh()
    found = _find_revision(context, revision)
    change = found.change
    return PolicyRevision(
        found.number, change.author, change.time, change.note, found.files, _digests(found.files), store.fault
    )


@operation(rule("get", POLICY))
async def get_limits(context: Context) -> Limits:
    return context.state.policy.current.limits


@operation(rule("get", POLICY))
async def list_revisions(context: Context) -> list[RevisionInfo]:
    await context.state.policy.refresh()
    history = context.state.policy.history
    return [
        RevisionInfo(each.number, each.change.author, each.change.time, each.change.note) for each in history
    ]


@operation(rule("update", POLICY))
async def update_policy(context: Context, update: PolicyUpdate, dry_run: bool = False) -> UpdateResult:
    context.audit.dry_run = dry_run
    users.check_note(update.note)
    sent, store = update.files, context.state.policy
    policy_files.check_draft(sent, may_be_empty=False)
    await store.refresh()
    guard = UpdateGuard(store, update, context.user)
    await policy_files.compile_ahead(files := guard.merge())
    # An invalid file is reported before a conflict, because its author must fix that in any case.
    policy_files.compile_files(files)
    # This runs before the lock is taken, so that disabling a user does not wait for it.
    await guard.require_no_conflict()
    return await _write(context, guard.merge, update.note, minor=update.minor, dry_run=dry_run, guard=guard)


@operation(rule("get", POLICY))
async def preview_rollback(context: Context, number: int) -> Files:
    return await asyncio.to_thread(_files_after_rollback, context.state.policy.history, number)


@operation(rule("update", POLICY))
async def roll_back(context: Context, number: int, base: int, dry_run: bool = False) -> UpdateResult:
    """Go back to a revision, or with 0 to the previous one. `base` is the newest that the admin saw, or 0."""
    context.audit.dry_run = dry_run
    store = context.state.policy
    await store.refresh()
    if not number and len(store.history) < 2:
        raise Refusal(409, "there is no earlier revision")
    target = _find_revision(context, str(number)) if number else store.history[-2]
    newest = base or store.history[-1].number
    await policy_files.compile_ahead(target.files)

    def edit() -> Files:
        if store.history[-1].number != newest:
            raise Refusal(409, "the policy changed just now; look at `policy history` and try again")
        return _files_after_rollback(store.history, target.number)

    note = f"roll back to revision {target.number}"
    try:
        result = await _write(context, edit, note, dry_run=dry_run, is_rollback=True)
    except Refusal as refusal:
        if refusal.reason != case_gate.TESTS_FAILED:
            raise
        # The remedy names the revision, because an edit of the tests changes which one is the previous.
        remedy = f". To go back anyway, delete what fails from {revisions.TESTS}, then {note}"
        raise Refusal(
            refusal.code,
            refusal.message + remedy,
            reason=refusal.reason,
            details=refusal.details,
            summary=refusal.summary + remedy,
        ) from None
    warnings = await asyncio.to_thread(case_warnings.about_rollback, target, result.before)
    causes = [refusals.cause(problem, revisions.TESTS) for problem in warnings]
    return dataclasses.replace(result, warnings=[*causes, *result.warnings])


@operation(rule("get", POLICY))
async def check_access(
    context: Context, question: AccessQuestion, draft: Files | None = None
) -> tuple[AccessQuestion, Verdict]:
    """Ask the policy in force, or a draft. The returned question has its resource and namespace resolved."""
    state, namespace = context.state, question.namespace
    resource = rules.expand_short_name(question.resource)
    if fault := rules.verb_fault(question.verb) or rules.resource_fault(resource):
        raise Refusal(422, fault)
    if resource == "*" or (namespace not in ("", CLUSTER) and not names.is_dns_label(namespace)):
        raise Refusal(422, "name one resource and one namespace")
    subject, account = await _find_subject(context, question.user, question.groups)
    call = authorization.call_for(
        question.verb, Resource.read(resource), namespace or authorization.default_namespace(state, subject)
    )
    if not (account or namespace or call.namespace):
        message = f"{quote(question.user)} has no single namespace of their own; name one with --namespace"
        raise Refusal(422, message)
    if draft:
        await policy_files.compile_ahead(draft)
    verdict = authorization.can_i(
        state, subject, call, policy_files.compile_files(draft).policy if draft else None
    )
    resolved = dataclasses.replace(question, resource=resource, namespace=call.namespace)
    return resolved, _explain_to_admin(context, verdict, account)


async def amend(context: Context, file: str, edit: Callable[[str], str], note: str) -> list[str]:
    """Change a few lines of one file, as a revision like any other. Return the warnings about new lines."""
    store = context.state.policy

    async def attempt() -> list[str]:
        await store.refresh()
        before = store.current.files[file]
        after = await asyncio.to_thread(edit, before)
        await policy_files.compile_ahead({**store.current.files, file: after})

        def replace_file() -> Files:
            if store.current.files[file] != before:
                raise _OvertakenError
            return {**store.current.files, file: after}

        try:
            result = await _write(context, replace_file, note, minor=True)
        except _OvertakenError:
            raise ConflictError from None
        added = range(len(before.splitlines()) + 1, after.count("\n") + 1)
        return [
            warning["message"]
            for warning in result.warnings
            if warning.get("file") == file and (file == revisions.LIMITS or warning.get("line") in added)
        ] + case_warnings.summarize_failures(store.cases.failures(result.files))

    try:
        return await retry_on_conflict(attempt, Refusal(409, "the policy keeps changing; try again"))
    except Refusal as refusal:
        if not refusal.causes or refusal.reason == case_gate.TESTS_FAILED:
            raise
        # Line numbers would tell the caller nothing, because they have not seen the file.
        summary = "nothing was saved"
        causes = [
            Cause(reason=c["reason"], message=c["message"], field=c.get("field", "")) for c in refusal.causes
        ]
        message = f"{summary}: {causes[0]['message']}"
        raise Refusal(refusal.code, message, details={"causes": causes}, summary=summary) from None


class _OvertakenError(Exception):
    """The file changed while an amendment to it was being prepared."""


async def _write(
    context: Context,
    edit: Callable[[], Files],
    note: str,
    *,
    minor: bool = False,
    dry_run: bool = False,
    is_rollback: bool = False,
    guard: UpdateGuard | None = None,
) -> UpdateResult:
    """Check a change and store it. Every change passes here, but for removing an account and a recovery."""
    state, store = context.state, context.state.policy
    before: Files = {}

    def checked_edit() -> Files:
        nonlocal before
        before, files = store.current.files, edit()
        compiled = policy_files.compile_files(files)
        # The author is nearly always still an admin, so asking about them first spares asking about everyone.
        author = filter(None, [state.accounts.all.get(context.user)])
        tenants.require_an_admin(compiled.policy, itertools.chain(author, state.accounts.all.values()))
        for name in compiled.named - store.current.named:
            if (account := state.accounts.all.get(name)) and account.state == "removing":
                raise Refusal(
                    409, f'"{name}" is being removed, and the next holder of the name would get this'
                )
        return files

    async def check(files: Files) -> None:
        if guard:
            await guard.require_no_conflict()
        await store.cases.run_ahead(files, before)
        store.cases.require(files, before, is_rollback=is_rollback)

    if dry_run:
        await store.refresh()
        revision = dataclasses.replace(_find_revision(context, ""), files=checked_edit())
        await check(revision.files)
    else:
        # The cases run before the lock is taken, so that disabling a user does not wait for them.
        with contextlib.suppress(Refusal, _OvertakenError):
            await store.cases.run_ahead(edit(), store.current.files)
        async with state.admin_lock:
            revision = await store.write(
                checked_edit,
                Change(context.user, int(time.time()), note, minor=minor),
                check,
                guard.annotate if guard else None,
            )
    compiled = policy_files.compile_files(revision.files)
    problems = policy_files.find_warnings(compiled.policy, state.ceiling.current, state.accounts.all)
    first = await asyncio.to_thread(lambda: list(itertools.islice(problems, _MAX_WARNINGS)))
    warnings = [refusals.cause(problem, revisions.POLICY) for problem in first]
    about_limits = await guarantee_warnings.find_warnings(context, compiled.limits)
    about_limits += mount_warnings.find_unknown_homes(compiled.limits, state.accounts.is_tenant)
    warnings += (refusals.cause(Problem((), text), revisions.LIMITS) for text in about_limits)
    about_tests = itertools.chain(
        case_warnings.about_failures(store.cases.failures(revision.files)),
        case_warnings.about_cases(state, compiled),
    )
    warnings += (
        refusals.cause(each, revisions.TESTS) for each in itertools.islice(about_tests, _MAX_WARNINGS)
    )
    return UpdateResult(revision.number, before, revision.files, _digests(revision.files), warnings)


def _find_revision(context: Context, number: str) -> Revision:
    store = context.state.policy
    for revision in reversed(store.history):
        if number == str(revision.number) or (not number and revision.files == store.current.files):
            return revision
    raise Refusal(404, f"revision {quote(number)} is not kept; `policy history` lists the ones that are")


def _files_after_rollback(history: Sequence[Revision], number: int) -> Files:
    if (files := next((revision.files for revision in history if revision.number == number), None)) is None:
        raise Refusal(404, f"revision {number} is no longer kept")
    # The lines of a removed account stay gone, because someone else may have its name by now.
    for later in history:
        if later.number > number and later.change.removed:
            files = policy_files.without_account(files, later.change.removed)
    # Otherwise going back to before the first tests were written would get any change past them.
    return {**files, revisions.TESTS: files[revisions.TESTS] or history[-1].files[revisions.TESTS]}


def _digests(files: Files) -> Files:
    return {name: revisions.digest(text) for name, text in files.items()}


async def _find_subject(context: Context, user: str, groups: str) -> tuple[Subject, Account | None]:
    """An SSO account answers to its `oidc:` name too, and has its latest groups unless others are given."""
    store = context.state.accounts
    account = store.holder_of(user) if identities.is_external(user) else await store.get(user)
    if account is None:
        return _read_subject(user, groups), None
    own = identities.subject_of(account)
    if isinstance(own, str):
        return _read_subject(user, groups), account
    if user not in (own.account, own.name):
        return store.without_held_name(_read_external_user(user, groups)), None
    return dataclasses.replace(
        own, groups=_read_external_user(own.name, groups).groups or own.groups
    ), account


def _read_subject(user: str, groups: str) -> Subject:
    source = user.partition(":")[0]
    if source not in identities.SOURCES or source == user:
        if groups:
            raise Refusal(422, "only oidc: and cert: users bring groups; the policy lists an account's")
        return user
    return _read_external_user(user, groups)


def _read_external_user(user: str, groups: str) -> ExternalUser:
    prefix = f"group:{user.partition(':')[0]}:"
    spelled = tuple(prefix + group.removeprefix(prefix) for group in groups.split(",") if group)
    for name in (user, *spelled):
        if fault := identities.external_name_fault(name):
            raise Refusal(422, f"{quote(name)} {fault}")
    return ExternalUser(user, spelled)


def _explain_to_admin(context: Context, verdict: Verdict, account: Account | None) -> Verdict:
    if account and (account.state != "active" or account.kind != "user"):
        reason = "the account is disabled or is a team, and cannot sign in"
        return dataclasses.replace(verdict, allowed=False, reason=reason)
    if account and (reason := authorization.why_shut_out(context, account)):
        return dataclasses.replace(verdict, allowed=False, reason=reason)
    if verdict.decided_by in (DecidedBy.PROXY, DecidedBy.CLUSTER_RBAC):
        return verdict
    # The other reasons are advice for the user who was refused, and add nothing to the rule.
    return dataclasses.replace(verdict, reason="")
