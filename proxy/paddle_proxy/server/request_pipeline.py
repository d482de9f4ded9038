"""The stages of every request, in order: parse, authenticate, rate limit, authorize, handle and audit."""

import asyncio

from aiohttp import web

from paddle_proxy.base import client_addresses, identities, path_prefix, refusals, request_parser
from paddle_proxy.base.audit import CLIENT_LEFT, AuditEntry
from paddle_proxy.base.calls import Needs
from paddle_proxy.base.identities import Caller
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.middleware.audit_log import AuditLog
from paddle_proxy.middleware.authentication import Authenticator
from paddle_proxy.middleware.rate_limiter import RateLimiter
from paddle_proxy.server import router
from paddle_proxy.services import authorization
from paddle_proxy.services.context import Context
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.services.replica_state import State
from paddle_proxy.web.request import Request, json_response


class RequestPipeline:
    def __init__(self, state: State, audit_log: AuditLog, settings: Settings) -> None:
        self._settings = settings
        self._state = state
        self._audit_log = audit_log
        self._authenticator = Authenticator(state.accounts, state.guests, settings.oidc, settings.sso)
        self._limiter = RateLimiter(settings.rate, settings.max_requests, settings.max_streams)

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        if trusted := self._settings.trusted_proxies:
            hops = http.headers.getall("X-Forwarded-For", ())
            http = http.clone(remote=client_addresses.client(http.remote or "", hops, trusted))
        path_prefix.current.set(self._settings.console.path_prefix)
        target = path_prefix.remove(http.raw_path)
        audit = AuditEntry(self._audit_log, _source(http), http.method, target.partition("?")[0])
        try:
            response = await self._run_stages(http, target, audit)
        except asyncio.CancelledError:
            audit.write(CLIENT_LEFT)
            raise
        except Exception as error:
            refusal = refusals.from_exception(error, audit.id)
            if renderer.wants_error_page(http):
                audit.note_refusal(refusal)
                response = renderer.error_page(http, refusal)
            else:
                response = _status_response(audit, refusal)
        audit.write(response.status)
        if self._state.draining:
            # The client's next connection goes to another replica.
            response.force_close()
        return response

    def malformed(self, http: web.BaseRequest) -> web.StreamResponse:
        """Answer bytes that were not HTTP. They may hold a token, so they are not logged or sent back."""
        audit = AuditEntry(self._audit_log, _source(http), "", "")
        return _status_response(
            audit,
            Refusal(400, "the request is not valid HTTP, or has a URL over 8 KiB or a header over 32 KiB"),
        )

    async def _run_stages(self, http: web.BaseRequest, target: str, audit: AuditEntry) -> web.StreamResponse:
        try:
            match = router.match(http.method, target)
            call = audit.call = match.call
            if self._audit_log.failing:
                raise Refusal(
                    503, "the proxy cannot write its audit log, so it serves nothing", retry_after=1
                )
            caller = None if call.needs is Needs.NOTHING else await self._authenticate(http, match)
        except Refusal:
            await self._limiter.charge_address(audit.source)
            raise
        request = Request(http, call, match.parts, self._context(http, match, caller, audit))
        if caller is None:
            await self._limiter.charge_address(audit.source)
            audit.allowed, audit.rule = True, "anyone"
            return await match.handler(request)

        audit.user, audit.token = caller.name, caller.token.id
        audit.groups = identities.groups_of(request.context.subject)
        await self._limiter.charge_user(caller.name)
        # The operation authorizes again. This first check spares reading the body of a forbidden request.
        authorization.require(request.context, call)
        request_parser.check_headers(http.headers, call, in_browser=request.context.in_browser)
        slots = await self._limiter.take_slot(caller.name, call)
        try:
            return await match.handler(request)
        finally:
            slots.give_back(caller.name)

    async def _authenticate(self, http: web.BaseRequest, match: router.Match) -> Caller:
        self._state.require_ready()
        if match.route and match.route.browser:
            return await self._authenticator.by_cookie(http)
        return await self._authenticator.by_token_or_certificate(http)

    def _context(
        self, http: web.BaseRequest, match: router.Match, caller: Caller | None, audit: AuditEntry
    ) -> Context:
        if match.route and match.route.browser:
            operation = match.route.operation
            return Context(self._state, self._settings, caller, audit, "paddle-console", True, operation)
        return Context(self._state, self._settings, caller, audit, http.headers.get("User-Agent", ""))


def _source(http: web.BaseRequest) -> str:
    return client_addresses.plain(http.remote or "")


def _status_response(audit: AuditEntry, refusal: Refusal) -> web.StreamResponse:
    audit.note_refusal(refusal)
    audit.write(refusal.code)
    response = json_response(refusal.status(), refusal.code)
    if refusal.retry_after:
        response.headers["Retry-After"] = str(refusal.retry_after)
    # kubectl reads no Status during discovery, and would give the reason as "unknown".
    if audit.call and audit.call.needs is Needs.SIGN_IN and not audit.call.resource and refusal.code != 404:
        response.headers["Warning"] = refusals.warning_header(refusal.message)
    return response
