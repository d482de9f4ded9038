"""Makes HTTPS calls to the proxy with only the standard library, which halves a command's time."""

import contextlib
import dataclasses
import functools
import http.client
import json
import re
import selectors
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, cast
from urllib.parse import quote, urlencode, urlsplit

from paddle_core import __version__, names
from paddlecloud import errors, transport
from paddlecloud.config import token_file, token_renewal
from paddlecloud.config.settings import Settings
from paddlecloud.config.settings import load as load_settings
from paddlecloud.config.token_file import StoredToken
from paddlecloud.errors import Error, NotSignedIn, Refused, Unreachable
from paddlecloud.progress import Hint, Reporter

Object = dict[str, Any]

# This is the reason of an Unreachable whose cause is the server's certificate.
UNTRUSTED = "UntrustedCertificate"

# This is above the proxy's own longest wait, so that the proxy's explanation arrives.
_ANSWER_SECONDS = 90
# The proxy may have to copy a very large file before it answers.
_SLOW_ANSWER_SECONDS = 6 * 3600
_RETRIES = 3
_IDLE_SECONDS = 5
_PAGE_SIZE = "500"


def route(*steps: str) -> str:
    """Build the path of one of the proxy's own routes. Each step stays one segment, whatever it holds."""
    return "/paddle/v1" + "".join(f"/{quote(step, safe='', errors='replace')}" for step in steps)


def connect(
    kubeconfig: Path | None, datacenter: str | None, reporter: Reporter, *, interactive: bool = False
) -> "Connection":
    """Load the user's settings, and connect as they say."""
    settings = load_settings(kubeconfig, datacenter)
    connection = Connection(settings, reporter, interactive=interactive)
    # An outside identity's name is not a namespace, and only the proxy knows whether it was granted one.
    if not settings.namespace and (settings.sso or not connection.token.startswith("paddle.")):
        connection.settings = dataclasses.replace(settings, namespace=connection.me.get("namespace", ""))
    return connection


class Connection:
    """A pool of connections to one proxy. Only an `interactive` one lets a credential plugin prompt."""

    def __init__(
        self, settings: Settings, reporter: Reporter | None = None, *, interactive: bool = False
    ) -> None:
        self.settings = settings
        self.reporter = reporter or Reporter()
        self._interactive = interactive
        self._idle: list[tuple[float, http.client.HTTPConnection]] = []
        try:
            url = urlsplit(settings.server)
            if url.scheme != "https" or not url.hostname or url.username:
                raise ValueError
            self._host, self._port, self._prefix = url.hostname, url.port or 443, url.path
        except ValueError:
            raise Error("the server's address must be of the form https://HOST[:PORT][/PATH]") from None
        self._load_credentials()
        self._renewing = threading.Lock()
        self._rejection: NotSignedIn | None = None
        self._renewer = settings.sso and token_renewal.Renewer(settings.sso, self._refresh)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the idle sockets. A later call opens a new one."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[1].close()

    @property
    def token(self) -> str:
        """The token in use. It differs from the settings' once that one has been renewed."""
        return self.sso_token().token if self._renewer else self._token or self._renew("")

    def sso_token(self) -> StoredToken:
        """Return the token of the single sign-on that this connection uses, renewed if that is due."""
        assert self._renewer
        return self._renewer.current()

    @functools.cached_property
    def me(self) -> Object:
        """The caller's name and roles, and the datacenter's name."""
        me = self.call("GET", route("me"))
        if not {"name", "datacenter", "token", "roles"} <= me.keys():
            raise self._unexpected_answer(200)
        return me

    def default_namespace(self) -> str:
        """Return the namespace for a call that names none."""
        if not (namespace := self.settings.namespace or self.me.get("namespace", self.me["name"])):
            if notice := self.me.get("notice"):
                raise Error(notice)
            raise Error("you have no one namespace of your own", reason=Hint.NO_NAMESPACE)
        return str(namespace)

    def sign_in(self, username: str, password: str) -> str:
        """Trade a password for a new token."""
        if not names.is_dns_label(username):
            raise NotSignedIn(
                "a username has only lower-case letters, digits and '-', and is no e-mail address;"
                " ask an admin for yours"
            )
        token = self.call("POST", route("login"), {"username": username, "password": password}).get("token")
        if not token_file.is_sendable(token):
            raise self._unexpected_answer(200)
        return str(token)

    def request_sso_token(self, grant: Object) -> tuple[StoredToken, str]:
        """Trade a code or a refresh token for a token. Return it with the proxy's notice, if there is one."""
        from email.utils import parsedate_to_datetime

        body, headers = json.dumps(grant).encode(), {"Content-Type": "application/json"}
        with self.open("POST", route("sso", "token"), body, headers=headers) as reply:
            answer = _parse_object(reply.read()) or {}
        try:
            date = reply.headers.get("Date")
            now = parsedate_to_datetime(date).timestamp() if date else time.time()
            return token_renewal.read_answer(answer, now), str(answer.get("notice") or "")
        except ValueError:
            raise self._unexpected_answer(reply.status) from None

    def call(
        self,
        method: str,
        target: str,
        body: Object | bytes | None = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        slow_answer: bool = False,
        on_warning: Callable[[str], None] | None = None,
    ) -> Object:
        """Send a request, and return the JSON object that answers it. `on_warning` gets its warnings."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {} if data is None else {"Content-Type": content_type}
        with self.open(method, target, data, query=query, headers=headers, slow_answer=slow_answer) as reply:
            value = _parse_object(reply.read())
        if value is None:
            raise self._unexpected_answer(reply.status)
        if on_warning:
            for text in reply.warnings():
                on_warning(text)
        return value

    @contextlib.contextmanager
    def open(
        self,
        method: str,
        target: str,
        body: bytes | Iterable[bytes] | None = None,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        no_timeout: bool = False,
        slow_answer: bool = False,
    ) -> Iterator["Reply"]:
        """Send a request, and give its successful answer with the body unread.

        `no_timeout` is for a stream that may be silent for long. `slow_answer` extends the limit once the
        body is sent. Any number of threads may call this. A socket whose answer was read to its end is used
        again. A body that is a stream cannot be sent twice, so after a renewal the caller must repeat it.
        """
        target = self._prefix + target + (f"?{urlencode(query, errors='replace')}" if query else "")
        all_headers = {"User-Agent": f"paddlectl/{__version__}", **(headers or {})}
        token, renewed = self.token, False
        for retries in reversed(range(_RETRIES + 1)):
            all_headers |= {"Authorization": f"Bearer {token}"} if token else {}
            with translate_network_errors(self.settings.server):
                connection = self._take_socket()
            try:
                with translate_network_errors(self.settings.server):
                    connection.sock.settimeout(None if no_timeout else _ANSWER_SECONDS)
                    # A server that refuses a large body may close before it is all sent, and says why.
                    with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                        connection.request(method, target, body, all_headers)
                    if slow_answer:
                        connection.sock.settimeout(_SLOW_ANSWER_SECONDS)
                    response = connection.getresponse()
                reply = Reply(response, self.settings.server)
                if reply.status < 300:
                    yield reply
                    if response.isclosed() and connection.sock:
                        self._idle.append((time.monotonic(), connection))
                        connection = None
                    return
                refusal, pause = reply.read(2**22), reply.headers.get("Retry-After", "")
            finally:
                if connection:
                    connection.close()
            # The proxy says 401 or 429 before it does anything, so even a write is safe to repeat.
            if (
                retries
                and reply.status == 401
                and (self.settings.password or self.settings.plugin or self.settings.sso)
                and not renewed
            ):
                token, renewed = self._renew(token), True
                if not isinstance(body, bytes | None):
                    raise Refused("the token was renewed during the upload", 401)
                continue
            if not (retries and reply.status == 429 and pause.isdigit() and int(pause) <= 2):
                raise self.read_refusal(reply.status, refusal, pause)
            time.sleep(int(pause))

    def items(self, target: str, **selectors: str) -> Iterator[Object]:
        """Yield the items of every page of a Kubernetes list."""
        query = {**selectors, "limit": _PAGE_SIZE}
        while True:
            page = self.call("GET", target, query=query)
            if not {"items", "metadata"} <= page.keys():
                raise self._unexpected_answer(200)
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def dial(self) -> ssl.SSLSocket:
        """Open a socket to the proxy that is the caller's own, for a protocol other than HTTP."""
        with translate_network_errors(self.settings.server):
            return cast(ssl.SSLSocket, transport.dial(self._host, self._port, self._tls, self.settings).sock)

    def read_refusal(self, code: int, body: bytes, retry_after: str) -> Error:
        """Build the exception for an answer that is no success."""
        status = _parse_object(body)
        if status is None or status.get("kind") != "Status":
            return self._unexpected_answer(code)
        refusal = errors.from_status(code, status, retry_after)
        return {401: NotSignedIn(refusal.message), 503: Unreachable(refusal.message)}.get(code, refusal)

    def _load_credentials(self) -> None:
        settings = self.settings
        if settings.plugin:
            from paddlecloud.config import exec_plugins

            settings = exec_plugins.run(settings, has_terminal=self._interactive)
        self._tls, self._token = transport.tls_context(settings), settings.token

    def _renew(self, refused_token: str) -> str:
        """Get a new token in whichever way the settings allow, once for all threads that were refused."""
        if self._renewer:
            return self._renewer.current(refused_token).token
        settings = self.settings
        with self._renewing:
            if self._rejection:
                raise self._rejection
            # A plugin that gives only a certificate leaves the token empty, and is not asked again.
            if settings.plugin and refused_token and self._token == refused_token:
                self._load_credentials()
            if self._token != refused_token or not (settings.password and settings.config):
                return self._token
            try:
                with Connection(settings.with_only("")) as anonymous:
                    self._token = anonymous.sign_in(settings.username, settings.password)
            except NotSignedIn as error:
                self._rejection = NotSignedIn(f"cannot sign in with {settings.source}: {error.message}")
                raise self._rejection from None
            try:
                token_file.save(
                    settings.config,
                    settings.server,
                    settings.username,
                    token_file.StoredToken(self._token, True),
                )
            except Error as error:
                self.reporter.warn(f"every command will sign in anew: {error.message}")
            return self._token

    def _refresh(self, refresh_token: str) -> StoredToken:
        with Connection(self.settings.with_only("")) as anonymous:
            stored, _ = anonymous.request_sso_token({"refresh_token": refresh_token})
        assert stored.sso
        # A provider that does not rotate refresh tokens sends no new one.
        grant = dataclasses.replace(stored.sso, refresh_token=stored.sso.refresh_token or refresh_token)
        return dataclasses.replace(stored, sso=grant)

    def _unexpected_answer(self, code: int) -> Unreachable:
        return Unreachable(f"{self.settings.server} answered {code}, and not as PaddleCloud's proxy does")

    def _take_socket(self) -> Any:
        with contextlib.suppress(IndexError):
            while True:
                since, connection = self._idle.pop()
                # A socket that is readable while idle has been closed by the other end.
                if time.monotonic() - since < _IDLE_SECONDS and not _is_readable(connection.sock):
                    return connection
                connection.close()
        return transport.dial(self._host, self._port, self._tls, self.settings)


class Reply:
    """An answer's body. Reading it raises Unreachable when the connection breaks or the body is cut short."""

    def __init__(self, response: http.client.HTTPResponse, server: str) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._server = server

    def warnings(self) -> list[str]:
        """Return the texts of the Warning headers. They are UTF-8, which http.client has read as Latin-1."""
        headers = ", ".join(self.headers.get_all("Warning", [])).encode("latin-1").decode(errors="replace")
        quoted = re.findall(r'299 \S+ "((?:[^"\\]|\\.)*)"', headers)
        return [re.sub(r"\\(.)", r"\1", text) for text in quoted]

    def read(self, limit: int | None = None) -> bytes:
        with translate_network_errors(self._server):
            data = self._response.read(limit)
            if limit and not data and self._response.length:
                raise http.client.IncompleteRead(b"")
            return data

    def line(self, limit: int) -> bytes:
        """Read one line, including its newline. The result is empty at the end of the body."""
        with translate_network_errors(self._server):
            line = self._response.readline(limit)
        # Only `read` can tell a broken connection from the end of the body.
        return line if line.endswith(b"\n") else line + self.read(1)

    def chunks(self) -> Iterator[bytes]:
        """Yield each piece of the body as soon as it arrives."""
        with translate_network_errors(self._server):
            while chunk := self._response.read1(2**16):
                yield chunk
        self.read(1)

    def lines(self) -> Iterator[bytes]:
        """Yield each line as soon as it is complete, without its newline."""
        pending = b""
        for chunk in self.chunks():
            *whole, pending = (pending + chunk).split(b"\n")
            yield from whole
        if pending:
            yield pending


@contextlib.contextmanager
def translate_network_errors(server: str) -> Iterator[None]:
    """Turn the errors of sockets, TLS and HTTP into Unreachable."""
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise Unreachable(
            f"the certificate of {server} is not trusted: {error.verify_message}", reason=UNTRUSTED
        ) from None
    except ssl.SSLError as error:
        cause = (getattr(error, "reason", None) or "the connection was cut").lower().replace("_", " ")
        raise Unreachable(f"cannot reach {server}: TLS failed: {cause}") from None
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        raise Unreachable(
            f"cannot reach {server}: {getattr(error, 'strerror', None) or type(error).__name__}"
        ) from None


def _is_readable(sock: Any) -> bool:
    """Ask a selector, since select() fails in a program that has over 1,024 files open."""
    with selectors.DefaultSelector() as selector:
        selector.register(sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _parse_object(data: bytes) -> Object | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
