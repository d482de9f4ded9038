"""Mail, sign-up and OIDC, against a real SMTP server and an issuer on loopback."""

import base64
import json
import re
import time

import pytest
import yaml

from paddle_core import accounts
from paddle_proxy.accounts import tokens
from paddle_proxy.base import cookies
from tests.support import console_clients, issuers, mailboxes, policies, storage
from tests.support.console_clients import PASSWORD, ConsoleClient
from tests.support.waiting import eventually

PUBLIC = "https://paddle.example.com"
CHOSEN = {"password": PASSWORD, "again": PASSWORD}


@pytest.fixture(scope="module")
def mailbox(tmp_path_factory):
    with mailboxes.running(tmp_path_factory.mktemp("mail")) as running:
        yield running


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with issuers.running(tmp_path_factory.mktemp("issuer")) as running:
        yield running


def replica(sandbox, mailbox, issuer, mode):
    flags = [f"--public-url={PUBLIC}", f"--sign-up={mode}", "--sign-up-domain=Example.com", "--rate=10000"]
    return storage.replica(sandbox, *flags, *mailbox.arguments, *issuer.console_arguments)


@pytest.fixture(scope="module")
def port(sandbox, mailbox, issuer):
    with replica(sandbox, mailbox, issuer, "approval") as running:
        yield running


@pytest.fixture
def stranger(admin, port):
    return ConsoleClient(admin).at(port)


@pytest.mark.parametrize("path", ["sign-up", "confirm", "reset", "oidc"])
def test_all_of_it_is_off_by_default(admin, path):
    assert ConsoleClient(admin).get(path).status == 404
    assert ConsoleClient(admin).post(path, who="ada@example.com").status in (404, 405)
    assert not {f"/console/{path}"} & {tag["href"] for tag in ConsoleClient(admin).get("sign-in").tags("a")}


def test_an_invitation_is_mailed_or_the_admin_hears_why_not(admin, port, mailbox, stranger):
    there = storage.via(admin, port)
    done = there.paddlectl("admin", "user", "invite", "mailed", "--email=mailed@example.com")
    link = mailbox.link("mailed@example.com")
    assert (
        link == f"{PUBLIC}/console/password#{done.stdout.strip().partition('#')[2]}"
        and "was mailed" in done.stderr
    )
    assert stranger.post("password", key=link, **CHOSEN).path == "/console/"
    there.request("PATCH", "/paddle/v1/users/mailed", {"email": mailboxes.UNKNOWN})
    made = there.request("POST", "/paddle/v1/users/mailed/password-link").json
    assert not made["mailed"] and "refused the address" in made["warnings"][0]


@pytest.mark.heavy
def test_a_reset_tells_a_stranger_nothing_and_reaches_the_owner_three_times_an_hour(
    admin, new_user, mailbox, stranger
):
    old = console_clients.signed_in(admin, name := new_user().name)
    admin.request("PATCH", f"/paddle/v1/users/{name}", {"email": (address := f"{name}@example.com")})
    eventually(lambda: address in old.at(int(stranger.site.server.rpartition(":")[2])).get("account").text)
    stranger.get("reset")
    forged = stranger.send(
        "POST", "/console/reset", f"proof={stranger.proof}&who={name}", Host="evil.example.com"
    )
    assert forged.status == 303
    answers = {
        stranger.post("reset", who=who).source for who in (address.upper(), name, name, "nobody-at-all")
    }
    assert len(answers) == 1
    links = [mailbox.link(address, number) for number in (1, 2, 3)]
    assert all(link.startswith(f"{PUBLIC}/console/password#") for link in links) and old.signed_in
    assert stranger.post("password", key=links[0], password="brand new", again="brand new").status == 200
    assert ConsoleClient(admin).post("password", key=links[1], **CHOSEN).status == 410
    assert len(mailbox.of(address)) == 3
    eventually(lambda: not old.signed_in)


def test_a_link_ends_with_its_time_its_address_and_its_account(admin, cluster, new_user):
    route = f"/paddle/v1/users/{(name := new_user().name)}"

    def expire():
        secret = cluster.request("GET", accounts.secret_path(name)).json
        record = json.loads(base64.b64decode(secret["data"]["account.json"]))
        record["tokens"][-1]["expires"] = int(time.time())
        secret["data"]["account.json"] = base64.b64encode(json.dumps(record).encode()).decode()
        return cluster.request("PUT", accounts.secret_path(name), secret)

    changes = ({"email": "new@example.com"}, {"state": "disabled"})
    for end in (expire, *(lambda one=one: admin.request("PATCH", route, one) for one in changes)):
        link = admin.request("POST", f"{route}/password-link").json["target"]
        assert end().status == 200
        assert ConsoleClient(admin).post("password", key=link, **CHOSEN).status == 410


def test_sign_up_is_confirmed_by_mail_and_then_approved(admin, chief, port, mailbox, stranger):
    assert "Look in your mail" in stranger.post("sign-up", who="grace@EXAMPLE.com").text
    link = mailbox.link("grace@example.com")
    assert "Waiting for approval" not in chief.get("admin/users").text
    with policies.added(admin, "g, promised, role:admin, *"):
        eventually(lambda: "promised" in chief.at(port).get("admin/policy").text)
        for name in ("alice", "promised"):
            assert f'"{name}" is taken' in stranger.post("confirm", key=link, name=name, **CHOSEN).text
    assert stranger.post("password", key=link, **CHOSEN).status == 410
    assert "an admin approves" in stranger.post("confirm", key=link, name="grace", **CHOSEN).text
    assert stranger.post("confirm", key=link, name="other", **CHOSEN).status == 410
    assert stranger.sign_in("grace").status == 401

    page = (chief := chief.at(port)).get("admin/users")
    assert "grace grace@example.com" in page.text
    assert chief.post("admin/users/approve", id=page.value("id"), applicant="another").status == 409
    page = chief.post("admin/users/approve", id=page.value("id"), applicant="grace")
    assert "told by mail" in page.text and "Waiting for approval" not in page.text
    assert mailbox.link("grace@example.com", 2) == f"{PUBLIC}/console/"
    assert stranger.sign_in("Grace@example.com").path == "/console/"

    ConsoleClient(admin).at(port).post("sign-up", who="Grace+again@example.com")
    assert mailbox.link("Grace+again@example.com") == f"{PUBLIC}/console/reset"


def test_a_declined_request_makes_no_account(chief, port, mailbox, stranger):
    stranger.post("sign-up", who="eve@example.com")
    stranger.post("confirm", key=mailbox.link("eve@example.com"), name="eve", **CHOSEN)
    guest_id = (chief := chief.at(port)).get("admin/users").value("id")
    assert "eve" not in chief.post("admin/users/decline", id=guest_id).text.split()
    assert chief.post("admin/users/approve", id=guest_id, applicant="eve").status == 404


@pytest.mark.parametrize(
    "address",
    [
        "a@example.org", "a@example.com.evil.org", "a@sub.example.com", "a%evil.org@example.com", "",
        "a@evil.org,b@example.com", "a@evil.org@example.com", "a@example.com\r\nBcc: b@evil.org",
        "a..b@example.com",
    ],
)  # fmt: skip
def test_only_a_plain_address_at_an_allowed_domain_can_sign_up(stranger, address):
    assert stranger.post("sign-up", who=address).status == 422


def arrive(surfer, issuer, start="oidc", **claims):
    issuer.visitor = claims
    back = issuer.consent(surfer.get(start).response.headers["Location"])
    assert back.startswith(f"{PUBLIC}/console/oidc/callback?")
    return back.removeprefix(PUBLIC)


def test_an_outsider_signs_in_with_their_groups_on_any_replica_until_it_is_ended(
    admin, chief, issuer, stranger, user
):
    page = stranger.get(arrive(stranger, issuer, groups=["ml"]))
    assert "You have no namespace yet" in page.text and "oidc:ada@example.com" in page.text
    elsewhere = stranger.at(int(admin.server.rpartition(":")[2]))
    with policies.added(admin, f"g, group:oidc:ml, role:member, {user.name}"):
        assert f"No jobs in {user.name} yet" in elsewhere.get("").text
        assert elsewhere.post("account/tokens", days=1).status == 403
        eventually(lambda: f"namespace: {user.name}" in stranger.post("account/kubeconfig").source)
        assert re.search(r"paddlectl login https://\S+ --sso", stranger.get("account").text)
        (entry,) = yaml.safe_load(stranger.post("account/kubeconfig").source)["users"]
        assert entry["user"].keys() == {"exec"} and entry["user"]["exec"]["command"] == "paddlectl"
        assert entry["user"]["exec"]["args"][-2:] == ["--user", "oidc:ada@example.com"]
    assert (
        admin.request(
            "GET", "/api", None, {"Authorization": f"Bearer {stranger.jar[cookies.SESSION]}"}
        ).status
        == 401
    )
    elsewhere.at(int(admin.server.rpartition(":")[2])).post("sign-out")
    eventually(lambda: not stranger.signed_in and not elsewhere.signed_in)

    issuer.pages[issuers.DISCOVERY]["token_endpoint_auth_methods_supported"] = ["client_secret_basic"]
    assert stranger.get(arrive(stranger, issuer, "oidc?next=/console/account")).path == "/console/account"
    eventually(lambda: "oidc:ada@example.com" in chief.get("admin/users").text)
    assert (
        "is signed out"
        in chief.post("admin/users/expel", id=tokens.owner(stranger.jar[cookies.SESSION])).text
    )
    eventually(lambda: not stranger.signed_in)


@pytest.mark.parametrize(
    ("claims", "why"),
    [
        ({"nonce": "another"}, "another sign-in"),
        ({"aud": issuers.AUDIENCE}, "another audience"),
        ({"email_verified": False}, "is verified"),
    ],
)
def test_an_id_token_that_is_not_this_sign_ins_lets_nobody_in(issuer, stranger, claims, why):
    page = stranger.get(arrive(stranger, issuer, **claims))
    assert page.status == 401 and why in page.text and not stranger.signed_in


def test_a_code_serves_only_the_browser_that_asked_for_it(admin, port, issuer, stranger):
    victim = ConsoleClient(admin).at(port)
    theirs, own = arrive(stranger, issuer), arrive(victim, issuer)
    assert "began in another browser" in victim.at(port).get(theirs).text
    code = theirs.partition("&")[0]
    page = victim.get(f"{code}&{own.partition('&')[2]}")
    assert "invalid_grant" in page.text and code.partition("=")[2] not in page.source and not victim.signed_in


@pytest.mark.heavy
def test_open_sign_up_needs_no_admin(sandbox, admin, cluster, mailbox, issuer):
    issuer.pages[issuers.DISCOVERY]["token_endpoint_auth_methods_supported"] = ["client_secret_post"]
    with replica(sandbox, mailbox, issuer, "open") as port:
        (stranger := ConsoleClient(admin).at(port)).post("sign-up", who="lin@example.com")
        link = mailbox.link("lin@example.com")
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "not-ours"}})
        assert stranger.post("confirm", key=link, name="not-ours", **CHOSEN).status == 409
        page = stranger.post("confirm", key=link, name="lin", **CHOSEN)
        assert "No jobs in lin yet" in page.text
        # This provider takes the client's secret in the form.
        assert (other := ConsoleClient(admin).at(port)).get(arrive(other, issuer)).status == 200
