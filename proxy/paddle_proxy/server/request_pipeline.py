"""Every request's way: parse, authenticate, rate limit, authorize, answer, audit."""

import asyncio
import logging
from typing import NoReturn

from aiohttp import web

from paddle_core.kube.api import ApiError, UnreachableError
from paddle_proxy.base import client_addresses, metrics
from paddle_proxy.base.calls import Call, Needs
from paddle_proxy.base.rate_limits import ConcurrencyLimiter, RefusalDelay, SourceThrottle, Throttle
from paddle_proxy.base.refusals import Refusal, warning
from paddle_proxy.console import error_pages
from paddle_proxy.middleware import authentication
from paddle_proxy.middleware.audit_log import AuditLog, Entry
from paddle_proxy.middleware.authentication import Caller
from paddle_proxy.middleware.request_context import RequestContext, reply
from paddle_proxy.oidc.id_tokens import Verifier
from paddle_proxy.server import router
from paddle_proxy.services import authorization
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.services.replica_state import State

logger = logging.getLogger(__name__)

# nginx's code for a client that left before the answer.
_CLIENT_LEFT = 499


class RequestPipeline:
    def __init__(self, state: State, audit_log: AuditLog, settings: Settings) -> None:
        self._settings = settings
        self._state = state
        self._audit_log = audit_log
        # One kubectl command with a cold cache makes a few dozen requests at once.
        self._requests = Throttle(settings.rate, burst=settings.rate * 5)
        self._strangers = SourceThrottle(settings.rate, burst=settings.rate * 5)
        self._rereads = SourceThrottle(5, burst=20)
        self._verifier = Verifier(settings.oidc) if settings.oidc else None
        self._in_flight = ConcurrencyLimiter(settings.max_requests)
        self._streams = ConcurrencyLimiter(settings.max_streams)
        self._brake = RefusalDelay()
        metrics.IN_FLIGHT.set_function(self._in_flight.total)
        metrics.STREAMS.set_function(self._streams.total)

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if trusted := self._settings.trusted_proxies:
            hops = request.headers.getall("X-Forwarded-For", ())
            request = request.clone(remote=client_addresses.client(request.remote or "", hops, trusted))
        response = await self._answer(request, self._entry(request), None)
        if self._state.draining:
            # The client's next connection goes to another replica.
            response.force_close()
        return response

    async def _enter(self, request: web.BaseRequest, page: RequestContext) -> web.StreamResponse:
        """Every stage is the same as for a request from outside, but that the caller is known."""
        audit = self._entry(request)
        audit.via = page.audit.id
        return await self._answer(request, audit, page.caller)

    async def _answer(
        self, request: web.BaseRequest, audit: Entry, caller: Caller | None
    ) -> web.StreamResponse:
        try:
            response = await self._limited(request, audit, caller)
        except asyncio.CancelledError:
            audit.write(_CLIENT_LEFT)
            raise
        except Exception as error:
            refusal = _as_refusal(error, audit.id)
            if error_pages.wants_page(request):
                audit.note(refusal)
                response = error_pages.answer(request, refusal)
            else:
                response = self._refuse(audit, refusal)
        audit.write(response.status)
        return response

    async def _limited(
        self, request: web.BaseRequest, audit: Entry, caller: Caller | None
    ) -> web.StreamResponse:
        """An address pays only for requests with no good token, so a flood shuts out no neighbour's."""
        try:
            return await self._stages(request, audit, caller)
        except Refusal:
            if not audit.user and not (audit.call and audit.call.needs is Needs.NOTHING):
                await self._admit_stranger(audit.source)
            raise

    async def _admit_stranger(self, source: str) -> None:
        if wait := self._strangers.take(source):
            what = "too many requests with no valid token from this address"
            await self._slow_down(client_addresses.block(source), "anonymous", what, wait)

    async def _stages(
        self, request: web.BaseRequest, audit: Entry, caller: Caller | None
    ) -> web.StreamResponse:
        call, handler = router.route(request.method, request.raw_path)
        audit.call = call
        if self._audit_log.failing:
            raise Refusal(503, "the proxy cannot write its audit log, so it serves nothing", retry_after=1)
        if call.needs is Needs.NOTHING:
            await self._admit_stranger(audit.source)
            audit.allowed, audit.rule = True, "anyone"
            return await handler(
                RequestContext(request, self._state, self._settings, call, None, audit, self._enter)
            )
        self._state.require_ready()

        if call.browser:
            caller = await authentication.by_cookie(request, self._state, self._rereads)
        elif caller is None:
            caller = await authentication.authenticate(
                request, self._state.accounts, self._rereads, self._verifier
            )
        audit.user, audit.token, audit.groups = caller.name, caller.token.id, caller.groups
        if wait := self._requests.take(caller.name):
            await self._slow_down(caller.name, "rate", "too many requests", wait)

        context = RequestContext(request, self._state, self._settings, call, caller, audit, self._enter)
        context.authorize()
        authorization.check_headers(request, call)

        kind, places = ("streams", self._streams) if _is_stream(call) else ("requests", self._in_flight)
        if not places.take(caller.name):
            await self._slow_down(
                caller.name, kind, f"you have {places.each} {kind} open, which is the limit", 1
            )
        try:
            return await handler(context)
        finally:
            places.give_back(caller.name)

    async def _slow_down(self, who: str, limit: str, what: str, retry_after: float) -> NoReturn:
        metrics.LIMITED.labels(limit).inc()
        await self._brake.hold(who)
        raise Refusal(429, f"{what}; slow down and try again", retry_after=retry_after)

    def malformed(self, request: web.BaseRequest) -> web.StreamResponse:
        """For bytes that were not HTTP. They may hold a token, so they are neither logged nor sent back."""
        audit = Entry(self._audit_log, request.remote or "", "", "")
        return self._refuse(audit, Refusal(400, "the request is not valid HTTP, or a line is over 8 KiB"))

    def _entry(self, request: web.BaseRequest) -> Entry:
        path = request.raw_path.partition("?")[0]
        return Entry(self._audit_log, request.remote or "", request.method, path)

    def _refuse(self, audit: Entry, refusal: Refusal) -> web.StreamResponse:
        audit.note(refusal)
        audit.write(refusal.code)
        response = reply(refusal.status(), refusal.code)
        if refusal.retry_after:
            response.headers["Retry-After"] = str(refusal.retry_after)
        # kubectl reads no Status during discovery, and would give the reason as "unknown".
        if (
            audit.call
            and audit.call.needs is Needs.SIGN_IN
            and not audit.call.resource
            and refusal.code != 404
        ):
            response.headers["Warning"] = warning(refusal.message)
        return response


def _is_stream(call: Call) -> bool:
    subresource = call.resource.subresource if call.resource else ""
    return call.verb == "watch" or subresource in ("log", "exec", "attach", "portforward")


def _as_refusal(error: Exception, audit_id: str) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, UnreachableError):
        return Refusal(503, f"{error}; try again shortly", retry_after=1)
    if isinstance(error, ApiError) and error.lost_etcd:
        return Refusal(503, "the Kubernetes API server cannot reach etcd; try again shortly", retry_after=1)
    if isinstance(error, ApiError):
        logger.error("the API server refused the proxy in request %s: %s", audit_id, error)
        return Refusal(
            503, f"the API server refused the proxy itself ({error.code}); an admin can see why in its log"
        )
    logger.error("request %s failed", audit_id, exc_info=error)
    return Refusal(500, f"the proxy failed; an admin can find request {audit_id} in its log")
