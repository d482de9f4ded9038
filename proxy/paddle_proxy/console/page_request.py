"""One request for a page: who asks, what their form holds, and the ways to answer."""

import dataclasses
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl, quote, unquote

from aiohttp import web

from paddle_core import names, problems
from paddle_proxy.accounts import tokens
from paddle_proxy.api.route_table import Route
from paddle_proxy.base import cookies
from paddle_proxy.base.calls import CLUSTER_RESOURCES, JOBS, Needs, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client, csrf, renderer
from paddle_proxy.kube import access_reviews
from paddle_proxy.middleware.request_context import SMALL_BODY, RequestContext
from paddle_proxy.services import authorization

ROWS = 50
_FORM = "application/x-www-form-urlencoded"
_MAX_FIELDS = 64
_MAX_NOTE = 300

_T = TypeVar("_T")


@dataclass(frozen=True)
class Slice(Generic[_T]):
    """One page of a long table."""

    rows: Sequence[_T]
    number: int
    last: int
    total: int


class PageRequest:
    def __init__(self, context: RequestContext) -> None:
        self.context = context
        self.state = context.state
        self.console = context.settings.console
        self.api = api_client.Client(context)
        self.query, self.parts = context.call.query, context.call.parts
        self.form: dict[str, str] = {}
        # Why the form was refused. Its page is shown again, with what was typed.
        self.error: Refusal | None = None
        # In the answer to a form: the page that the form is on.
        self.address = ""
        self._secret = csrf.secret_of(context) or secrets.token_urlsafe(32)

    @property
    def user(self) -> str:
        return self.context.user if self.context.caller else ""

    @property
    def proof(self) -> str:
        return csrf.proof(self._secret)

    @property
    def server(self) -> str:
        """For what only this visitor sees. Mail never takes the host from a request."""
        return self.console.public_url or f"https://{self.context.request.host}"

    @property
    def chosen(self) -> str:
        """The namespace that the address names, for links to carry on."""
        return self.parts.get("namespace") or self.query.get("namespace", "")

    @property
    def by_script(self) -> bool:
        """Then only the page's live parts are seen."""
        return "X-Requested-With" in self.context.request.headers

    def field(self, name: str) -> str:
        return self.form.get(name, "").strip()

    def count(self, name: str, what: str) -> int:
        if not ((text := self.field(name)).isascii() and text.isdigit() and len(text) < 10):
            raise Refusal(422, f"{problems.quote(text)} is not {what}")
        return int(text)

    def may(self, verb: str, resource: Resource | str, namespace: str = "") -> bool:
        """Only to leave out a button that would fail. The call behind it is checked in any case."""
        resource = Resource.read(resource) if isinstance(resource, str) else resource
        if not namespace and resource not in CLUSTER_RESOURCES:
            return False
        call = access_reviews.question(verb, resource, namespace)
        return authorization.can_i(self.state, self.context.subject, call).allowed

    def namespaces(self, verb: str = "list", resource: Resource = JOBS) -> list[str]:
        """Where the visitor may do this, their own first."""
        reach = self.state.policy.current.policy.allowed_namespaces(self.context.subject, str(resource), verb)
        candidates = self.state.accounts.all if reach.everywhere else reach.named
        found = (name for name in candidates if name in reach and self.state.accounts.is_tenant(name))
        return sorted(found, key=lambda name: (name != self.user, name))

    def namespace(self, choices: Sequence[str]) -> str:
        """The one that was asked for, or else the first choice. Empty for someone who has none."""
        asked = self.chosen.strip().removeprefix("*")
        if asked and not names.is_dns_label(asked):
            raise Refusal(400, f"{problems.quote(asked)} is not a valid name for a namespace")
        return asked or (choices[0] if choices else "")

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else default

    def slice(self, rows: Sequence[_T], size: int = ROWS) -> Slice[_T]:
        last = max(1, -(-len(rows) // size))
        number = min(max(self.number("page", 1), 1), last)
        return Slice(rows[(number - 1) * size : number * size], number, last, len(rows))

    def show(self, template: str, **values: Any) -> web.Response:
        request, status = self.context.request, self.error.code if self.error else 200
        note = "" if self.by_script else unquote(cookies.get(request, cookies.NOTE))
        response = renderer.page(template, status, visit=self, error=self.error, note=note, **values)
        if note:
            cookies.drop(response, cookies.NOTE)
        if not self.user:
            cookies.put(response, cookies.FORM, self._secret)
        return response

    def go(self, location: str, note: str = "") -> web.Response:
        response = renderer.redirect(location)
        if note:
            cookies.put(response, cookies.NOTE, quote(tokens.redact(note)[:_MAX_NOTE], safe=""), 60)
        return response

    def fail(self, refusal: Refusal) -> None:
        """A lost session is the pipeline's to answer."""
        if refusal.code == 401 and self.user:
            raise refusal
        self.error = refusal
        self.context.audit.note(refusal)

    async def read_form(self, limit: int) -> None:
        csrf.check_origin(self.context)
        data = await self.context.body(limit, _FORM)
        try:
            pairs = parse_qsl(data.decode(), True, errors="strict", max_num_fields=_MAX_FIELDS)
        except ValueError:
            raise Refusal(400, f"a form must be UTF-8, with at most {_MAX_FIELDS} fields") from None
        # A browser sends every line ending as CRLF.
        self.form = {name: value.replace("\r\n", "\n") for name, value in pairs}
        csrf.check_proof(self.context, self.form.get(csrf.FIELD, ""))


View = Callable[[PageRequest], Awaitable[web.StreamResponse]]


def page(path: str, view: View, *parameters: str, needs: Needs, verb: str = "") -> Route:
    async def handler(context: RequestContext) -> web.StreamResponse:
        return await _or_failure(view, PageRequest(context))

    return Route("GET", renderer.TOP + path, handler, needs, None, verb, parameters, browser=True)


def action(path: str, act: View, shown: Route, again: View, limit: int = SMALL_BODY) -> Route:
    """A form on the page `shown`, which `again` renders when the form is refused."""

    async def handler(context: RequestContext) -> web.StreamResponse:
        visit = PageRequest(context)
        visit.address = renderer.url(*shown.path.format(**visit.parts).split("/")[2:], **visit.query)
        try:
            await visit.read_form(limit)
            return await act(visit)
        except Refusal as refusal:
            visit.fail(refusal)
        return await _or_failure(again, visit)

    return dataclasses.replace(shown, method="POST", path=shown.path + path, handler=handler)


def declared(route: Route, needs: Needs, verb: str, resource: Resource) -> Route:
    """For a form that changes a store itself, so that no API route authorizes or audits the change."""
    return dataclasses.replace(route, needs=needs, verb=verb, resource=resource)


async def _or_failure(view: View, visit: PageRequest) -> web.StreamResponse:
    try:
        return await view(visit)
    except Refusal as refusal:
        if "json" in visit.context.request.headers.get("Accept", ""):
            raise
        visit.fail(visit.error or refusal)
        return visit.show("failure")
