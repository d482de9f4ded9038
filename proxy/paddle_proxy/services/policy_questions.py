"""An admin's questions about everyone at once: who may do something, and what a draft would change."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from paddle_core import revisions
from paddle_core.problems import quote
from paddle_proxy.accounts import guests
from paddle_proxy.base import identities
from paddle_proxy.base.calls import (
    CLUSTER_RESOURCES,
    DEBUGGING,
    NAMESPACES,
    OWN_RESOURCES,
    POLICY,
    VERBS,
    Needs,
    Resource,
)
from paddle_proxy.base.identities import ExternalUser, Subject
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import access_reports, policy_files, rules
from paddle_proxy.policy.access_reports import Access, AccessChange, Action, Entries, Population, Principal
from paddle_proxy.policy.policy_files import CompiledPolicy
from paddle_proxy.policy.rbac_ceiling import Ceiling
from paddle_proxy.services import authorization, guarantee_warnings, limits_effect, mount_warnings
from paddle_proxy.services.context import Context
from paddle_proxy.services.limits_effect import JobExcess, QuotaExcess
from paddle_proxy.services.operations import operation, rule

_MAX_WARNINGS = 100


@dataclass(frozen=True)
class WhoCan:
    items: list[Access]
    warnings: list[str]


@dataclass(frozen=True)
class Effect:
    """What would change if a draft were put in force."""

    access: list[AccessChange]
    jobs: list[JobExcess]
    quotas: list[QuotaExcess]
    # New lines that will not do what their author expects, and whatever could not be checked.
    warnings: list[str]


@operation(rule("get", POLICY))
async def who_can(
    context: Context, verb: str, resource: str, in_namespace: str = "", draft: Mapping[str, str] | None = None
) -> WhoCan:
    """List those who may do something in a namespace, or in any, by the policy in force or by a draft."""
    state = context.state
    resource = rules.expand_short_name(resource)
    if fault := rules.verb_fault(verb) or rules.resource_fault(resource):
        raise Refusal(422, fault)
    if resource == "*":
        raise Refusal(422, "name one resource")
    call = authorization.call_for(verb, asked := Resource.read(resource), in_namespace)
    if asked not in CLUSTER_RESOURCES and in_namespace and not state.accounts.is_tenant(in_namespace):
        raise Refusal(404, f"no user or team has the namespace {quote(in_namespace)}")
    await state.policy.refresh()
    entries = (await _compile(state.policy.current, draft or {})).policy.entries
    if call.needs is Needs.SIGN_IN:
        return WhoCan([], ["anyone who signs in may do this, whatever the policy says"])
    if reason := _why_unusable(state.ceiling.current, asked, call.verb):
        return WhoCan([], [f"no policy can allow this: {reason}"])
    population = _list_population(context)
    with state.reports.admit():
        found = await state.reports.run(
            access_reports.who_can, entries, population, (resource, call.verb), call.namespace
        )
    return WhoCan(found, [])


@operation(rule("get", POLICY))
async def get_effect(context: Context, draft: Mapping[str, str]) -> Effect:
    """Compare a draft with the policy in force. Only jobs and quotas that the caller may list are checked."""
    state = context.state
    await state.policy.refresh()
    before = state.policy.current
    after = await _compile(before, draft)
    population, ceiling = _list_population(context), state.ceiling.current
    with state.reports.admit():
        access = await state.reports.run(
            _compare_access, before.policy.entries, after.policy.entries, population, ceiling
        )
        warnings = await state.reports.run(
            _find_new_warnings, before, after, ceiling, frozenset(state.accounts.all)
        )
        excess = await limits_effect.find_excess(context, before.limits, after.limits)
    if after.limits != before.limits:
        warnings += await guarantee_warnings.find_warnings(context, after.limits)
        warnings += mount_warnings.describe_changes(before.limits, after.limits)
        warnings += mount_warnings.find_unknown_homes(after.limits, state.accounts.is_tenant)
    return Effect(access, excess.jobs, excess.quotas, warnings + excess.warnings)


@operation(rule("get", POLICY))
async def complete_draft(context: Context, draft: Mapping[str, str]) -> Mapping[str, str]:
    """Add the files in force that a draft leaves out."""
    await context.state.policy.refresh()
    return _complete(context.state.policy.current, draft)


def _complete(live: CompiledPolicy, draft: Mapping[str, str]) -> Mapping[str, str]:
    policy_files.check_draft(draft)
    return {**live.files, **draft}


async def _compile(live: CompiledPolicy, draft: Mapping[str, str]) -> CompiledPolicy:
    if (files := _complete(live, draft)) == live.files:
        return live
    await policy_files.compile_ahead(files)
    return policy_files.compile_files(files)


def _list_population(context: Context) -> Population:
    state = context.state
    people: dict[Principal, Subject] = {
        Principal(guest.who, "external"): state.accounts.without_held_name(
            ExternalUser(guest.who, guest.groups)
        )
        for key, guest in state.guests.of_kind("outsider").items()
        if not state.accounts.of_person(key.removeprefix(guests.PREFIX))
    }
    accounts = state.accounts.all
    for name, account in accounts.items():
        if account.kind == "user" and account.state != "removing":
            is_shut_out = authorization.why_shut_out(context, account)
            people[Principal(name, "user", "disabled" if is_shut_out else "")] = identities.subject_of(
                account
            )
    return Population(people, frozenset(filter(state.accounts.is_tenant, accounts)), frozenset(accounts))


def _why_unusable(ceiling: Ceiling, resource: Resource, verb: str) -> str:
    if resource in OWN_RESOURCES:
        return ""
    if reason := authorization.why_never_allowed(resource, verb):
        return reason
    # Namespaces are created outside any tenant's namespace, where a tenant has no rights.
    is_allowed = ceiling.allows(resource, verb) and (resource, verb) != (NAMESPACES, "create")
    return "" if is_allowed else f"the cluster's RBAC ceiling for tenants does not allow {verb} on {resource}"


def list_actions(entries: Entries, ceiling: Ceiling) -> list[Action]:
    """List all that a policy could allow, on the resources that the lines or the cluster's RBAC name."""
    named = {*rules.USUAL_RESOURCES, *(line.resource for line in entries if isinstance(line, rules.Rule))}
    for granted in ceiling.rules:
        for group, name in itertools.product(granted.get("apiGroups", ()), granted.get("resources", ())):
            named.add(str(Resource(group, *name.split("/", 1))))
    return [
        (str(resource), verb)
        for resource in (Resource.read(name) for name in named if "*" not in name)
        for verb in (("create",) if resource in DEBUGGING else VERBS)
        if not _why_unusable(ceiling, resource, verb)
    ]


def _compare_access(
    before: Entries, after: Entries, population: Population, ceiling: Ceiling
) -> list[AccessChange]:
    return access_reports.compare(before, after, population, list_actions([*before, *after], ceiling))


def _find_new_warnings(
    before: CompiledPolicy, after: CompiledPolicy, ceiling: Ceiling, accounts: frozenset[str]
) -> list[str]:
    """Warn of new lines as `apply` would. This explains a line that gives nobody anything."""
    old = {entry.fields for entry in before.policy.entries}
    added = {entry.line for entry in after.policy.entries if entry.fields not in old}
    problems = policy_files.find_warnings(after.policy, ceiling, accounts) if added else ()
    new = (problem.describe(revisions.POLICY) for problem in problems if problem.line in added)
    return list(itertools.islice(new, _MAX_WARNINGS))
