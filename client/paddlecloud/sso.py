"""Signs in through the organisation, with a device code (RFC 8628) or a browser and PKCE (RFC 7636).

The proxy talks to the provider. This machine talks only to the proxy, and so needs no client secret.
"""

import base64
import hashlib
import os
import re
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Mapping
from typing import Literal

from paddlecloud import loopback_redirect
from paddlecloud.config.token_file import StoredToken
from paddlecloud.connection import Connection, Object, route
from paddlecloud.errors import Error, NotFound, NotSignedIn, Refused, Throttled, Unreachable

Flow = Literal["browser", "device"]

# Some providers compare a redirect's port, so this one is tried first, and admins register it.
CALLBACK_PORT = 8250
_BROWSER_SECONDS = 600
_MAX_DEVICE_SECONDS = 1800
# RFC 8628 adds this to the interval at each `slow_down`.
_SLOW_DOWN_SECONDS = 5
_MAX_FAILED_POLLS = 5
_EXPIRED = "the code expired before it was confirmed; sign in again for a new one"


def has_browser(environment: Mapping[str, str], platform: str) -> bool:
    """Say whether a browser would open in front of the user, and could reach this machine's loopback."""
    if environment.get("SSH_CONNECTION") or environment.get("SSH_TTY"):
        return False
    return platform in ("darwin", "win32") or any(
        environment.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )


def obtain_token(connection: Connection, flow: Flow | None, port: int | None) -> tuple[StoredToken, str]:
    """Run a flow, or the one that suits this machine. Return the token and the proxy's notice."""
    offered = _offered_flows(connection)
    if flow is None:
        prefers_browser = has_browser(os.environ, sys.platform) or "device" not in offered
        flow = "browser" if prefers_browser and "browser" in offered else "device"
    if flow not in offered:
        way = "a device code" if flow == "device" else "a browser's redirect"
        raise Error(f"your organisation's provider does not offer signing in with {way}")
    return _run_device_flow(connection) if flow == "device" else _run_browser_flow(connection, port)


def _offered_flows(connection: Connection) -> list[str]:
    try:
        answer = connection.call("GET", route("sso"))
    except (NotFound, NotSignedIn):
        # An earlier release's proxy has no such route.
        answer = {}
    if not (answer.get("enabled") and isinstance(flows := answer.get("flows"), list)):
        raise Error(
            f"{connection.settings.server} has no single sign-on; sign in with a password or a token,"
            " or ask your admin"
        )
    return flows


def _run_device_flow(connection: Connection) -> tuple[StoredToken, str]:
    started = connection.call("POST", route("sso", "device"), {})
    try:
        grant, code = {"device_code": started["device_code"]}, started["user_code"]
        interval = max(1, int(started["interval"]))
        deadline = time.monotonic() + min(int(started["expires_in"]), _MAX_DEVICE_SECONDS)
    except (LookupError, TypeError, ValueError, OverflowError):
        raise Error("the server's answer lacks a device code, or its times") from None
    is_complete = bool(started.get("verification_uri_complete"))
    url = _read_url(started, "verification_uri_complete" if is_complete else "verification_uri")
    connection.reporter.note("To sign in, open this page in a browser on any device:")
    connection.reporter.note(f"  {url}")
    connection.reporter.note(f"{'Check that it shows' if is_complete else 'Then enter'} the code {code}")
    failures = 0
    while (remaining := deadline - time.monotonic()) > 0:
        time.sleep(min(interval, remaining))
        try:
            return connection.request_sso_token(grant)
        except (Throttled, Unreachable) as error:
            if (failures := failures + 1) == _MAX_FAILED_POLLS:
                raise
            interval = max(2 * interval, error.seconds if isinstance(error, Throttled) else 0)
        except Refused as refusal:
            if refusal.reason not in ("AuthorizationPending", "SlowDown"):
                raise
            failures, interval = 0, interval + _SLOW_DOWN_SECONDS * (refusal.reason == "SlowDown")
    raise NotSignedIn(_EXPIRED)


def _run_browser_flow(connection: Connection, port: int | None) -> tuple[StoredToken, str]:
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    with loopback_redirect.listen([CALLBACK_PORT, 0] if port is None else [port], state) as listener:
        if port is None and listener.server_address[1] != CALLBACK_PORT:
            connection.reporter.warn(
                f"port {CALLBACK_PORT} is in use, and your organisation's provider may refuse {listener.uri}"
            )
        request = {"redirect_uri": listener.uri, "state": state, "code_challenge": challenge}
        url = _read_url(connection.call("POST", route("sso", "authorize"), request), "url")
        connection.reporter.note("Sign in with your browser. If it does not open, go to:")
        connection.reporter.note(f"  {url}")
        # Some browsers' commands return only when their window is closed.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        query = listener.wait(_BROWSER_SECONDS)
    if query is None:
        raise NotSignedIn(f"the browser did not come back within {_BROWSER_SECONDS // 60} minutes")
    if not query.get("code"):
        cause = ": ".join(filter(None, (query.get("error"), query.get("error_description"))))
        # An error's message may have several lines, but the provider's words must not start one.
        cause = " ".join(cause.split())[:300] or "it gave no reason"
        raise NotSignedIn(f"your organisation did not sign you in: {cause}")
    return connection.request_sso_token(
        {"code": query["code"], "code_verifier": verifier, "redirect_uri": listener.uri}
    )


def _read_url(answer: Object, key: str) -> str:
    """Only a web page is ever opened, since a browser's command would also run a file or take an option."""
    if not (isinstance(url := answer.get(key), str) and re.fullmatch("https://[!-~]+", url)):
        raise Error("the server gave no https:// address to sign in at")
    return url
