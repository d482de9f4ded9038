"""Single sign-on from the command line, with the real provider, proxy, kubectl and pods."""

import itertools
import json
import os
import signal
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import yaml

import paddlecloud
from paddle_sandbox.processes import environment, python_command
from tests.support import oidc_provider, policies
from tests.support.apis import JOBS, jobs_path
from tests.support.laptops import Laptop
from tests.support.node_sandboxes import NodeSandbox
from tests.support.people import TIMEOUT
from tests.support.streams import streaming
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

NUMBERS = itertools.count(1)
CONTACT = "grace@example.com"


@pytest.fixture(scope="module")
def provider(farm, real_provider):
    options = ["--oidc-allowed-group=ml", f"--admin-contact={CONTACT}"]
    try:
        farm.sandbox.start("proxy", *real_provider.arguments, *options)
        yield real_provider
    finally:
        farm.sandbox.start("proxy")


@dataclass(frozen=True)
class Employee(Laptop):
    name: str
    farm: NodeSandbox
    provider: oidc_provider.OidcProvider

    def start(self, *args, **env):
        return streaming([*python_command("paddlectl"), *args], self.environment() | env)

    def environment(self):
        desktop = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "SSH_CONNECTION", "SSH_TTY")
        kept = {name: value for name, value in environment().items() if name not in desktop}
        return kept | {"HOME": str(self.home)}

    def start_login(self, **env):
        ca = self.farm.sandbox.folder.secret("ca.crt")
        return self.start("login", self.farm.admin.server, "--sso", f"--ca-file={ca}", **env)

    def log_in_with_browser(self, *, is_denied=False, code=0):
        """The browser's command notes the address, and the test does the rest of its work."""
        (browser := self.home / "browser").write_text(
            '#!/bin/sh\necho "$1" > ~/opening && mv ~/opening ~/opened\n'
        )
        browser.chmod(0o755)
        (opened := self.home / "opened").unlink(missing_ok=True)
        with self.start_login(BROWSER=str(browser)) as login:
            login.read_until("Sign in with your browser", TIMEOUT)
            eventually(opened.exists)
            back = self.provider.sign_in(opened.read_text().strip(), "" if is_denied else self.name)
            assert back.startswith("http://127.0.0.1:")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(back, timeout=30) as page:
                assert b"You can close this tab" in page.read()
            assert login.wait(TIMEOUT) == code, login.lines
        return "\n".join(login.lines)

    def kubectl(self, *args):
        command = [self.farm.admin.kubectl_binary, *args]
        return subprocess.run(
            command, env=self.environment(), capture_output=True, text=True, timeout=TIMEOUT, check=False
        )

    def age_token(self):
        """Brings forward the time of the next renewal, as an hour's wait would."""
        content = yaml.safe_load((file := self.config.with_suffix(".tokens")).read_text())
        content["tokens"][0]["sso"] |= {"renew_at": 0, "expires": 0}
        file.write_text(yaml.safe_dump(content))

    def end_token(self):
        """Makes the proxy refuse the token and cut its streams, as it does when a token expires."""
        (token,) = self.tokens()
        header = {"Authorization": f"Bearer {token}"}
        assert self.farm.admin.request("POST", "/paddle/v1/logout", None, header).status == 200
        return token

    def refresh_token(self):
        return yaml.safe_load(self.config.with_suffix(".tokens").read_text())["tokens"][0]["sso"][
            "refresh_token"
        ]


@pytest.fixture
def ada(farm, provider, tmp_path):
    name = f"terminal-{next(NUMBERS)}"
    provider.set_person(name, groups=["ml"])
    yield Employee(tmp_path, name, farm, provider)
    # The account stays, as those of `new_user` do, because deleting a namespace takes seconds.
    farm.cluster.request("DELETE", jobs_path(name))


def test_a_first_sign_in_with_no_browser_leads_to_a_job_whose_commands_outlive_their_token(ada, provider):
    with ada.start_login() as login:
        assert provider.sign_in(login.read_until(provider.url, TIMEOUT).strip(), ada.name) == "Signed in"
        assert login.wait(TIMEOUT) == 0, login.lines
    assert f"as {ada.name}." in "\n".join(login.lines)
    (package := ada.home / "hello").mkdir()
    (package / "run.sh").write_text("echo first; until [ -e go ]; do sleep 0.1; done; echo second\n")
    ada.run("submit", package, "--name=hello", "-s", "0", "-e", "sh run.sh")
    assert ada.kubectl("get", "tj", "-o", "name").stdout == "trainingjob.paddlepaddle.org/hello\n"
    with ada.start("logs", "-f", "hello") as logs, ada.start("wait", "hello") as wait:
        logs.read_until("first", TIMEOUT)
        wait.read_until("Running", TIMEOUT)
        ended = ada.end_token()
        eventually(lambda: ada.tokens() != [ended], TIMEOUT)
        (go := ada.home / "go").touch()
        workspace = json.loads(ada.run("get", "tj", "hello", "-o", "json").stdout)["spec"]["trainer"][
            "workspace"
        ]
        ada.run("cp", go, f"{workspace}/go")
        assert (logs.wait(TIMEOUT), wait.wait(TIMEOUT)) == (0, 0), (logs.lines, wait.lines)
    assert [sum(word in line for line in logs.lines) for word in ("first", "second")] == [1, 1]


def test_kubectl_and_paddlectl_renew_at_once_and_logout_ends_it_all(ada):
    assert f"as {ada.name}." in ada.log_in_with_browser()
    spent = ada.refresh_token()
    ada.age_token()
    with ada.start("get", "jobs") as listing, ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: ada.kubectl("get", "tj"), range(2)))
        assert [listing.wait(TIMEOUT), *(result.returncode for result in results)] == [0, 0, 0], results
    assert ada.refresh_token() != spent
    # This provider ends the whole sign-in if a refresh token was used twice.
    ada.end_token()
    assert ada.name in ada.kubectl("auth", "whoami").stdout
    (printed := ada.home / "printed").write_text(ada.run("kubeconfig").stdout)
    (token,), refresh_token = ada.tokens(), ada.refresh_token()
    ada.run("logout")
    admin = ada.farm.admin
    assert admin.request("GET", "/paddle/v1/me", None, {"Authorization": f"Bearer {token}"}).status == 401
    assert admin.request("POST", "/paddle/v1/sso/token", {"refresh_token": refresh_token}).status == 401
    assert ada.kubectl("config", "get-contexts", "-o", "name").stdout == ""
    assert "--sso" in ada.run("get", "jobs", "--kubeconfig", printed, code=4).stderr


def test_the_sdk_renews_in_the_middle_of_a_copy_and_prints_nothing(ada, monkeypatch, capfd):
    ada.log_in_with_browser()
    monkeypatch.setenv("PADDLE_CONFIG", str(ada.config))
    # The file is larger than what the sockets and the client hold, so that the proxy is still sending it.
    (source := ada.home / "data").write_bytes(data := os.urandom(2**20) * 48)
    ended = {}

    def end_token_once(progress):
        if progress.kind == "transfer" and progress.done and direction not in ended:
            ended[direction] = ada.end_token()

    capfd.readouterr()
    with paddlecloud.Client(on_progress=end_token_once) as client:
        direction = "up"
        client.files.upload(source, "data")
        assert ada.tokens() != [ended["up"]]
        direction = "down"
        client.files.download("data", ada.home / "back")
        assert ada.tokens() != [ended["down"]]
        client.files.remove("data")
    assert (ada.home / "back").read_bytes() == data and capfd.readouterr() == ("", "")


def test_a_changed_group_shows_at_the_next_renewal_and_a_leaver_is_told_to_sign_in(ada, provider):
    ada.log_in_with_browser()
    with policies.added(ada.farm.admin, f"p, group:oidc:interns, *, {JOBS}, *, deny"):
        ada.run("get", "jobs")
        provider.set_person(ada.name, groups=["ml", "interns"])
        ada.age_token()
        assert "Forbidden" in ada.kubectl("get", "tj").stderr
        assert "group:oidc:interns" in json.loads(ada.run("whoami", "-o", "json").stdout)["groups"]
    provider.remove_person(ada.name)
    ada.age_token()
    advice = f"sign in again with `paddlectl login {ada.farm.admin.server} --sso`"
    assert advice in ada.run("get", "jobs", code=4).stderr
    assert advice in ada.kubectl("get", "--raw", "/api").stderr


def test_leaving_the_allowed_group_ends_the_tokens_for_scripts_too(ada, provider):
    ada.log_in_with_browser()
    header = {"Authorization": f"Bearer {ada.run('token', 'create').stdout.strip()}"}
    assert ada.farm.admin.request("GET", "/paddle/v1/me", None, header).status == 200
    provider.set_person(ada.name, groups=["sales"])
    ada.age_token()
    assert CONTACT in ada.run("get", "jobs", code=4).stderr
    assert ada.farm.admin.request("GET", "/paddle/v1/me", None, header).status == 401


def test_someone_outside_the_allowed_groups_is_told_whom_to_ask(ada, provider):
    provider.set_person(ada.name, groups=["sales"])
    assert CONTACT in ada.log_in_with_browser()
    ada.age_token()
    shown = ada.run("whoami")
    assert f"oidc:{ada.name}@example.com" in shown.stdout and CONTACT in shown.stderr
    assert CONTACT in ada.run("ls", code=1).stderr
    assert CONTACT in ada.kubectl("get", "tj").stderr
    assert "The token is revoked" in ada.run("logout").stdout


def test_a_denied_or_interrupted_sign_in_saves_nothing(ada, provider):
    assert "did not sign you in: access_denied" in ada.log_in_with_browser(is_denied=True, code=4)
    with ada.start_login() as login:
        login.read_until("the code", TIMEOUT)
        login.process.send_signal(signal.SIGINT)
        assert login.wait() == 130
    assert "Traceback" not in "".join(login.lines) and not ada.config.parent.exists()
