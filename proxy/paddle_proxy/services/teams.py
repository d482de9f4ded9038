"""Teams, their members, and the quota of any namespace. A membership or a quota is a change to the policy."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paddle_core import compute_resources, quantities, revisions
from paddle_core.accounts import Account
from paddle_core.problems import quote, suggest
from paddle_proxy.base.calls import POLICY, USERS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import amendments
from paddle_proxy.services import case_warnings, policies, share_fields, tenants
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule
from paddle_proxy.services.share_fields import SHARE

# Each key of a quota in limits.yaml that holds one amount, and what people call it.
QUOTA_KEYS = {
    "cpu": "CPUs",
    "memory": "Memory",
    "gpus": "GPUs",
    "storage": "Storage",
    "pods": "Workers",
    "jobs": "Jobs",
    "secrets": "Secrets",
}
# The key that holds the caps on other resources, by name.
RESOURCES = "resources"
# A member has one of these at a time. An admin's own roles add to it.
_SHIPPED_ROLES = ("role:member", "role:viewer", "role:admin")
# Any other character could end the field or the line, and so write a rule of its own.
_POLICY_FIELD = re.compile(r"[-\w.:@/+|=%~]{1,320}", re.ASCII)
_MAX_AMOUNT_LENGTH = 64

_AMENDS_POLICY = rule("update", POLICY, ("get", POLICY), ("list", USERS))

Amount = str | int | float
QuotaChanges = Mapping[str, Amount | Mapping[str, Any] | None]


@dataclass(frozen=True)
class Member:
    name: str
    role: str


@dataclass(frozen=True)
class Team(tenants.Tenant):
    members: list[Member]


@dataclass(frozen=True)
class TeamDetails:
    team: Team
    # The id of each member that is an account, by name.
    account_ids: dict[str, str]


@dataclass(frozen=True)
class RemovedMember:
    name: str
    roles: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Quota:
    name: str
    # The values that replace the default in this namespace, as limits.yaml spells them. The key
    # `share` holds the namespace's share, which is beside its quota in that file.
    own: dict[str, Any]
    default: dict[str, Any]


@operation(rule("list", USERS))
async def list_teams(context: Context) -> list[Team]:
    return [_describe(context, account) for account in tenants.accounts_of_kind(context, "team")]


@operation(rule("list", USERS))
async def get_team(context: Context, name: str) -> TeamDetails:
    # Another replica may have changed the members a moment ago.
    await context.state.policy.refresh()
    team, accounts = (
        _describe(context, tenants.find_listed(context, name, "team")),
        context.state.accounts.all,
    )
    ids = {member.name: accounts[member.name].id for member in team.members if member.name in accounts}
    return TeamDetails(team, ids)


@operation(rule("create", USERS))
async def create_team(context: Context, name: str) -> list[str]:
    """Create the team, and return warnings."""
    await context.state.accounts.create(name, "team")
    return tenants.inheritance_warnings(context, name)


@operation(rule("delete", USERS))
async def remove_team(context: Context, name: str, account_id: str = "") -> tuple[Team, list[str]]:
    """Return the team that is being removed, and warnings."""
    account = await tenants.remove_account(context, name, "team", account_id)
    return _describe(context, account), await case_warnings.about_removed(context, account)


@operation(rule("get", POLICY))
async def list_roles(context: Context) -> list[str]:
    """List the roles that a member can be given, with the shipped ones first."""
    return _defined_roles(context)


@operation(_AMENDS_POLICY)
async def add_member(context: Context, name: str, member: str, role: str, account_id: str = "") -> list[str]:
    """Give a user, an external user or a group a role in the team. Return warnings."""
    await _check_membership(context, name, member, role, account_id)
    # A misspelt role would add nothing, and would leave the member with the role that it was to replace.
    await context.state.policy.refresh()
    if role not in (roles := _defined_roles(context)):
        raise Refusal(422, f"{quote(role)} is not a role of the policy{suggest(role, roles)}")
    if ":" not in member:
        tenants.require_kind(await context.state.accounts.get(member), "user")
    holder = context.state.accounts.holder_of(member)
    if holder and holder.sso and holder.sso.name != member:
        raise Refusal(
            409, f'{member} is a former name of "{holder.name}" and grants nothing; name an account or group'
        )

    def edit(text: str) -> str:
        for other in _SHIPPED_ROLES if role in _SHIPPED_ROLES else ():
            text = text if other == role else amendments.without_link(text, member, other, name)
        return amendments.with_link(text, member, role, name)

    return await policies.amend(context, revisions.POLICY, edit, f"add {member[:100]} to {name}")


@operation(_AMENDS_POLICY)
async def remove_member(
    context: Context, name: str, member: str, role: str = "", account_id: str = "", member_id: str = ""
) -> RemovedMember:
    """Take one role from a member, or with no `role` all of their roles in the team."""
    await _check_membership(context, name, member, role or _SHIPPED_ROLES[0], account_id)
    if account := context.state.accounts.all.get(member):
        tenants.require_same(account, member_id)
    await context.state.policy.refresh()
    bindings = context.state.policy.current.policy.links_in(name)
    roles = [role] if role else sorted({binding.role for binding in bindings if binding.subject == member})
    if not roles:
        raise Refusal(404, f"{quote(member)} is not a member of {name}")

    def edit(text: str) -> str:
        for removed in roles:
            if not amendments.has_link(text, member, removed, name):
                title = removed.removeprefix("role:")
                raise Refusal(409, f"{member} is not {title} in {name}, so nothing was changed")
            text = amendments.without_link(text, member, removed, name)
        return text

    warnings = await policies.amend(context, revisions.POLICY, edit, f"take {member[:100]} out of {name}")
    return RemovedMember(member, roles, warnings)


@operation(rule("get", POLICY))
async def get_quota(context: Context, name: str) -> Quota:
    await context.state.accounts.get(name)
    await context.state.policy.refresh()
    return await _read_quota(context, name)


@operation(_AMENDS_POLICY)
async def set_quota(
    context: Context,
    name: str,
    changes: QuotaChanges,
    account_id: str = "",
    shown: Mapping[str, str] | None = None,
) -> tuple[Quota, list[str]]:
    """Change only the given keys, so that another admin's change to a different key stays.

    None returns a key to the default. `shown` holds the values that the admin saw, which must be current.
    `resources` is changed name by name, and `shown` has its entries under their names.
    `share` is changed field by field, and `shown` has those under the names that `share_fields` gives.
    """
    await tenants.require_changeable(context, name, account_id)
    for key in changes:
        if key not in (keys := (*QUOTA_KEYS, RESOURCES, SHARE)):
            raise Refusal(422, f"a quota has no key {quote(key)}; the keys are {', '.join(keys)}")
    amounts = {
        key: value for key, value in changes.items() if not isinstance(value, Mapping) and key != SHARE
    }
    share = share_fields.flatten(changes.get(SHARE, {}))
    resources = value if isinstance(value := changes.get(RESOURCES), Mapping) else {}
    values = (*amounts.values(), *resources.values(), *share.values())
    if any(len(str(amount)) > _MAX_AMOUNT_LENGTH for amount in values):
        raise Refusal(422, f"an amount has at most {_MAX_AMOUNT_LENGTH} characters")

    def edit(text: str) -> str:
        written = amendments.own_limits(text, name)
        if share:
            own = share_fields.flatten(written[SHARE])
            own = _change_amounts(share_fields.without_cleared_groups(own, share), share, shown or {})
            text = amendments.with_quota(text, name, share_fields.nest(own), SHARE)
        quota = _change_amounts(written["quota"], amounts, shown or {})
        if resources:
            quota[RESOURCES] = _change_amounts(quota.get(RESOURCES, {}), resources, shown or {})
            if not quota[RESOURCES]:
                del quota[RESOURCES]
        return amendments.with_quota(text, name, quota) if amounts or resources else text

    warnings = await policies.amend(context, revisions.LIMITS, edit, f"set the quota of {name}")
    # A cap under a misspelt name would leave the real resource without one.
    listed = dict(context.state.policy.current.limits.of(name).job.pod.others)
    prefix = share_fields.RESOURCE_PREFIX
    guaranteed = {key.removeprefix(prefix): value for key, value in share.items() if key.startswith(prefix)}
    unlisted = [
        f"no job in {name} may ask for {resource}, since job.resources does not list it"
        + suggest(resource, listed)
        for resource, amount in {**guaranteed, **resources}.items()
        if amount is not None and resource not in listed
    ]
    return await _read_quota(context, name), warnings + unlisted


def _change_amounts(
    amounts: Mapping[str, Any], changes: Mapping[str, Amount | None], shown: Mapping[str, str]
) -> dict[str, Any]:
    changed = dict(amounts)
    for key, value in changes.items():
        stored = str(changed.get(key, ""))
        if stored not in (shown.get(key, stored), "" if value is None else str(value)):
            raise Refusal(
                409,
                f"nothing was saved: someone set {QUOTA_KEYS.get(key, key)} to {stored or 'the default'}"
                " after you opened this page; save again to replace that",
            )
        if value is None:
            changed.pop(key, None)
        else:
            changed[key] = int(value) if re.fullmatch(r"-?[0-9]{1,18}", str(value)) else value
    return changed


async def _read_quota(context: Context, name: str) -> Quota:
    current = context.state.policy.current
    text = current.files[revisions.LIMITS]
    written = await asyncio.to_thread(amendments.own_limits, text, name)
    own = written["quota"] | ({SHARE: written[SHARE]} if written[SHARE] else {})
    default = current.limits.default.quota
    amounts = default.amounts.write()
    resources = {
        key: compute_resources.format_amount(key, most) if compute_resources.is_in_bytes(key) else most
        for key, most in default.resources.items()
    }
    return Quota(
        name,
        own,
        {
            "cpu": amounts["cpu"],
            "memory": amounts["memory"],
            "gpus": default.amounts.gpus,
            "storage": quantities.format_bytes(quantities.parse(default.storage)),
            "pods": default.pods,
            "jobs": default.jobs,
            "secrets": default.secrets,
            **({RESOURCES: resources} if resources else {}),
            SHARE: share_fields.write(current.limits.default.share),
        },
    )


async def _check_membership(context: Context, name: str, member: str, role: str, account_id: str) -> None:
    context.audit.name = f"{name}/{member}"
    tenants.require_kind(await tenants.require_changeable(context, name, account_id), "team")
    if not (_POLICY_FIELD.fullmatch(member) and _POLICY_FIELD.fullmatch(role)):
        raise Refusal(422, "name one user, or a group such as group:oidc:vision, with no spaces or commas")


def _describe(context: Context, account: Account) -> Team:
    bindings = context.state.policy.current.policy.links_in(account.name)
    members = [Member(binding.subject, binding.role) for binding in bindings]
    state = tenants.namespace_state(context, account.name)
    return Team(account.name, account.id, account.state, state, account.created, members)


def _defined_roles(context: Context) -> list[str]:
    subjects = {entry.subject for entry in context.state.policy.current.policy.entries}
    return list(
        dict.fromkeys((*_SHIPPED_ROLES, *sorted(role for role in subjects if role.startswith("role:"))))
    )
