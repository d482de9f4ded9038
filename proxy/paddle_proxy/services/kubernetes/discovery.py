"""Discovery: the part of the API that one user may use. Neither discovery nor OpenAPI shows them more."""

from collections.abc import Callable, Iterator, Mapping

from paddle_core.kube.api import Object
from paddle_proxy.base.calls import (
    ACCESS_REVIEWS,
    DEBUGGING,
    JOBS,
    REVIEWS,
    RULES_REVIEWS,
    VERBS,
    Resource,
    granted_by,
)
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.kubernetes import scale
from paddle_proxy.services.operations import operation, signed_in

NOT_SERVED = "this API is not served to you; `kubectl api-resources` lists what is"


@operation(signed_in())
async def get_version(context: Context) -> bytes:
    return (await context.state.catalog.fetch("/version")).body


@operation(signed_in())
async def list_groups(context: Context) -> list[Object]:
    return await usable_groups(context)


@operation(signed_in("create", ACCESS_REVIEWS))
async def review_access(context: Context, attributes: Mapping[str, str]) -> tuple[bool, str]:
    """Answer `kubectl auth can-i` for a review's resourceAttributes, with the reason for a no."""
    verb = attributes["verb"]
    if verb not in (*VERBS, "*") or "*" in (attributes["resource"], attributes["group"]):
        return False, ""
    # kubectl passes on a name that is not in discovery as it was typed, with its group still in it.
    resource = Resource.read(
        str(Resource(attributes["group"], attributes["resource"], attributes["subresource"]))
    )
    for each in VERBS if verb == "*" else (verb,):
        verdict = authorization.review(context, each, resource, attributes["namespace"], attributes["name"])
        if not verdict.allowed:
            return False, verdict.reason
    return True, ""


@operation(signed_in("create", RULES_REVIEWS))
async def review_rules(context: Context, in_namespace: str) -> dict[Resource, list[str]]:
    """Answer `kubectl auth can-i --list`: the verbs that the caller has on each resource."""
    offered = {resource: verbs for _, resource, verbs in list_verbs(await usable_groups(context))}
    allowed = {
        resource: [
            verb for verb in verbs if authorization.review(context, verb, resource, in_namespace).allowed
        ]
        for resource, verbs in offered.items()
    }
    return {resource: verbs for resource, verbs in allowed.items() if verbs}


async def usable_groups(context: Context) -> list[Object]:
    """List the API groups in aggregated form, with only the verbs that the user has in some namespace.

    Someone with no account always sees jobs. Otherwise kubectl would tell them that there is no such type,
    and would never make the request whose refusal says whom to ask.
    """
    groups = await context.state.catalog.groups()
    ceiling, policy = context.state.ceiling.current, context.state.policy.current.policy

    def usable(resource: Resource, verb: str) -> bool:
        if context.caller.external and (resource, verb) == (JOBS, "list"):
            return True
        return resource in REVIEWS or (
            ceiling.allows(resource, verb)
            and not authorization.why_never_allowed(resource, verb)
            and bool(
                policy.allowed_namespaces(
                    context.subject, str(granted_by(resource)), "create" if resource in DEBUGGING else verb
                )
            )
        )

    return context.state.catalog.view(
        (groups, ceiling, policy),
        context.subject,
        lambda: _narrow([group for group in groups if _may_matter(group, ceiling.groups)], usable),
    )


def _narrow(groups: list[Object], usable: Callable[[Resource, str], bool]) -> list[Object]:
    """Keep the usable verbs. Drop a resource with no verb left, and a version or group with no resource."""

    def keep(entry: Object, resource: Resource) -> Object:
        return entry | {"verbs": [verb for verb in entry["verbs"] if usable(resource, verb)]}

    def resources(group: str, version: Object) -> Iterator[Object]:
        for entry in version.get("resources", ()):
            served_here = [scale.DISCOVERY_ENTRY] if Resource(group, entry["resource"]) == JOBS else []
            parts = (
                keep(part, Resource(group, entry["resource"], part["subresource"]))
                for part in (*entry.get("subresources", ()), *served_here)
            )
            kept = keep(entry, Resource(group, entry["resource"]))
            kept["subresources"] = [part for part in parts if part["verbs"]]
            # `kubectl get all` lists each resource in the category, and stops at a refusal.
            if "list" not in kept["verbs"]:
                kept.pop("categories", None)
            if kept["verbs"] or kept["subresources"]:
                yield kept

    found = []
    for group in groups:
        versions = (
            each | {"resources": list(resources(group_name(group), each))} for each in group["versions"]
        )
        if kept_versions := [version for version in versions if version["resources"]]:
            found.append(group | {"versions": kept_versions})
    return found


def list_verbs(groups: list[Object]) -> Iterator[tuple[str, Resource, list[str]]]:
    """Yield the version, the resource and its verbs, for each resource and subresource."""
    for group in groups:
        for version in group["versions"]:
            for entry in version["resources"]:
                for part in (entry, *entry["subresources"]):
                    resource = Resource(group_name(group), entry["resource"], part.get("subresource", ""))
                    yield version["version"], resource, part["verbs"]


def group_name(group: Object) -> str:
    return str(group["metadata"].get("name", ""))


def _may_matter(group: Object, ceiling_groups: set[str]) -> bool:
    return bool({"*", group_name(group)} & (ceiling_groups | {review.group for review in REVIEWS}))
