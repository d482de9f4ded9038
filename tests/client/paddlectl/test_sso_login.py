"""What `login --sso` stores and prints, and its kubeconfig. The proxy's answers are scripted."""

import contextlib
import io
import json
import time
from types import SimpleNamespace

import pytest
import yaml

from paddle_core import kubeconfigs
from paddlecloud import server_trust, sso
from paddlecloud.connection import Connection
from paddlecloud.errors import NotSignedIn, Unreachable
from tests.support.laptops import Laptop

SERVER, OTHER = "https://paddle.test", "https://other.test"
FOREIGN = """\
kind: Config
current-context: work
clusters: [{name: work, cluster: {server: "https://work.test"}}]
users: [{name: work, user: {token: theirs}}]
contexts: [{name: work, context: {cluster: work, user: work}}]
"""


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path)


@pytest.fixture
def proxy(monkeypatch):
    """A test may change `answers`, by route. `calls` lists each request's route and body."""
    me = {"name": "ada", "namespace": "ada", "datacenter": "lab", "roles": [], "token": {"expires": 1}}
    token = {"token": "paddle.ada.1", "user": "ada", "namespace": "ada", "refresh_token": "refresh-1"}
    device = {"device_code": "d", "user_code": "AB", "verification_uri": "https://id.test"}
    answers = {
        "me": me,
        "logout": {},
        "sso": {"enabled": True, "flows": ["device"]},
        "sso/device": device | {"interval": 1, "expires_in": 60},
        "sso/token": token | {"expires": int(time.time()) + 3600},
        "sso/revoke": {"revoked": True},
    }
    calls = []

    @contextlib.contextmanager
    def answer(connection, _, target, body=None, **__):
        calls.append((name := target.removeprefix("/paddle/v1/"), body and json.loads(body)))
        if isinstance(answers[name], Exception):
            raise answers[name]
        yield SimpleNamespace(
            status=200, headers={}, read=io.BytesIO(json.dumps(answers[name]).encode()).read
        )

    monkeypatch.setattr(Connection, "open", answer)
    monkeypatch.setattr("paddlecloud.transport.tls_context", lambda _: None)
    monkeypatch.setattr(server_trust, "is_trusted", lambda _: True)
    monkeypatch.setattr(sso, "time", SimpleNamespace(sleep=lambda _: None, monotonic=time.monotonic))
    return SimpleNamespace(answers=answers, calls=calls)


def kubeconfig(laptop):
    return yaml.safe_load((laptop.home / ".kube" / "config").read_text())


def write_kubeconfig(laptop, text):
    (file := laptop.home / ".kube" / "config").parent.mkdir()
    file.write_text(text)
    return file


def whoami(laptop, **env):
    return json.loads(laptop.run("whoami", "-o", "json", **env).stdout)


@pytest.mark.parametrize(
    "flags",
    [
        ("--sso", "-u", "ada"),
        ("--sso", "--token-stdin"),
        ("--browser", "--device-code"),
        ("--callback-port=70000",),
    ],
)
def test_flags_that_contradict_each_other_are_refused(laptop, proxy, flags):
    laptop.run("login", SERVER, *flags, code=2)
    assert proxy.calls == []


def test_login_adds_one_context_with_no_secret_and_logout_takes_only_that_away(laptop, proxy):
    file = write_kubeconfig(laptop, FOREIGN)
    laptop.run("login", SERVER, "--sso")
    assert "use-context ada@paddle-paddle.test" in laptop.run("login").stderr
    written = kubeconfig(laptop)
    assert (len(written["contexts"]), written["current-context"]) == (2, "work")
    assert kubeconfigs.plugin_account(written["users"][1]["user"]) == (SERVER, "ada")
    assert "paddle.ada.1" not in file.read_text() and "refresh-1" not in file.read_text()
    assert "sso/revoke" not in dict(proxy.calls)
    laptop.run("logout")
    assert proxy.calls[-2:] == [("logout", None), ("sso/revoke", {"refresh_token": "refresh-1"})]
    assert (laptop.tokens(), kubeconfig(laptop)) == ([], yaml.safe_load(FOREIGN) | {"apiVersion": "v1"})


def test_the_contexts_of_two_logins_leave_the_choice_of_datacenter_to_the_config(laptop, proxy):
    for server in (SERVER, OTHER):
        laptop.run("login", server, "--sso")
    assert whoami(laptop)["server"] == OTHER
    assert laptop.run("datacenter", "use", "lab").stderr == ""
    assert whoami(laptop)["server"] == SERVER


def test_a_downloaded_kubeconfig_is_followed_and_needs_a_sign_in_to_its_own_server(laptop, proxy):
    (file := laptop.home / "download").write_text(
        yaml.dump(kubeconfigs.build_with_plugin(SERVER, None, "ada", ""))
    )
    laptop.run("login", OTHER, "--sso", "--no-kubeconfig")
    assert f"run `paddlectl login {SERVER} --sso`" in laptop.run("whoami", KUBECONFIG=file, code=4).stderr
    laptop.run("login", SERVER, "--sso", "--no-kubeconfig")
    shown = whoami(laptop, KUBECONFIG=file, PATH="")
    assert (shown["namespace"], str(file) in shown["settings"]) == ("ada", True)
    assert not (laptop.home / ".kube").exists()


def test_the_plugin_is_told_of_a_config_in_another_place(laptop, proxy):
    laptop.run("login", SERVER, "--sso", PADDLE_CONFIG=(config := laptop.home / "elsewhere"))
    plugin = kubeconfig(laptop)["users"][0]["user"]["exec"]
    assert plugin["env"] == [{"name": "PADDLE_CONFIG", "value": str(config)}]
    assert (
        json.loads(laptop.run(*plugin["args"], PADDLE_CONFIG=config).stdout)["status"]["token"]
        == "paddle.ada.1"
    )
    assert laptop.run(*plugin["args"], code=4).stdout == ""


def test_a_provider_that_does_not_rotate_leaves_the_refresh_token_and_a_new_name_is_followed(laptop, proxy):
    answer = proxy.answers["sso/token"]
    proxy.answers["sso/token"] = answer | {"expires": 1}
    laptop.run("login", SERVER, "--sso", "--no-kubeconfig")
    proxy.answers["sso/token"] = answer | {"token": "paddle.new.2", "user": "new", "refresh_token": ""}
    for user in ("ada", "new"):
        assert "paddle.new.2" in laptop.run("credential", "--server", SERVER, "--user", user).stdout
    assert "refresh-1" in laptop.config.with_suffix(".tokens").read_text()


def test_a_broken_kubeconfig_is_left_alone_and_the_sign_in_is_saved(laptop, proxy):
    file = write_kubeconfig(laptop, "notes: mine\n")
    assert "kubectl got no context" in laptop.run("login", SERVER, "--sso").stderr
    assert (file.read_text(), laptop.tokens()) == ("notes: mine\n", ["paddle.ada.1"])


def test_the_servers_text_stays_text_and_a_missing_refresh_token_is_pointed_out(laptop, proxy):
    proxy.answers["sso/device"] |= {"user_code": "AB\x1b[2J"}
    proxy.answers["sso/token"] |= {"notice": "ask Grace\x1b]0;x\x07", "refresh_token": ""}
    shown = laptop.run("login", SERVER, "--sso").stderr
    assert "ask Grace" in shown and "gave no refresh token" in shown
    assert "\x1b" not in shown and "[2J" in shown


def test_a_refused_sign_in_saves_nothing(laptop, proxy):
    proxy.answers["sso/token"] = NotSignedIn("the sign-in was denied")
    assert "denied" in laptop.run("login", SERVER, "--sso", code=4).stderr
    assert list(laptop.home.iterdir()) == []


def test_logout_says_so_if_the_provider_was_not_told_or_did_not_revoke(laptop, proxy):
    laptop.run("login", SERVER, "--sso")
    proxy.answers["sso/revoke"] = Unreachable("the provider does not answer")
    assert "you are still signed in" in laptop.run("logout", code=3).stderr
    proxy.answers["sso/revoke"] = {"revoked": False}
    assert "did not revoke it" in laptop.run("logout").stdout
