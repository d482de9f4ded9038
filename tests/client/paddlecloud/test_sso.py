"""The two flows of a single sign-on, against scripted answers of the proxy."""

import base64
import hashlib
import http.client
import socket
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest

from paddlecloud import loopback_redirect, sso
from paddlecloud.errors import Error, NotFound, NotSignedIn, Refused, Throttled, Unreachable
from paddlecloud.progress import Reporter

PENDING, SLOW_DOWN = (Refused("wait", 400, reason=reason) for reason in ("AuthorizationPending", "SlowDown"))
DEVICE = {
    "device_code": "secret-code",
    "user_code": "ABCD-EFGH",
    "verification_uri": "https://id.test/device",
    "verification_uri_complete": "",
    "interval": 5,
    "expires_in": 600,
}


class Proxy:
    """Stands in for a connection. `polls` are the answers to the requests for a token, in order."""

    settings = SimpleNamespace(server="https://paddle.test")

    def __init__(self, *polls, **answers):
        self.polls, self.sent, self.said = list(polls), {}, []
        self.reporter = Reporter(lambda progress: self.said.append(progress.message))
        self.answers = {
            "sso": {"enabled": True, "flows": ["browser", "device"]},
            "device": DEVICE,
            "authorize": {"url": "https://id.test/auth"},
        } | answers

    def call(self, _, target, body=None):
        self.sent[name := target.rpartition("/")[2]] = body
        return give(self.answers[name])

    def request_sso_token(self, grant):
        self.sent["token"] = grant
        return give(self.polls.pop(0))


def give(answer):
    if isinstance(answer, Exception):
        raise answer
    return answer


def visit(uri, **query):
    url = urlsplit(uri)
    with closing(http.client.HTTPConnection(url.netloc, timeout=30)) as connection:
        connection.request("GET", f"{url.path}?{urlencode(query)}")
        return connection.getresponse().status


@pytest.fixture
def pauses(monkeypatch):
    """The pauses of the device flow, which move its clock and take no time."""
    taken = []
    monkeypatch.setattr(sso, "time", SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken)))
    return taken


@pytest.fixture
def come_back(monkeypatch):
    """`come_back(proxy, **query)` makes the browser return to paddlectl with the right state."""

    def arrange(proxy, **query):
        def browse(_):
            request = proxy.sent["authorize"]
            visit(request["redirect_uri"], state=request["state"], **query)

        monkeypatch.setattr(sso.webbrowser, "open", browse)

    return arrange


@pytest.mark.parametrize(
    ("environment", "platform", "expected"),
    [
        ({}, "linux", False),
        ({"DISPLAY": ":0"}, "linux", True),
        ({"WAYLAND_DISPLAY": "wayland-0"}, "linux", True),
        ({}, "darwin", True),
        ({}, "win32", True),
        ({"SSH_CONNECTION": "a 1 b 22"}, "darwin", False),
        ({"SSH_TTY": "/dev/pts/0", "DISPLAY": "localhost:10"}, "linux", False),
    ],
)
def test_a_browser_is_used_only_where_the_user_sits(environment, platform, expected):
    assert sso.has_browser(environment, platform) == expected


@pytest.mark.parametrize(
    ("has_browser", "only", "route"), [(True, "device", "device"), (False, "browser", "authorize")]
)
def test_the_only_flow_that_the_provider_offers_is_taken(
    monkeypatch, pauses, come_back, has_browser, only, route
):
    monkeypatch.setattr(sso, "has_browser", lambda *_: has_browser)
    come_back(proxy := Proxy("token", sso={"enabled": True, "flows": [only]}), code="c")
    assert sso.obtain_token(proxy, None, 0) == "token" and route in proxy.sent


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"enabled": False, "flows": []}, "has no single sign-on"),
        (NotFound("no such route"), "has no single sign-on"),
        ({"enabled": True, "flows": ["browser"]}, "does not offer signing in with a device code"),
    ],
)
def test_a_flow_that_is_not_offered_is_named(answer, message):
    with pytest.raises(Error, match=message):
        sso.obtain_token(Proxy(sso=answer), "device", None)


def test_polls_keep_the_interval_slow_down_when_told_and_outlast_an_outage(pauses):
    proxy = Proxy(PENDING, SLOW_DOWN, PENDING, Unreachable("down"), Throttled("busy", 50), "token")
    assert sso.obtain_token(proxy, "device", None) == "token"
    assert pauses == [5, 5, 10, 10, 20, 50]
    said = "\n".join(proxy.said)
    assert "https://id.test/device" in said and "enter the code ABCD-EFGH" in said and "secret" not in said


def test_a_code_that_nobody_confirms_expires(pauses):
    with pytest.raises(NotSignedIn, match="the code expired"):
        sso.obtain_token(Proxy(*[PENDING] * 3, device=DEVICE | {"expires_in": 12}), "device", None)
    assert pauses == [5, 5, 2]


def test_polling_gives_up_on_a_server_that_stays_down(pauses):
    with pytest.raises(Unreachable):
        sso.obtain_token(Proxy(*[Unreachable("down")] * 5), "device", None)


@pytest.mark.parametrize("url", ["file:///etc/passwd", "--incognito", "https://id.test/\x1b[2J", None])
def test_only_an_https_address_is_opened(monkeypatch, url):
    monkeypatch.setattr(sso.webbrowser, "open", (opened := []).append)
    with pytest.raises(Error, match="no https:// address"):
        sso.obtain_token(Proxy(authorize={"url": url}), "browser", 0)
    assert opened == []


def test_the_code_goes_back_with_the_verifier_of_the_challenge(come_back):
    come_back(proxy := Proxy("token"), code="the code")
    assert sso.obtain_token(proxy, "browser", 0) == "token"
    asked, grant = proxy.sent["authorize"], proxy.sent["token"]
    digest = hashlib.sha256(grant["code_verifier"].encode()).digest()
    assert base64.urlsafe_b64decode(asked["code_challenge"] + "=") == digest
    assert (grant["code"], grant["redirect_uri"]) == ("the code", asked["redirect_uri"])


def test_the_providers_refusal_is_one_short_line(come_back):
    come_back(proxy := Proxy(), error="access_denied", error_description="no\nSigned in." + "x" * 9000)
    with pytest.raises(NotSignedIn, match="did not sign you in: access_denied: no Signed in") as refusal:
        sso.obtain_token(proxy, "browser", 0)
    assert len(refusal.value.message) < 400


def test_a_browser_that_never_comes_back_ends_the_wait(monkeypatch):
    monkeypatch.setattr(sso.webbrowser, "open", lambda _: False)
    monkeypatch.setattr(sso, "_BROWSER_SECONDS", 0)
    with pytest.raises(NotSignedIn, match="did not come back"):
        sso.obtain_token(Proxy(), "browser", 0)


def test_only_a_redirect_with_the_state_ends_the_wait_and_nothing_is_logged(capfd):
    with (
        loopback_redirect.listen([0], "right") as listener,
        socket.create_connection(listener.server_address),
    ):
        assert visit(listener.uri, state="wröng", code="a") == visit(listener.uri, code="b") == 400
        assert visit(f"{listener.uri}/favicon.ico", state="right", code="c") == 400
        assert visit(listener.uri, state="right", code="d") == 200
        assert listener.wait(30)["code"] == "d"
    assert capfd.readouterr() == ("", "")


def test_a_busy_port_is_passed_over_unless_the_user_chose_it(monkeypatch, come_back):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(sso, "CALLBACK_PORT", port := busy.getsockname()[1])
        come_back(proxy := Proxy("token"), code="c")
        assert sso.obtain_token(proxy, "browser", None) == "token"
        assert f"port {port} is in use" in proxy.said[0]
        with pytest.raises(Error, match=f"cannot wait for the browser at 127.0.0.1:{port}"):
            sso.obtain_token(proxy, "browser", port)
