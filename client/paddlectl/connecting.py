"""HTTPS calls to the proxy, with the standard library alone: importing more would double a command's time."""

import http.client
import json
import ssl
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from paddle_core import __version__
from paddlectl.errors import Failure, NotSignedIn, Refused, Unreachable
from paddlectl.settings import Settings

Object = dict[str, Any]

_CONNECT_SECONDS = 10
# Above the proxy's own longest wait, so that its explanation arrives.
_ANSWER_SECONDS = 90
_RETRIES = 3
_PAGE = "500"


def path(*steps: str) -> str:
    """One of the proxy's own routes. Each step stays one segment, whatever it holds."""
    return "/paddle/v1" + "".join(f"/{quote(step, safe='', errors='replace')}" for step in steps)


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            url = urlsplit(settings.server)
            if url.scheme != "https" or not url.hostname or url.username:
                raise ValueError
            self._host, self._port, self._prefix = url.hostname, url.port or 443, url.path
        except ValueError:
            raise Failure("the server's address must be of the form https://HOST[:PORT]") from None
        try:
            self._tls = ssl.create_default_context(cadata=settings.ca)
        except (ssl.SSLError, TypeError, ValueError):
            raise Failure("the CA in your settings is not a PEM certificate") from None
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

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
        target += f"?{urlencode(query, errors='replace')}" if query else ""
        for _ in range(_RETRIES + 1):
            code, pause, answer = self._exchange(method, target, data, content_type)
            # The proxy says 429 before it does anything, so even a write is safe to repeat.
            if code != 429 or not pause.isdigit() or int(pause) > 2:
                break
            time.sleep(int(pause))
        try:
            value = json.loads(answer)
        except ValueError:
            value = None
        if not isinstance(value, dict) or (code >= 300 and value.get("kind") != "Status"):
            raise self._stranger(code)
        if code < 300:
            return value
        refusal = Refused(code, value)
        raise {401: NotSignedIn(refusal.message), 503: Unreachable(refusal.message)}.get(code, refusal)

    def items(self, target: str) -> Iterator[Object]:
        """Every page of a Kubernetes list."""
        query = {"limit": _PAGE}
        while True:
            page = self.call("GET", target, query=query)
            if not {"items", "metadata"} <= page.keys():
                raise self._stranger(200)
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def _stranger(self, code: int) -> Unreachable:
        return Unreachable(f"{self.settings.server} answered {code}, and not as PaddleCloud's proxy does")

    def _exchange(self, method: str, target: str, data: bytes | None, kind: str) -> tuple[int, str, bytes]:
        headers = {"Authorization": f"Bearer {self.settings.token}", "User-Agent": f"paddlectl/{__version__}"}
        headers |= {} if data is None else {"Content-Type": kind}
        connection = http.client.HTTPSConnection(
            self._host, self._port, context=self._tls, timeout=_CONNECT_SECONDS
        )
        try:
            connection.connect()
            connection.sock.settimeout(_ANSWER_SECONDS)
            connection.request(method, self._prefix + target, data, headers)
            response = connection.getresponse()
            return response.status, response.headers.get("Retry-After", ""), response.read()
        except ssl.SSLCertVerificationError as error:
            raise Unreachable(
                f"the certificate of {self.settings.server} is not trusted: {error.verify_message}"
            ) from None
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise Unreachable(f"cannot reach {self.settings.server}: {cause}") from None
        finally:
            connection.close()
