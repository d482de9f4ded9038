"""HTTPS calls to the proxy, with the standard library alone: importing more would double a command's time."""

import contextlib
import dataclasses
import functools
import http.client
import json
import select
import ssl
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from paddle_core import __version__, names
from paddlectl import terminal, token_file, transport
from paddlectl.errors import Failure, NotSignedIn, Refused, Unreachable
from paddlectl.settings import Settings

Object = dict[str, Any]

# Above the proxy's own longest wait, so that its explanation arrives.
_ANSWER_SECONDS = 90
_RETRIES = 3
_IDLE_SECONDS = 5
_PAGE = "500"


def path(*steps: str) -> str:
    """One of the proxy's own routes. Each step stays one segment, whatever it holds."""
    return "/paddle/v1" + "".join(f"/{quote(step, safe='', errors='replace')}" for step in steps)


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._idle: list[tuple[float, http.client.HTTPConnection]] = []
        try:
            url = urlsplit(settings.server)
            if url.scheme != "https" or not url.hostname or url.username:
                raise ValueError
            self._host, self._port, self._prefix = url.hostname, url.port or 443, url.path
        except ValueError:
            raise Failure("the server's address must be of the form https://HOST[:PORT]") from None
        self._adopt_credentials()
        self._renewing = threading.Lock()
        self._rejection: NotSignedIn | None = None

    @property
    def token(self) -> str:
        """The one in use, which is newer than the settings' after a stored password has replaced it."""
        return self._token or self._renew("")

    @functools.cached_property
    def me(self) -> Object:
        """The caller's name and roles, and the datacenter's name."""
        me = self.call("GET", path("me"))
        if not {"name", "datacenter", "token", "roles"} <= me.keys():
            raise self._stranger(200)
        return me

    @property
    def home(self) -> str:
        """The namespace for a command that names none."""
        if not (found := self.settings.namespace or self.me.get("namespace", self.me["name"])):
            raise Failure("you have no one namespace of your own; name one with --namespace")
        return str(found)

    def sign_in(self, username: str, password: str) -> str:
        """A new token."""
        if not names.is_dns_label(username):
            raise NotSignedIn(
                "a username has only lower-case letters, digits and '-', and is no e-mail address;"
                " ask an admin for yours"
            )
        token = self.call("POST", path("login"), {"username": username, "password": password}).get("token")
        if not token_file.is_sendable(token):
            raise self._stranger(200)
        return str(token)

    def call(
        self,
        method: str,
        target: str,
        body: Object | bytes | None = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Object:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {} if data is None else {"Content-Type": content_type}
        with self.open(method, target, data, query=query, headers=headers) as reply:
            value = _json(reply.read())
        if value is None:
            raise self._stranger(reply.status)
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
        patient: bool = False,
    ) -> Iterator["Reply"]:
        """A successful answer, with its body unread. `patient` is for a stream that may be silent for long.

        Any number of threads may call this. A connection whose answer was read to its end is used again.
        """
        target = self._prefix + target + (f"?{urlencode(query, errors='replace')}" if query else "")
        sent = {"User-Agent": f"paddlectl/{__version__}", **(headers or {})}
        token, renewed = self.token, False
        for retries in reversed(range(_RETRIES + 1)):
            sent |= {"Authorization": f"Bearer {token}"} if token else {}
            with failures(self.settings.server):
                connection = self._take()
            try:
                with failures(self.settings.server):
                    connection.sock.settimeout(None if patient else _ANSWER_SECONDS)
                    # A server that refuses a large body may close before it is all sent, and says why.
                    with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                        connection.request(method, target, body, sent)
                    response = connection.getresponse()
                reply = Reply(response, self.settings.server)
                if reply.status < 300:
                    yield reply
                    if response.isclosed() and connection.sock:
                        self._idle.append((time.monotonic(), connection))
                        connection = None
                    return
                status, pause = _json(reply.read(2**22)), reply.headers.get("Retry-After", "")
            finally:
                if connection:
                    connection.close()
            # The proxy says 401 or 429 before it does anything, so even a write is safe to repeat.
            if (
                retries
                and reply.status == 401
                and (self.settings.password or self.settings.plugin)
                and not renewed
            ):
                token, renewed = self._renew(token), True
                continue
            if not (retries and reply.status == 429 and pause.isdigit() and int(pause) <= 2):
                raise self._refusal(reply.status, status)
            time.sleep(int(pause))

    def items(self, target: str, **selectors: str) -> Iterator[Object]:
        """Every page of a Kubernetes list."""
        query = {**selectors, "limit": _PAGE}
        while True:
            page = self.call("GET", target, query=query)
            if not {"items", "metadata"} <= page.keys():
                raise self._stranger(200)
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def _adopt_credentials(self) -> None:
        used = self.settings
        if used.plugin:
            from paddlectl import exec_plugins

            used = exec_plugins.run(used)
        self._tls, self._token = transport.tls_context(used), used.token

    def _renew(self, refused: str) -> str:
        """Signs in with the config's password: once, however many threads find the token wanting."""
        used = self.settings
        with self._renewing:
            if self._rejection:
                raise self._rejection
            # A plugin that gives only a certificate leaves the token empty, and is not asked again.
            if used.plugin and refused and self._token == refused:
                self._adopt_credentials()
            if self._token != refused or not (used.password and used.config):
                return self._token
            try:
                anonymous = Connection(dataclasses.replace(used, token="", password=""))
                self._token = anonymous.sign_in(used.username, used.password)
            except NotSignedIn as error:
                self._rejection = NotSignedIn(f"cannot sign in with {used.source}: {error.message}")
                raise self._rejection from None
            try:
                token_file.keep(
                    used.config, used.server, used.username, token_file.StoredToken(self._token, True)
                )
            except Failure as error:
                terminal.warn(f"every command will sign in anew: {error.message}")
            return self._token

    def _stranger(self, code: int) -> Unreachable:
        return Unreachable(f"{self.settings.server} answered {code}, and not as PaddleCloud's proxy does")

    def _refusal(self, code: int, status: Object | None) -> Failure:
        if status is None or status.get("kind") != "Status":
            return self._stranger(code)
        refusal = Refused(code, status)
        return {401: NotSignedIn(refusal.message), 503: Unreachable(refusal.message)}.get(code, refusal)

    def _take(self) -> Any:
        with contextlib.suppress(IndexError):
            while True:
                since, connection = self._idle.pop()
                # One that is readable while idle has been closed by the other end.
                if (
                    time.monotonic() - since < _IDLE_SECONDS
                    and not select.select([connection.sock], [], [], 0)[0]
                ):
                    return connection
                connection.close()
        return transport.dial(self._host, self._port, self._tls, self.settings)


class Reply:
    """Reading fails with Unreachable when the connection breaks or the body is cut short."""

    def __init__(self, response: http.client.HTTPResponse, server: str) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._server = server

    def read(self, most: int | None = None) -> bytes:
        with failures(self._server):
            data = self._response.read(most)
            if most and not data and self._response.length:
                raise http.client.IncompleteRead(b"")
            return data

    def line(self, most: int) -> bytes:
        """With its ending, and nothing read beyond it; empty at the body's end."""
        with failures(self._server):
            line = self._response.readline(most)
        # Only `read` tells a cut from the end.
        return line if line.endswith(b"\n") else line + self.read(1)

    def chunks(self) -> Iterator[bytes]:
        """Each piece as soon as it arrives."""
        with failures(self._server):
            while chunk := self._response.read1(2**16):
                yield chunk
        self.read(1)

    def lines(self) -> Iterator[bytes]:
        """Each line as soon as it is whole, without its ending."""
        pending = b""
        for chunk in self.chunks():
            *whole, pending = (pending + chunk).split(b"\n")
            yield from whole
        if pending:
            yield pending


@contextlib.contextmanager
def failures(server: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise Unreachable(f"the certificate of {server} is not trusted: {error.verify_message}") from None
    except ssl.SSLError as error:
        cause = (getattr(error, "reason", None) or "the connection was cut").lower().replace("_", " ")
        raise Unreachable(f"cannot reach {server}: TLS failed: {cause}") from None
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        raise Unreachable(
            f"cannot reach {server}: {getattr(error, 'strerror', None) or type(error).__name__}"
        ) from None


def _json(data: bytes) -> Object | None:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
