"""Signing in and out with the real client and proxy."""

import json
import socket
import ssl
from contextlib import closing

import pytest
import yaml

from paddle_sandbox import hints
from paddlecloud.config import token_file
from paddlecloud.server_trust import fingerprint_of
from tests.support.laptops import Laptop

PASSWORD = "0123456700"


@pytest.fixture
def laptop(tmp_path):
    return Laptop(tmp_path)


@pytest.fixture(scope="module")
def ca(sandbox):
    return sandbox.folder.secret("ca.crt")


@pytest.fixture(scope="module")
def fingerprint(sandbox):
    return fingerprint_of(ssl.PEM_cert_to_DER_cert(sandbox.folder.secret("paddle-proxy.crt").read_text()))


@pytest.fixture(scope="module")
def with_password(admin, new_user):
    def make():
        user = new_user("signer")
        assert admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"password": PASSWORD}).status == 200
        return user

    return make


@pytest.fixture(scope="module")
def user(with_password):
    return with_password()


def works(user, token):
    return user.request("GET", "/paddle/v1/me", headers={"Authorization": f"Bearer {token}"}).status == 200


def sign_in(user):
    return user.request("POST", "/paddle/v1/login", {"username": user.name, "password": PASSWORD}).json[
        "token"
    ]


def whoami(laptop, *args, **env):
    return json.loads(laptop.run("whoami", "-o", "json", *args, **env).stdout)["name"]


def config_of_2017(user, password=PASSWORD):
    return f"""\
# my clusters
datacenters:
- name: dc1
  username: {user.name}
  password: {password}
  usercert: ""
  userkey:
  endpoint: {user.server.replace("https", "http")}/
current-datacenter: dc1
"""


def test_on_a_terminal_the_fingerprint_is_confirmed_and_the_password_is_not_shown(laptop, user, fingerprint):
    answers = {"Server: ": user.server, "[y/N]: ": "y", "Username: ": user.name, "Password for": PASSWORD}
    screen = laptop.type("login", answers=answers)
    assert (fingerprint in screen, PASSWORD in screen) == (True, False)
    written = list(laptop.config.parent.iterdir())
    assert {item.name: item.stat().st_mode & 0o777 for item in written} == {
        "config": 0o600,
        "config.tokens": 0o600,
    }
    assert all(yaml.safe_load(item.read_text())["format"] == 1 for item in written)
    assert all(PASSWORD not in item.read_text() for item in written)
    [first] = laptop.tokens()
    laptop.run("login", "--password-stdin", input=f"\ufeff{PASSWORD}\r\n")
    [second] = laptop.tokens()
    assert (works(user, first), works(user, second)) == (False, True)

    exported = laptop.home / "exported"
    laptop.run("kubeconfig", "--into", exported)
    assert "revoked" in laptop.run("logout").stdout
    assert (laptop.tokens(), works(user, second)) == ([], False)
    assert "paddlectl login" in laptop.run("whoami", code=4).stderr
    # kubectl accepts the pinned certificate too.
    assert user.name in user.kubectl("auth", "whoami", f"--kubeconfig={exported}").stdout


def test_nothing_is_sent_to_a_server_that_was_not_confirmed(laptop, user, sandbox):
    before = sandbox.folder.audit_log.read_text().count("/paddle/v1/login")
    login = ("login", user.server, "-u", user.name, "--password-stdin")
    laptop.type(*login, answers={"[y/N]: ": ""}, code=1)
    assert "--fingerprint" in laptop.run(*login, input=PASSWORD, code=3).stderr
    laptop.run(*login, "--fingerprint", "ab" * 32, input=PASSWORD, code=3)
    laptop.run(*login, "--ca-file", sandbox.folder.secret("etcd-ca.crt"), input=PASSWORD, code=3)
    assert sandbox.folder.audit_log.read_text().count("/paddle/v1/login") == before
    assert not laptop.config.exists()


def test_logout_keeps_a_token_that_it_could_not_revoke_unless_forced(laptop):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unheard.getsockname()[1]}"
        laptop.write_config(f"datacenters: [{{name: down, endpoint: '{server}', username: me}}]")
        token_file.save(laptop.config, server, "me", token_file.StoredToken("token", made_here=True))
        assert "--force" in laptop.run("logout", code=3).stderr
        assert laptop.tokens() == ["token"]
        assert "stays valid" in laptop.run("logout", "--force").stderr
        assert laptop.tokens() == []


def test_kubeconfigs_make_room_for_each_other_and_never_crowd_out_a_sign_in(with_password):
    user = with_password()
    own = sign_in(user)
    made = [
        user.request("POST", "/paddle/v1/me/tokens", {}, {"Authorization": f"Bearer {own}"}).json["token"]
        for _ in range(21)
    ]
    assert [works(user, token) for token in (own, *made[:2])] == [True, False, True]


def test_ctrl_c_at_a_prompt_gives_exit_code_130(laptop, user, ca):
    laptop.type("login", user.server, "--token", "--ca-file", ca, answers={"Token: ": "\x03"}, code=130)


@pytest.mark.parametrize("option", ["--token", "--password"])
def test_a_secret_on_the_command_line_is_refused_and_not_repeated(laptop, user, option):
    assert "hunter2" not in laptop.run("login", user.server, option, "hunter2", code=2).stderr


def test_datacenters_are_switched_and_other_settings_come_in_their_order(
    laptop, alice, bob, admin, fingerprint
):
    login = ("login", alice.server, "--token-stdin")
    laptop.run(*login, "--datacenter=a", f"--fingerprint={fingerprint}", input=alice.token)
    shadowed = laptop.run(*login, "--datacenter=b", input=bob.token, KUBECONFIG=admin.kubeconfig)
    assert f"will use {admin.kubeconfig}" in shadowed.stderr
    assert whoami(laptop) == "bob"
    assert whoami(laptop, KUBECONFIG=admin.kubeconfig) == "admin"
    assert whoami(laptop, "--datacenter=a", KUBECONFIG=admin.kubeconfig) == "alice"
    laptop.run("datacenter", "use", "a")
    assert whoami(laptop, KUBECONFIG=admin.kubeconfig, PADDLE_CONFIG=laptop.config) == "alice"
    assert whoami(laptop, "--kubeconfig", admin.kubeconfig, PADDLE_CONFIG=laptop.config) == "admin"
    laptop.run("datacenter", "remove", "b")
    assert "stays valid" in laptop.run("logout").stdout
    assert (laptop.tokens(), works(alice, alice.token), works(bob, bob.token)) == ([], True, True)
    assert json.loads(laptop.run("datacenter", "list", "-o", "json").stdout) == [
        {"name": "a", "server": alice.server, "user": "alice", "current": True, "credential": "none"}
    ]


def test_a_2017_config_signs_in_by_itself_and_never_uses_a_stale_token(laptop, user, with_password, ca):
    laptop.write_config(config_of_2017(user))
    assert whoami(laptop, SSL_CERT_FILE=ca) == user.name
    [cached] = laptop.tokens()
    laptop.run("get", "jobs", SSL_CERT_FILE=ca)
    assert (laptop.tokens(), laptop.config.read_text()) == ([cached], config_of_2017(user))
    user.request("POST", "/paddle/v1/logout", headers={"Authorization": f"Bearer {cached}"})
    assert whoami(laptop, SSL_CERT_FILE=ca) == user.name
    assert laptop.tokens() != [cached]

    other = with_password()
    laptop.write_config(config_of_2017(other))
    assert whoami(laptop, SSL_CERT_FILE=ca) == other.name
    laptop.run("passwd", "--password-stdin", input=f"{PASSWORD}\nnew: #password\n", SSL_CERT_FILE=ca)
    assert yaml.safe_load(laptop.config.read_text())["datacenters"][0]["password"] == "new: #password"


def test_passwd_ends_what_the_old_password_gave_and_no_token_from_an_admin(laptop, with_password, ca):
    user = with_password()
    elsewhere = sign_in(user)
    made = user.request("POST", "/paddle/v1/me/tokens", {}, {"Authorization": f"Bearer {elsewhere}"}).json[
        "token"
    ]
    laptop.run("login", user.server, "-u", user.name, "--ca-file", ca, "--password-stdin", input=PASSWORD)
    answers = {"Current password: ": PASSWORD, "New password: ": "another one", "again: ": "another one"}
    assert "ended: 2" in laptop.type("passwd", answers=answers)
    present = (elsewhere, made, user.token, *laptop.tokens())
    assert [works(user, token) for token in present] == [False, False, True, True]
    laptop.run("login", "--password-stdin", input="another one")


@pytest.mark.heavy
def test_guesses_at_the_old_password_are_throttled_from_any_address(with_password):
    user = with_password()

    def guess(number):
        with closing(user.connect()) as connection:
            connection.source_address = (f"127.0.1.{number}", 0)
            headers = {"Authorization": f"Bearer {user.token}", "Content-Type": "application/json"}
            connection.request("PUT", "/paddle/v1/me/password", '{"new": "long enough"}', headers)
            return connection.getresponse().status

    assert guess(1) == 403
    assert next(code for code in map(guess, range(2, 40)) if code != 403) == 429


@pytest.mark.parametrize("route", ["logout", "me/tokens"])
def test_a_token_from_an_admin_neither_revokes_itself_nor_makes_another(user, route):
    assert user.request("POST", f"/paddle/v1/{route}").status == 403


def test_the_sandboxs_hint_signs_in_as_printed(laptop, sandbox, new_user):
    user = new_user()
    lines = hints.next_steps(sandbox.folder, user.server).splitlines()
    passwd, login = (
        line.replace(str(sandbox.folder.kubeconfig("alice")), str(user.kubeconfig))
        .replace("alice", user.name)
        .split()[1:]
        for line in lines
        if line.endswith(" passwd") or " login " in line
    )
    laptop.type(*passwd, answers={"New password: ": PASSWORD, "again: ": PASSWORD})
    assert f"as {user.name}." in laptop.type(*login, answers={"Password for": PASSWORD})


def test_a_merge_leaves_kubectls_other_entries_and_its_current_context(laptop, alice):
    file = laptop.home / "kube"
    file.write_text(
        "kind: Config\ncurrent-context: 'y'\ncontexts: [{name: 'y', context: {cluster: w, user: '1e3'}}]\n"
        "clusters: [{name: w, cluster: {server: 'https://127.0.0.1:1'}}]\n"
        "users: [{name: '1e3', user: {auth-provider: {name: x, config: {expiry: 2020-01-01T00:00:00Z}}}}]\n"
    )
    view = ("config", "view", "--raw", "--minify", f"--kubeconfig={file}")
    before = alice.kubectl(*view).stdout
    for _ in range(2):
        alice.paddlectl("kubeconfig", "--merge", env={"KUBECONFIG": str(file)})
    assert (alice.kubectl(*view).stdout, file.stat().st_mode & 0o777) == (before, 0o600)
    [_, ours] = yaml.safe_load(file.read_text())["contexts"]
    alice.kubectl("get", "tj", f"--kubeconfig={file}", f"--context={ours['name']}")


@pytest.mark.parametrize("logs_out", [True, False])
@pytest.mark.heavy
def test_what_a_sign_in_merged_ends_with_it_so_the_next_account_is_the_one_in_use(
    laptop, with_password, ca, logs_out
):
    first, second, kube = with_password(), with_password(), laptop.home / ".kube/config"
    kube.parent.mkdir()
    kube.write_text("kind: Config\ncontexts: [{name: other, context: {cluster: c, user: u}}]\n")
    login = ("login", first.server, "--ca-file", ca, "--password-stdin", "-u")
    laptop.run(*login, first.name, input=PASSWORD)
    laptop.run("kubeconfig", "--merge")
    laptop.run(*login, first.name, input=PASSWORD)
    token = yaml.safe_load(kube.read_text())["users"][0]["user"]["token"]
    assert works(first, token)
    if logs_out:
        laptop.run("logout")
        laptop.run("whoami", code=4)
    assert f"as {second.name}." in laptop.run(*login, second.name, input=PASSWORD).stdout
    assert (whoami(laptop), works(first, token)) == (second.name, False)
    assert [item["name"] for item in yaml.safe_load(kube.read_text())["contexts"]] == ["other"]
    assert token not in kube.read_text()


def test_login_reports_no_account_that_another_kubeconfig_would_hide(laptop, user, alice, ca):
    login = ("login", user.server, "--ca-file", ca, "--password-stdin", "-u", user.name)
    hidden = laptop.run(*login, input=PASSWORD, KUBECONFIG=alice.kubeconfig, code=1)
    assert (hidden.stdout, f"will not use it: {alice.kubeconfig}" in hidden.stderr) == ("", True)
    assert f"as {user.name}." in laptop.run(*login, input=PASSWORD, KUBECONFIG=user.kubeconfig).stdout
