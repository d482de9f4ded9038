"""The console and every client, on a host that forwards only one path to the proxy."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import paddlecloud
from tests.controller.jobs import cluster_jobs
from tests.support import console_clients, issuers, mailboxes, replicas, shared_hosts, storage
from tests.support.people import Person, run_paddlectl

pytestmark = pytest.mark.heavy

# The proxy's own API starts with /paddle too, which makes this the prefix that is easiest to misread.
PREFIX = "/paddle"


@pytest.fixture(scope="module")
def running(farm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    with (
        shared_hosts.running(farm.sandbox, PREFIX) as host,
        issuers.running(folder) as issuer,
        mailboxes.running(folder) as mailbox,
    ):
        flags = [f"--public-url={host.url}", "--rate=10000", *issuer.console_arguments, *mailbox.arguments]
        with replicas.replica(farm.sandbox, folder, *flags) as replica:
            host.backend = replica.port
            yield SimpleNamespace(host=host, mailbox=mailbox)


@pytest.fixture
def host(running, request):
    """The test fails if any request leaves the prefix."""
    running.host.strips, running.host.strays[:] = getattr(request, "param", "") == "stripped", []
    yield running.host
    assert not running.host.strays


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, farm, name):
    console_clients.give_password(farm.admin, name)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(console_clients.PASSWORD)
    press(page, "Sign in")


@pytest.mark.parametrize("host", ["whole", "stripped"], indirect=True)
def test_from_a_deep_link_to_a_published_file_and_a_kubeconfig(page, farm, user, host, tmp_path):
    page.goto(f"{host.url}/console/files")
    sign_in(page, farm, user.name)
    expect(page).to_have_url(f"{host.url}/console/files")
    with page.expect_file_chooser() as chooser:
        press(page, "Upload files")
    chooser.value.set_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"hello"})
    page.get_by_role("button", name=re.compile("^Publish")).click()
    press(page, "Make a link")
    link = page.locator("#link").text_content()
    assert link.startswith(f"{host.url}/paddle/v1/shared?")
    assert page.request.get(link).body() == b"hello"

    page.get_by_role("link", name="Account").click()
    expect(page.locator("#paddlectl")).to_contain_text(f"paddlectl login {host.url} ")
    with page.expect_download() as download:
        press(page, "Download a kubeconfig")
    download.value.save_as(tmp_path / "downloaded")
    person = Person.of(farm.sandbox, user.name, tmp_path / "downloaded")
    assert person.server == host.url
    assert "min-instance" in person.kubectl("explain", "trainingjobs.spec.trainer").stdout
    assert "notes.txt" in person.paddlectl("ls").stdout

    press(page, "Sign out")
    expect(page.get_by_role("status")).to_have_text("You are signed out.")
    page.goto(host.url)
    expect(page).to_have_url(f"{host.url}/console/sign-in")


def test_live_pages_follow_a_job_and_no_link_leaves_the_prefix(page, farm, user, host):
    page.goto(f"{host.url}/console/?namespace={user.name}")
    sign_in(page, farm, "admin")
    run = cluster_jobs.submit(user, "seen", f"{cluster_jobs.GATED}; echo ended")
    page.get_by_role("link", name="seen").click()
    expect(page.get_by_role("log")).to_contain_text("begun")
    run.go()
    expect(page.get_by_role("heading", level=1)).to_have_text("seen Succeeded")
    expect(page.get_by_role("log")).to_contain_text("ended")

    tabs = page.get_by_role("navigation", name="Main").get_by_role("link")
    for address in [page.url, *tabs.evaluate_all("links => links.map(one => one.href)")]:
        assert page.goto(address).ok
        paths = re.findall(r' (?:href|src|\w*action|data-\w+)="(/[^"]*)"', page.content())
        assert paths
        assert [path for path in paths if not path.startswith(f"{PREFIX}/console/")] == []


def test_the_session_is_sent_only_under_the_prefix(page, farm, user, host):
    page.goto(host.url)
    sign_in(page, farm, user.name)
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    secrets = [cookie["value"] for cookie in page.context.cookies() if cookie["path"] == PREFIX]
    assert any(user.name in secret for secret in secrets)
    page.request.get(host.url.replace(PREFIX, "/other"))
    seen = host.strays.pop()
    assert "__Host-" in seen
    assert [secret for secret in secrets if secret in seen] == []


def test_a_mailed_link_and_the_provider_lead_back_under_the_prefix(page, farm, user, host, running):
    email = f"{user.name}@example.com"
    assert farm.admin.request("PATCH", f"/paddle/v1/users/{user.name}", {"email": email}).status == 200
    page.goto(f"{host.url}/console/reset")
    page.get_by_label("Name or e-mail address").fill(email)
    press(page, "Mail me a link")
    page.goto(running.mailbox.link(email))
    for label in ("New password", "The same again"):
        page.get_by_label(label).fill(console_clients.PASSWORD)
    press(page, "Set it and sign in")
    press(page, "Sign out")
    expect(page.get_by_role("status")).to_have_text("You are signed out.")

    page.goto(f"{host.url}/console/account")
    page.get_by_role("link", name="Sign in with your organisation").click()
    expect(page.get_by_role("definition").first).to_have_text("oidc:ada@example.com")
    expect(page).to_have_url(f"{host.url}/console/account")


def test_paddlectl_kubectl_and_the_sdk_take_a_server_with_a_path(farm, user, host, tmp_path):
    def paddlectl(*arguments, input=""):
        result = run_paddlectl([*map(str, arguments)], input, {"HOME": str(tmp_path)})
        assert result.returncode == 0, result.stderr
        return result.stdout

    ca = farm.sandbox.folder.secret("ca.crt")
    paddlectl("login", f"{host.url}/", "--token-stdin", "--ca-file", ca, input=user.token)
    (tmp_path / "kubeconfig").write_text(paddlectl("kubeconfig"))
    person = Person.of(farm.sandbox, user.name, tmp_path / "kubeconfig")
    assert person.server == host.url

    person.kubectl("apply", "-f-", input=cluster_jobs.manifest("far", "echo trained"))
    with paddlecloud.Client(kubeconfig=person.kubeconfig) as client:
        client.job("far").wait(timeout=cluster_jobs.PATIENCE * 2)
        client.files.upload(ca, "ca.crt")
        assert client.files.publish("ca.crt").url.startswith(f"{host.url}/paddle/v1/shared?")
    assert (storage.home(user) / "ca.crt").read_bytes() == ca.read_bytes()
    assert "trained" in paddlectl("logs", "far")
    assert "Succeeded" in person.kubectl("get", "trainingjobs").stdout
