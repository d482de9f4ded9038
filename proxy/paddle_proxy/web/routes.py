"""A route joins a method and a path to a handler, and names the operation whose permission it needs."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from aiohttp import web

from paddle_proxy.base.calls import PUBLIC_FOLDER, Call, Needs, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.operations import Operation, Permission, permission_of
from paddle_proxy.web.request import Request

API_PREFIX = "/paddle/v1"

Handler = Callable[[Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Route:
    method: str
    # Each {placeholder} stands for one segment.
    path: str
    handler: Handler
    # The pipeline authorizes this before the handler reads a body, and the audit line names it.
    operation: Operation | Permission
    # The parameters that the query may hold.
    parameters: tuple[str, ...] = ()
    # The credential is the console's cookie, and no other.
    browser: bool = False
    # The handler authorizes the operation once it has read the form, so that a refusal keeps what was typed.
    is_form: bool = False
    # The namespace of a path that has no {namespace}.
    namespace: str = ""

    def __post_init__(self) -> None:
        permission_of(self.operation)

    @property
    def needs(self) -> Needs:
        """What the pipeline requires before it calls the handler."""
        needs = permission_of(self.operation).needs
        return Needs.SIGN_IN if self.is_form and needs is not Needs.NOTHING else needs

    @property
    def verb(self) -> str:
        return permission_of(self.operation).verb

    @property
    def resource(self) -> Resource | None:
        return permission_of(self.operation).call(self.namespace).resource

    def match(self, segments: tuple[str, ...]) -> dict[str, str] | None:
        """Return the value of each placeholder, or None if the path is another route's."""
        pattern = self.path.split("/")[1:]
        if len(pattern) != len(segments):
            return None
        pairs = list(zip(pattern, segments, strict=True))
        if any(step != segment and step[0] != "{" for step, segment in pairs):
            return None
        return {step[1:-1]: segment for step, segment in pairs if step[0] == "{"}

    def call(self, parts: Mapping[str, str], query: Mapping[str, str]) -> Call:
        if parts.get("namespace") == PUBLIC_FOLDER:
            raise Refusal(400, f'"{PUBLIC_FOLDER}" is not a valid name for a namespace')
        namespace = parts.get("namespace", self.namespace)
        call = permission_of(self.operation).call(namespace, parts.get("name", ""))
        return dataclasses.replace(call, needs=self.needs, query=query)


class RouteTable:
    """The routes of one module, each declared on the line above its handler."""

    def __init__(self, prefix: str = API_PREFIX) -> None:
        self.routes: list[Route] = []
        self._prefix = prefix

    def add(
        self, method: str, path: str, operation: Operation | Permission, *parameters: str
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.routes.append(Route(method, self._prefix + path, handler, operation, parameters))
            return handler

        return register
