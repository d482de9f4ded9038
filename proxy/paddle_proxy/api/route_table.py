"""A route, and what a caller needs to take it."""

from dataclasses import dataclass

from paddle_proxy.base.calls import Needs, Resource
from paddle_proxy.middleware.request_context import Handler

PREFIX = "/paddle/v1"


@dataclass(frozen=True)
class Route:
    """In `path`, {x} is one segment. `parameters` are the ones that the query may hold."""

    method: str
    path: str
    handler: Handler
    needs: Needs
    resource: Resource | None = None
    verb: str = ""
    parameters: tuple[str, ...] = ()
    browser: bool = False

    def __post_init__(self) -> None:
        if self.needs in (Needs.RULE, Needs.RULE_SOMEWHERE) and not (self.resource and self.verb):
            raise ValueError(f"{self.method} {self.path} needs a rule, so it must name a resource and a verb")

    def match(self, segments: tuple[str, ...]) -> dict[str, str] | None:
        pattern = self.path.split("/")[1:]
        if len(pattern) != len(segments):
            return None
        pairs = list(zip(pattern, segments, strict=True))
        if any(step != segment and step[0] != "{" for step, segment in pairs):
            return None
        return {step[1:-1]: segment for step, segment in pairs if step[0] == "{"}


def ruled(method: str, path: str, handler: Handler, resource: Resource, verb: str, *parameters: str) -> Route:
    """The policy is asked about the path's {namespace}, which must be a tenant's, or else about _cluster."""
    return Route(method, PREFIX + path, handler, Needs.RULE, resource, verb, parameters)
