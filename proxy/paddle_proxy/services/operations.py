"""How a function becomes an operation: it declares its permission, and there is no default.

    @operation(rule("delete", LINKS))
    async def revoke_link(context: Context, namespace: str, name: str) -> None: ...

The decorator authorizes the caller before the function runs, and fills in the audit entry from the same
declaration. The parameters called `namespace` and `name` say which object the operation acts on. For
files, `path`, or `source` and `target`, take the place of `name`.
"""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from paddle_core import names
from paddle_core.kube.api import ApiError, UnreachableError
from paddle_core.problems import quote
from paddle_proxy.base import refusals
from paddle_proxy.base.audit import CLIENT_LEFT
from paddle_proxy.base.calls import (
    CLUSTER,
    CLUSTER_RESOURCES,
    FILES,
    OWN_RESOURCES,
    PUBLIC_FILES,
    PUBLIC_FOLDER,
    READS,
    Call,
    Needs,
    Resource,
    needs_of,
)
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context

P = ParamSpec("P")
T = TypeVar("T")

Operation = Callable[..., object]


@dataclass(frozen=True)
class Permission:
    """What a caller needs. Build one with `rule`, `rule_anywhere`, `signed_in` or `public`."""

    needs: Needs
    verb: str = ""
    resource: Resource | None = None
    # More verbs and resources that the policy must allow in the same place.
    also: tuple[tuple[str, Resource], ...] = ()

    def __post_init__(self) -> None:
        if self.needs in (Needs.RULE, Needs.RULE_SOMEWHERE) and not (self.resource and self.verb):
            raise ValueError("a permission that needs a rule must name a resource and a verb")

    def call(self, namespace: str = "", name: str = "") -> Call:
        """Build the question for the policy, which is also what the audit line says."""
        resource, needs = self.resource, self.needs
        if resource == FILES and namespace == PUBLIC_FOLDER:
            resource = PUBLIC_FILES
        elif namespace and not names.is_dns_label(namespace):
            raise Refusal(400, f"{quote(namespace)} is not a valid name for a namespace")
        if resource in CLUSTER_RESOURCES:
            namespace = CLUSTER
        elif needs is Needs.RULE and resource not in OWN_RESOURCES:
            needs = needs_of(self.verb, namespace)
        return Call(self.verb, resource, namespace, name, needs)


@dataclass(frozen=True)
class AsRequested:
    """The permission of a forwarded Kubernetes request: the verb and resource of its parameter `call`."""

    verbs: Sequence[str]


def rule(verb: str, resource: Resource, *also: tuple[str, Resource]) -> Permission:
    """The policy must allow the verb on the resource, in the operation's namespace or else in _cluster."""
    return Permission(Needs.RULE, verb, resource, also)


def rule_anywhere(verb: str, resource: Resource) -> Permission:
    """The policy must allow it in some namespace. The operation then authorizes each one that it touches."""
    return Permission(Needs.RULE_SOMEWHERE, verb, resource)


def signed_in(verb: str = "get", resource: Resource | None = None) -> Permission:
    """Any signed-in user may do it, because it concerns only their own account or their own rights."""
    return Permission(Needs.SIGN_IN, verb, resource)


def public(verb: str = "get", resource: Resource | None = None) -> Permission:
    """Anyone may call it. The operation checks a credential of its own, such as a password or a link."""
    return Permission(Needs.NOTHING, verb, resource)


# Every operation, with its declaration.
REGISTRY: dict[Operation, Permission | AsRequested] = {}


def permission_of(declared: Operation | Permission) -> Permission:
    """Look up what a route needs. A plain function is refused, so a route cannot skip the declaration."""
    permission = declared if isinstance(declared, Permission) else REGISTRY.get(declared)
    if not isinstance(permission, Permission):
        raise TypeError(f"{declared} is not an operation with a declared permission")
    return permission


def operation(
    permission: Permission | AsRequested,
) -> Callable[
    [Callable[Concatenate[Context, P], Awaitable[T]]], Callable[Concatenate[Context, P], Awaitable[T]]
]:
    """Declare an operation that returns a value."""

    def decorate(
        function: Callable[Concatenate[Context, P], Awaitable[T]],
    ) -> Callable[Concatenate[Context, P], Awaitable[T]]:
        parameters = _parameter_names(function)

        @functools.wraps(function)
        async def authorized(context: Context, /, *args: P.args, **kwargs: P.kwargs) -> T:
            with _perform(authorized, context, dict(zip(parameters, args, strict=False), **kwargs)) as inner:
                return await function(inner, *args, **kwargs)

        REGISTRY[authorized] = permission
        return authorized

    return decorate


def stream_operation(
    permission: Permission | AsRequested,
) -> Callable[
    [Callable[Concatenate[Context, P], AsyncIterator[T]]],
    Callable[Concatenate[Context, P], AbstractAsyncContextManager[T]],
]:
    """Declare an operation that yields something to read from, and is used with `async with`."""

    def decorate(
        function: Callable[Concatenate[Context, P], AsyncIterator[T]],
    ) -> Callable[Concatenate[Context, P], AbstractAsyncContextManager[T]]:
        parameters, open_stream = _parameter_names(function), contextlib.asynccontextmanager(function)

        @functools.wraps(function)
        @contextlib.asynccontextmanager
        async def authorized(context: Context, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
            with _perform(authorized, context, dict(zip(parameters, args, strict=False), **kwargs)) as inner:
                async with open_stream(inner, *args, **kwargs) as stream:
                    if inner.audit is not context.audit:
                        inner.audit.write(200)
                    yield stream

        REGISTRY[authorized] = permission
        return authorized

    return decorate


def authorize(context: Context, permission: Permission, namespace: str = "", name: str = "") -> Call:
    """Put the permission's call in the audit entry, and refuse unless the caller has all that it names."""
    audit = context.audit
    # If the namespace is refused as malformed, the entry still says what was attempted.
    audit.call = Call(permission.verb, permission.resource, needs=permission.needs)
    call = audit.call = permission.call(namespace, name)
    if call.needs is not Needs.NOTHING:
        authorization.require(context, call)
    deciding_rule = audit.rule
    for verb, resource in permission.also:
        authorization.require(context, rule(verb, resource).call(namespace))
    audit.rule = deciding_rule
    return call


def _parameter_names(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)[1:]


@contextlib.contextmanager
def _perform(declared: Operation, context: Context, arguments: Mapping[str, Any]) -> Iterator[Context]:
    """Authorize one call of an operation, and yield the context in which it runs."""
    permission = REGISTRY[declared]
    is_nested = context.authorized is not None
    has_own_line = is_nested or (
        context.in_browser and context.signed_in is not None and declared is not context.route_operation
    )
    if has_own_line:
        context = dataclasses.replace(context, audit=context.audit.child())
    audit, status = context.audit, 200
    if paths := [path for key in ("path", "source", "target") if isinstance(path := arguments.get(key), str)]:
        audit.name = " -> ".join(paths)
    try:
        if isinstance(permission, Permission):
            call = authorize(context, permission, arguments.get("namespace", ""), arguments.get("name", ""))
        else:
            call = _authorize_as_requested(context, permission, arguments["call"])
        yield dataclasses.replace(context, authorized=call)
        audit.is_applied = context.in_browser and call.verb not in READS and not audit.dry_run
    except (Refusal, ApiError, UnreachableError) as error:
        refusal = refusals.from_exception(error, audit.id)
        status = refusal.code
        audit.note_refusal(refusal)
        raise refusal from None
    except BaseException as error:
        status = CLIENT_LEFT if isinstance(error, asyncio.CancelledError) else 500
        raise
    finally:
        if has_own_line:
            audit.write(status)


def _authorize_as_requested(context: Context, permission: AsRequested, call: Call) -> Call:
    if call.verb not in permission.verbs or call.needs not in (Needs.RULE, Needs.RULE_SOMEWHERE):
        raise ValueError(f"this operation does not forward {call}")
    context.audit.call = call
    authorization.require(context, call)
    return call
