"""Decides whether a user may make a call. The pipeline, `auth can-i` and `policy check` all ask here.

No answer depends on whether an object or another tenant's namespace exists, so no refusal tells.
"""

from dataclasses import dataclass

from aiohttp import web

from paddle_core import names
from paddle_proxy.base.calls import (
    CLUSTER,
    CLUSTER_RESOURCES,
    DEBUGGING,
    JOBS,
    NAMESPACES,
    OWN_RESOURCES,
    READS,
    Call,
    Needs,
    Resource,
)
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.request_parser import TUNNELS
from paddle_proxy.base.subjects import ExternalUser, Subject
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.services.replica_state import State

CEILING = "the policy allows it, but the cluster's RBAC ceiling for tenants does not"
NO_HOME = "no user or team has that namespace"
NO_TENANT = "the policy allows it, but the cluster's RBAC does not: no user or team has that namespace"


@dataclass(frozen=True)
class Verdict:
    """`rule` is for admins and the audit log; `reason` is for the user who was refused."""

    allowed: bool
    rule: str
    reason: str = ""


def judge(policy: Policy, user: Subject, call: Call) -> Verdict:
    """Asks the policy alone. The cluster's RBAC checks a forwarded call again."""
    resource = call.resource
    if call.needs is Needs.SIGN_IN:
        return Verdict(True, "any signed-in user")
    if resource is None:
        return Verdict(False, "built in", "the call names no resource, so no rule can allow it")
    if reason := never(resource, call.verb):
        return Verdict(False, "built in", reason)
    namespace = call.namespace or CLUSTER
    if call.needs is Needs.RULE_SOMEWHERE:
        reach = policy.allowed_namespaces(user, str(resource), call.verb)
        if not reach:
            return Verdict(False, "no rule allows it", _advice(policy, user, call))
        namespace = "" if reach.everywhere else min(reach.named)
    decision = policy.decide(user, namespace, str(resource), call.verb)
    if decision.allowed:
        return Verdict(True, str(decision.rule))
    if decision.rule:
        return Verdict(False, str(decision.rule), "a rule in the policy denies it; ask an admin")
    return Verdict(False, "no rule allows it", _advice(policy, user, call))


def can_i(state: State, user: Subject, call: Call, draft: Policy | None = None) -> Verdict:
    """Says whether both the policy and the cluster's RBAC would allow the call, without making it."""
    verdict = judge(policy := draft or state.policy.current.policy, user, call)
    if not verdict.allowed or call.resource is None or call.needs is Needs.SIGN_IN:
        return verdict
    if call.resource in OWN_RESOURCES:
        homeless = call.namespace != CLUSTER and not state.accounts.is_tenant(call.namespace)
        return Verdict(False, verdict.rule, NO_HOME) if homeless else verdict
    if not state.ceiling.current.allows(call.resource, call.verb):
        return Verdict(False, verdict.rule, CEILING)
    namespaces = frozenset([call.namespace])
    if call.needs is Needs.RULE_SOMEWHERE:
        reach = policy.allowed_namespaces(user, str(call.resource), call.verb)
        if reach.everywhere or call.resource == NAMESPACES:
            return verdict
        namespaces = reach.named
    if not any(map(state.accounts.is_tenant, namespaces)):
        return Verdict(False, verdict.rule, NO_TENANT)
    return verdict


def home(state: State, user: Subject) -> str:
    """Where a call goes that names no namespace. An outsider has such a place only if there is no choice."""
    if isinstance(user, str):
        return user
    for verb in ("create", "list"):
        reach = state.policy.current.policy.allowed_namespaces(user, names.JOBS, verb)
        if reach.everywhere or (found := list(filter(state.accounts.is_tenant, reach.named))):
            return found[0] if not reach.everywhere and len(found) == 1 else ""
    return ""


def never(resource: Resource, verb: str) -> str:
    """Why no policy can allow this; empty if one can."""
    if resource.subresource in TUNNELS:
        if resource not in DEBUGGING:
            return (
                "the proxy opens no shell or tunnel this way; see `kubectl logs`, `exec` and `port-forward`"
            )
        return "" if verb in ("get", "create") else f"the only verb of {resource} is create"
    if resource.subresource and verb not in READS:
        return f"only the cluster's controllers write the subresource {resource.subresource}"
    return ""


def check_headers(request: web.BaseRequest, call: Call) -> None:
    """Other unknown headers are dropped. These change a request's meaning, so silence would mislead."""
    if any(name.lower().startswith("impersonate-") for name in request.headers):
        raise Refusal(
            403, "impersonation (--as) is not allowed; an admin can use `paddlectl admin policy check`"
        )
    if "Upgrade" in request.headers and call.resource not in DEBUGGING:
        raise Refusal(
            403, "connection upgrades are not allowed here; watches and logs stream over plain HTTPS"
        )


def forbidden(user: str, call: Call, reason: str) -> Refusal:
    place = f' in the namespace "{call.namespace}"' if call.namespace not in ("", CLUSTER) else ""
    return Refusal(403, f'user "{user}" may not {call.verb} {call.resource}{place}: {reason}')


def _advice(policy: Policy, user: Subject, call: Call) -> str:
    if call.resource in CLUSTER_RESOURCES:
        return "this is for admins"
    if isinstance(user, ExternalUser) and not policy.decide(user, call.namespace, names.JOBS, "list").allowed:
        if not (reach := policy.allowed_namespaces(user, names.JOBS, "list")):
            return f"you have no namespace yet; an admin grants one with `g, {user}, role:member, NAMESPACE`"
        if not reach.everywhere:
            return f"you have no rights there; use -n with {', '.join(sorted(reach.named)[:10])}"
    elif isinstance(user, str) and call.namespace and call.namespace != user:
        if not policy.decide(user, call.namespace, names.JOBS, "list").allowed:
            return f'you have no rights there; your own namespace is "{user}"'
    elif call.resource == Resource("apiextensions.k8s.io", "customresourcedefinitions"):
        return "kubectl asks for these when a file holds a kind that is not served here; submit a TrainingJob"
    if call.resource in DEBUGGING:
        line = f"p, {user}, {call.namespace or 'NAMESPACE'}, {call.resource}, create, allow"
        return f"no shell or tunnel opens until an admin adds a policy line such as `{line}`"
    if call.verb not in READS and call.resource not in (JOBS, *OWN_RESOURCES):
        return "users work through TrainingJobs here, which make and remove their own pods"
    return "no rule allows it; `kubectl auth can-i --list` shows what you may do"
