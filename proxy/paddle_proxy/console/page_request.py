"""One request for a console page: its form, the guard against forged forms, and the ways to answer."""

import dataclasses
import hashlib
import hmac
import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from aiohttp import web

from paddle_core import names, problems
from paddle_proxy.base import cookies
from paddle_proxy.base.calls import CLUSTER_RESOURCES, JOBS, Resource
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.services import authorization, users
from paddle_proxy.services.operations import Operation
from paddle_proxy.web.request import Request

T = TypeVar("T")

ROWS = 50
CSRF_FIELD = "proof"
CSRF_HEADER = "X-Paddle-Proof"

_FORM_TYPE = "application/x-www-form-urlencoded"
_MAX_FIELDS = 64
# This is counted after escaping, and leaves room in the 4 KiB that browsers and Ingresses allow.
_MAX_NOTE = 2400
_NOTE_SECONDS = 60


@dataclass(frozen=True)
class Pagination(Generic[T]):
    """One page of a long table."""

    rows: Sequence[T]
    number: int
    last: int
    total: int


class PageRequest:
    """Views receive this, and templates see it as `page`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.context = request.context
        self.console = request.context.settings.console
        self.query, self.parts = request.query, request.parts
        self.form: dict[str, str] = {}
        # Why the form was refused. Its page is then shown again, with what was typed.
        self.error: Refusal | None = None
        # In the answer to a form, the address of the page that the form is on.
        self.address = ""
        self._cookie_secret = cookies.get(request.http, cookies.SESSION if self.user else cookies.FORM)
        self._secret = self._cookie_secret or secrets.token_urlsafe(32)

    @property
    def user(self) -> str:
        return self.context.user if self.context.signed_in else ""

    @property
    def csrf_token(self) -> str:
        """A form sends this back to prove that it is ours. Only a reader of the cookie can compute it."""
        return hashlib.sha256(f"form {self._secret}".encode()).hexdigest()

    @property
    def server(self) -> str:
        """The site's URL, for text that only this visitor sees. Mail never takes the host from a request."""
        return self.console.public_url or f"https://{self.request.http.host}{self.console.path_prefix}"

    @property
    def chosen(self) -> str:
        """The namespace that the address names, which links to other pages keep."""
        return self.parts.get("namespace") or self.query.get("namespace", "")

    @property
    def is_refresh(self) -> bool:
        """Whether a script is fetching the page again, in which case only its live parts are seen."""
        return "X-Requested-With" in self.request.http.headers

    def field(self, name: str) -> str:
        return self.form.get(name, "").strip()

    def number_field(self, name: str, what: str) -> int:
        if not ((text := self.field(name)).isascii() and text.isdigit() and len(text) < 10):
            raise Refusal(422, f"{problems.quote(text)} is not {what}")
        return int(text)

    def number_parameter(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else default

    def can(self, verb: str, resource: Resource | str, namespace: str = "") -> bool:
        """Say whether to show a button. The operation behind it is authorized in any case."""
        resource = Resource.read(resource) if isinstance(resource, str) else resource
        if not namespace and resource not in CLUSTER_RESOURCES:
            return False
        return authorization.review(self.context, verb, resource, namespace).allowed

    def namespaces(self, verb: str = "list", resource: Resource = JOBS) -> list[str]:
        """List the namespaces in which the visitor may do this, with their own first."""
        allowed = authorization.allowed_namespaces(self.context, verb, resource)
        return sorted(allowed, key=lambda name: name != self.user)

    def namespace(self, choices: Sequence[str]) -> str:
        """Return the namespace that was asked for, or else the first choice, or else nothing."""
        asked = self.chosen.strip().removeprefix("*")
        if asked and not names.is_dns_label(asked):
            raise Refusal(400, f"{problems.quote(asked)} is not a valid name for a namespace")
        return asked or (choices[0] if choices else "")

    def paginate(self, rows: Sequence[T], size: int = ROWS) -> Pagination[T]:
        last = max(1, -(-len(rows) // size))
        number = min(max(self.number_parameter("page", 1), 1), last)
        return Pagination(rows[(number - 1) * size : number * size], number, last, len(rows))

    def render(self, template: str, **values: Any) -> web.Response:
        note = "" if self.is_refresh else unquote(cookies.get(self.request.http, cookies.NOTE))
        status = self.error.code if self.error else 200
        response = renderer.render(template, status, page=self, error=self.error, note=note, **values)
        if note:
            cookies.drop(response, cookies.NOTE)
        if not self.user:
            cookies.put(response, cookies.FORM, self._secret)
        return response

    def redirect(self, location: str, note: str = "") -> web.Response:
        """Go to another page, which shows the note once."""
        response = renderer.redirect(location)
        if note:
            cookies.put(response, cookies.NOTE, _escape_note(users.hide_tokens(note)), _NOTE_SECONDS)
        return response

    def fail(self, refusal: Refusal) -> None:
        """Record the error for the page to show. For an ended session, the pipeline redirects."""
        if refusal.code == 401 and self.user:
            raise refusal
        self.error = refusal
        self.context.audit.note_refusal(refusal)

    def declare(self, operation: Operation) -> None:
        """Make the request's own audit line that of this operation."""
        self.context = dataclasses.replace(self.context, route_operation=operation)

    async def read_form(self, limit: int) -> None:
        self.check_origin()
        data = await self.request.body(limit, _FORM_TYPE)
        try:
            pairs = parse_qsl(data.decode(), True, errors="strict", max_num_fields=_MAX_FIELDS)
        except ValueError:
            raise Refusal(400, f"a form must be UTF-8, with at most {_MAX_FIELDS} fields") from None
        # A browser sends every line ending as CRLF.
        self.form = {name: value.replace("\r\n", "\n") for name, value in pairs}
        self.check_csrf_token(self.form.get(CSRF_FIELD, ""))

    def check_origin(self) -> None:
        """SameSite alone would let in another port or a sibling domain, such as a job's web server."""
        headers = self.request.http.headers
        if "Sec-Fetch-Site" in headers:
            is_ours = headers["Sec-Fetch-Site"] in ("same-origin", "none")
        else:
            hosts = (headers.get("Host"), urlsplit(self.console.public_url).netloc)
            is_ours = "Origin" not in headers or headers["Origin"] in [
                f"https://{host}" for host in hosts if host
            ]
        if not is_ours:
            raise Refusal(403, "this request came from another site, so nothing was changed")

    def check_csrf_token(self, given: str) -> None:
        if not (self._cookie_secret and given.isascii() and hmac.compare_digest(given, self.csrf_token)):
            raise Refusal(403, "this form is from an earlier sign-in, or cookies are off; send it again")


def _escape_note(note: str) -> str:
    """Escape a note for its cookie, and mark the place if it has to be cut."""
    letters = [quote(letter, safe="") for letter in note[: _MAX_NOTE + 1]]
    count = sum(length <= _MAX_NOTE for length in itertools.accumulate(map(len, letters)))
    return "".join(letters[:count]) + ("..." if count < len(note) else "")
