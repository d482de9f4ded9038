"""The part of the API that one user may use, which is all that discovery and OpenAPI show them."""

from collections.abc import Callable, Iterator

from paddle_core.kube.api import Object
from paddle_proxy.base.calls import DEBUGGING, Resource
from paddle_proxy.middleware.request_context import RequestContext
from paddle_proxy.services import authorization

ACCESS_REVIEWS = Resource("authorization.k8s.io", "selfsubjectaccessreviews")
RULES_REVIEWS = Resource("authorization.k8s.io", "selfsubjectrulesreviews")
IDENTITY_REVIEWS = Resource("authentication.k8s.io", "selfsubjectreviews")
# The proxy answers these itself, for anyone who is signed in.
REVIEWS = (ACCESS_REVIEWS, RULES_REVIEWS, IDENTITY_REVIEWS)


async def visible(context: RequestContext) -> list[Object]:
    """The API groups in aggregated form, with only the verbs that the user has in some namespace."""
    groups = await context.state.catalog.groups()
    ceiling, policy = context.state.ceiling.current, context.state.policy.current.policy

    def usable(resource: Resource, verb: str) -> bool:
        return resource in REVIEWS or (
            ceiling.allows(resource, verb)
            and not authorization.never(resource, verb)
            and bool(
                policy.allowed_namespaces(
                    context.subject, str(resource), "create" if resource in DEBUGGING else verb
                )
            )
        )

    return context.state.catalog.view(
        (groups, ceiling, policy),
        context.subject,
        lambda: narrowed([group for group in groups if _may_matter(group, ceiling.groups)], usable),
    )


def narrowed(groups: list[Object], usable: Callable[[Resource, str], bool]) -> list[Object]:
    """A resource with no verb left is dropped, and so is a version or group with no resource left."""

    def keep(entry: Object, resource: Resource) -> Object:
        return entry | {"verbs": [verb for verb in entry["verbs"] if usable(resource, verb)]}

    def resources(group: str, version: Object) -> Iterator[Object]:
        for entry in version.get("resources", ()):
            parts = (
                keep(part, Resource(group, entry["resource"], part["subresource"]))
                for part in entry.get("subresources", ())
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
        versions = (one | {"resources": list(resources(name_of(group), one))} for one in group["versions"])
        if kept_versions := [version for version in versions if version["resources"]]:
            found.append(group | {"versions": kept_versions})
    return found


def grants(groups: list[Object]) -> Iterator[tuple[str, Resource, list[str]]]:
    """The version, the resource and its verbs, for each resource and subresource."""
    for group in groups:
        for version in group["versions"]:
            for entry in version["resources"]:
                for part in (entry, *entry["subresources"]):
                    resource = Resource(name_of(group), entry["resource"], part.get("subresource", ""))
                    yield version["version"], resource, part["verbs"]


def name_of(group: Object) -> str:
    return str(group["metadata"].get("name", ""))


def _may_matter(group: Object, ceiling_groups: set[str]) -> bool:
    return bool({"*", name_of(group)} & (ceiling_groups | {review.group for review in REVIEWS}))
