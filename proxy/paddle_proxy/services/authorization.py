"""Authorization. `require` is the check that every operation passes; `can_i` answers questions about it.

No verdict depends on whether an object or another tenant's namespace exists, so no refusal reveals that.
"""

import enum
import time
from dataclasses import dataclass

from paddle_core import names
from paddle_core.accounts import Account
from paddle_proxy.accounts import guests
from paddle_proxy.base.calls import (
    CLUSTER,
    CLUSTER_RESOURCES,
    DEBUGGING,
    JOB_SCALE,
    JOBS,
    NAMESPACES,
    OWN_RESOURCES,
    READS,
    REVIEWS,
    SCALE_VERBS,
    TENANT_RESOURCES,
    Call,
    Needs,
    Resource,
    granted_by,
    needs_of,
)
from paddle_proxy.base.identities import Subject, groups_are_missing, has_unknown_groups
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.request_parser import TUNNELS
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.services.context import Context
from paddle_proxy.services.replica_state import State

BUILT_IN = "built in"
CEILING = "the policy allows it, but the cluster's RBAC ceiling for tenants does not"
NO_HOME = "no user or team has that namespace"
NO_TENANT = "the policy allows it, but the cluster's RBAC does not: no user or team has that namespace"


class DecidedBy(enum.Enum):
    POLICY_LINE = enum.auto()
    # No line of the policy matched.
    DEFAULT_DENY = enum.auto()
    # The proxy's own rules, which no policy changes.
    PROXY = enum.auto()
    # A line of the policy allows it, and then this stands in the way.
    CLUSTER_RBAC = enum.auto()
    MISSING_HOME = enum.auto()


@dataclass(frozen=True)
class Verdict:
    allowed: bool
    decided_by: DecidedBy
    # For admins and the audit log.
    rule: str = ""
    # For the user who was refused.
    reason: str = ""


def require(context: Context, call: Call | None = None) -> None:
    """Refuse unless the caller may make `call` at this moment. The default is the operation's own call."""
    call, state = call or context.call, context.state
    state.freshness.require_fresh()
    _require_credential(context)
    if has_unknown_groups(context.subject) and needs_groups(context):
        raise groups_are_missing()
    verdict = decide(state.policy.current.policy, context.subject, call)
    context.audit.allowed, context.audit.rule = verdict.allowed, verdict.rule
    if not verdict.allowed:
        raise forbidden(context.user, call, explain(context, verdict))
    # These resources are not forwarded, so no API server would refuse a namespace that belongs to nobody.
    is_tenants_own = call.needs is Needs.RULE and call.resource in TENANT_RESOURCES
    if is_tenants_own and not state.accounts.is_tenant(call.namespace):
        raise forbidden(context.user, call, NO_HOME)


def require_tenant(context: Context, namespace: str) -> None:
    """Refuse a namespace that is nobody's, as the API server does for a call that is forwarded to it."""
    if not context.state.accounts.is_tenant(namespace):
        raise Refusal(403, f"no user or team has the namespace {namespace}")


def why_shut_out(context: Context, account: Account) -> str:
    """Say why no credential of the account works. The result is empty if they do."""
    # A restore can give one person two accounts, and only one of them follows the person's groups.
    in_use = context.state.accounts.of_person(account.sso.key) if account.sso else None
    if in_use and in_use.name != account.name:
        return f'the owner of "{account.name}" now signs in as "{in_use.name}"'
    return context.settings.sso.why_shut_out(account)


def needs_groups(context: Context) -> bool:
    """Return whether it would be unsafe to serve a person whose OIDC groups are not known."""
    return context.state.policy.current.policy.denies_an_oidc_group or bool(context.settings.sso.groups)


def decide(policy: Policy, user: Subject, call: Call) -> Verdict:
    """Ask the policy alone. The cluster's RBAC checks a forwarded call again."""
    resource = call.resource
    if call.needs is Needs.SIGN_IN:
        return Verdict(True, DecidedBy.PROXY, "any signed-in user")
    if resource is None:
        return Verdict(False, DecidedBy.PROXY, BUILT_IN, "the call names no resource, so no rule allows it")
    if reason := why_never_allowed(resource, call.verb):
        return Verdict(False, DecidedBy.PROXY, BUILT_IN, reason)
    namespace = call.namespace or CLUSTER
    if call.needs is Needs.RULE_SOMEWHERE:
        if not (reach := policy.allowed_namespaces(user, str(resource), call.verb)):
            return _denied_by_default(policy, user, call)
        namespace = "" if reach.everywhere else min(reach.named)
    decision = policy.decide(user, namespace, str(resource), call.verb)
    # A rule for the scale subresource can deny it, but only a rule for the job allows it.
    if granted_by(resource) != resource and (decision.allowed or not decision.rule):
        decision = policy.decide(user, namespace, str(granted_by(resource)), call.verb)
    if decision.allowed:
        return Verdict(True, DecidedBy.POLICY_LINE, str(decision.rule))
    if decision.rule:
        reason = "a rule in the policy denies it; ask an admin"
        return Verdict(False, DecidedBy.POLICY_LINE, str(decision.rule), reason)
    return _denied_by_default(policy, user, call)


def can_i(state: State, user: Subject, call: Call, draft: Policy | None = None) -> Verdict:
    """Say whether both the policy and the cluster's RBAC would allow the call, without making it."""
    verdict = decide(policy := draft or state.policy.current.policy, user, call)
    if not verdict.allowed or call.resource is None or call.needs is Needs.SIGN_IN:
        return verdict
    if call.resource in OWN_RESOURCES:
        has_home = call.namespace == CLUSTER or state.accounts.is_tenant(call.namespace)
        return verdict if has_home else Verdict(False, DecidedBy.MISSING_HOME, verdict.rule, NO_HOME)
    if not state.ceiling.current.allows(call.resource, call.verb):
        return Verdict(False, DecidedBy.CLUSTER_RBAC, verdict.rule, CEILING)
    namespaces = frozenset([call.namespace])
    if call.needs is Needs.RULE_SOMEWHERE:
        reach = policy.allowed_namespaces(user, str(call.resource), call.verb)
        if reach.everywhere or call.resource == NAMESPACES:
            return verdict
        namespaces = reach.named
    if not any(map(state.accounts.is_tenant, namespaces)):
        return Verdict(False, DecidedBy.CLUSTER_RBAC, verdict.rule, NO_TENANT)
    return verdict


def call_for(verb: str, resource: Resource, namespace: str, name: str = "") -> Call:
    """Build the call that a client would make to do this."""
    if resource in REVIEWS and verb == "create":
        return Call(verb, resource, needs=Needs.SIGN_IN)
    if resource in OWN_RESOURCES:
        return Call(verb, resource, CLUSTER if resource in CLUSTER_RESOURCES else namespace)
    if resource in DEBUGGING and verb == "get":
        verb = "create"
    if resource == NAMESPACES:
        # kubectl sends its current namespace even when it asks about the namespaces themselves.
        namespace = "" if verb in ("list", "watch", "create") else name or namespace
    return Call(verb, resource, namespace, name, needs_of(verb, namespace))


def review(context: Context, verb: str, resource: Resource, namespace: str = "", name: str = "") -> Verdict:
    """Answer `can_i` for the caller."""
    return can_i(context.state, context.subject, call_for(verb, resource, namespace, name))


def allowed_namespaces(context: Context, verb: str, resource: Resource) -> list[str]:
    """List, in order, the tenants' namespaces in which the policy lets the caller do this."""
    state = context.state
    reach = state.policy.current.policy.allowed_namespaces(context.subject, str(resource), verb)
    candidates = state.accounts.all if reach.everywhere else reach.named
    return sorted(name for name in candidates if name in reach and state.accounts.is_tenant(name))


def default_namespace(state: State, user: Subject) -> str:
    """Choose the namespace of a call that names none. An external user has one only if no other is open."""
    if own := _own_namespace(user):
        return own
    for verb in ("create", "list"):
        reach = state.policy.current.policy.allowed_namespaces(user, names.JOBS, verb)
        if reach.everywhere:
            return ""
        if tenants := list(filter(state.accounts.is_tenant, reach.named)):
            return tenants[0] if len(tenants) == 1 else ""
    return ""


def namespace_notice(context: Context, user: Subject) -> str:
    """Tell a user who has no namespace to work in whom to ask. The result is empty for anyone else."""
    state, contact = context.state, context.settings.sso.contact
    if own := _own_namespace(user):
        if state.accounts.is_tenant(own):
            return ""
        return f'your namespace "{own}" is not ready yet; if that lasts, ask {contact}'
    for verb in ("list", "create"):
        reach = state.policy.current.policy.allowed_namespaces(user, names.JOBS, verb)
        if reach.everywhere or any(map(state.accounts.is_tenant, reach.named)):
            return ""
    notice = f"you have no namespace yet; ask {contact} for one, and say that you signed in as {user}"
    if state.accounts.holder_of(str(user)):
        notice += ", a name that another person had first, so only a group can let you in"
    return f"{notice}, and that your organisation sent no groups" if has_unknown_groups(user) else notice


def explain(context: Context, verdict: Verdict) -> str:
    """Tell the caller why they were refused. If they have no namespace at all, that is the likely cause."""
    if verdict.decided_by is DecidedBy.DEFAULT_DENY and context.caller.external:
        return namespace_notice(context, context.subject) or verdict.reason
    return verdict.reason


def why_never_allowed(resource: Resource, verb: str) -> str:
    """Say why no policy can allow this. The result is empty if a policy can."""
    if resource.subresource in TUNNELS:
        if resource not in DEBUGGING:
            return (
                "the proxy opens no shell or tunnel this way; see `kubectl logs`, `exec` and `port-forward`"
            )
        return "" if verb in ("get", "create") else f"the only verb of {resource} is create"
    if resource == JOB_SCALE:
        return "" if verb in SCALE_VERBS else f"the verbs of {resource} are get, patch and update"
    if resource.subresource and verb not in READS:
        return f"only the cluster's controllers write the subresource {resource.subresource}"
    return ""


def forbidden(user: str, call: Call, reason: str) -> Refusal:
    place = f' in the namespace "{call.namespace}"' if call.namespace not in ("", CLUSTER) else ""
    return Refusal(403, f'user "{user}" may not {call.verb} {call.resource}{place}: {reason}')


def _require_credential(context: Context) -> None:
    """Refuse a caller whose credential has expired or was revoked since it was authenticated."""
    caller, state = context.caller, context.state
    is_expired = caller.token.expires <= time.time()
    if caller.guest_id:
        guest = state.guests.all.get(caller.guest_id)
        has_account = state.accounts.of_person(caller.guest_id.removeprefix(guests.PREFIX))
        if guest is None or caller.token not in guest.keys or is_expired or has_account:
            raise Refusal(401, "this sign-in has ended")
        return
    if is_expired and (caller.external or caller.person):
        raise Refusal(401, f"the {caller.token.note} has expired; get a new one from your organisation")
    if caller.person:
        account = state.accounts.of_person(caller.person)
        if (account.name if account else str(caller.external)) != caller.name:
            raise Refusal(401, "your account was made or removed just now; try again")
    elif caller.external:
        return
    else:
        account = state.accounts.all.get(caller.name)
        if account is None or caller.token not in account.tokens:
            raise Refusal(401, "the token was revoked; sign in again, or ask an admin for a new one")
        if is_expired:
            raise Refusal(401, "the token has expired; sign in again, or ask an admin for a new one")
    if account and (reason := why_shut_out(context, account)):
        raise Refusal(401, reason)


def _own_namespace(user: Subject) -> str:
    return user if isinstance(user, str) else user.account


def _denied_by_default(policy: Policy, user: Subject, call: Call) -> Verdict:
    return Verdict(False, DecidedBy.DEFAULT_DENY, "no rule allows it", _advise(policy, user, call))


def _advise(policy: Policy, user: Subject, call: Call) -> str:
    """Tell a refused user what they can do instead."""
    if call.resource in CLUSTER_RESOURCES:
        return "this is for admins"
    own = _own_namespace(user)
    if not own and not policy.decide(user, call.namespace, names.JOBS, "list").allowed:
        if not (reach := policy.allowed_namespaces(user, names.JOBS, "list")):
            return f"you have no namespace yet; an admin grants one with `g, {user}, role:member, NAMESPACE`"
        if not reach.everywhere:
            return f"you have no rights there; use -n with {', '.join(sorted(reach.named)[:10])}"
    elif own and call.namespace not in ("", own):
        if not policy.decide(user, call.namespace, names.JOBS, "list").allowed:
            return f'you have no rights there; your own namespace is "{own}"'
    elif call.resource == Resource("apiextensions.k8s.io", "customresourcedefinitions"):
        return "kubectl asks for these when a file holds a kind that is not served here; submit a TrainingJob"
    if call.resource in DEBUGGING:
        line = f"p, {user}, {call.namespace or 'NAMESPACE'}, {call.resource}, create, allow"
        return f"no shell or tunnel opens until an admin adds a policy line such as `{line}`"
    if call.verb not in READS and call.resource not in (JOBS, JOB_SCALE, *OWN_RESOURCES):
        return "users work through TrainingJobs here, which make and remove their own pods"
    return "no rule allows it; `kubectl auth can-i --list` shows what you may do"
