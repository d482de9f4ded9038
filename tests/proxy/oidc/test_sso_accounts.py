"""Accounts that single sign-on makes, on two replicas and the real API server."""

import dataclasses
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_core import accounts, homes
from paddle_core.kube.api import Api
from paddle_core.kube.cluster_credentials import Credentials
from paddle_core.revisions import POLICY
from paddle_proxy.base import cookies
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import admin_bootstrap
from paddlectl.cluster import backup_format
from tests.support import console_clients, issuers, policies, storage
from tests.support.apis import JOBS, create, jobs_path, opened, refusal
from tests.support.console_clients import ConsoleClient
from tests.support.people import Person
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

PUBLIC = "https://paddle.example.com"
CONTACT = "ml-ops@example.net"
USERS = "/paddle/v1/users"


class Site:
    """Each token is issued a second after the last, so that their order is never in doubt."""

    def __init__(self, issuer, admin, ports, folder):
        self.issuer, self.ports, self.folder = issuer, ports, folder
        self.admin = storage.via(admin, ports[0])
        self._clock = itertools.count(int(time.time()) - 1000)

    def claims(self, subject, email="", groups=("ml",)):
        # The accounts outlive these tests, and must not hold an address that other tests sign in with.
        email = email or f"{subject}@example.net"
        return {"sub": subject, "email": email, "groups": list(groups), "iat": next(self._clock)}

    def start(self, port):
        surfer = ConsoleClient(self.admin).at(port)
        return surfer, self.issuer.consent(surfer.get("oidc").response.headers["Location"]).removeprefix(
            PUBLIC
        )

    def visit(self, subject, **claims):
        """Signs in to the console. The result's `page` is where that led."""
        self.issuer.visitor = self.claims(subject, **claims)
        surfer, callback = self.start(self.ports[0])
        surfer.page = surfer.get(callback)
        return surfer

    def log_in(self, subject, **proof):
        """Asks for the command line's token."""
        self.issuer.offer_device_flow(**self.claims(subject))
        try:
            return self.admin.request("POST", "/paddle/v1/sso/token", proof)
        finally:
            self.issuer.answers.clear()

    def holding(self, token, name=""):
        file = self.folder / f"{next(self._clock)}.kubeconfig"
        return storage.via(Person.with_token(self.admin.sandbox, name, token, file), self.ports[0])

    def bearer(self, subject, **claims):
        return self.holding(self.issuer.token(**self.claims(subject, **claims)))

    def script(self, surfer):
        token = surfer.post("account/tokens", days=1, note="script").content("token")
        return self.holding(token, token.split(".")[1])

    def users(self):
        return {user["name"]: user for user in self.admin.request("GET", USERS).json["items"] if user["sso"]}


def me(person):
    return person.request("GET", "/paddle/v1/me")


@pytest.fixture(scope="module")
def admin(farm):
    return farm.admin


@pytest.fixture(scope="module")
def cluster(farm):
    return farm.cluster


@pytest.fixture(scope="module")
def alice(farm):
    return Person.of(farm.sandbox, "alice")


@pytest.fixture(scope="module")
def site(admin, tmp_path_factory):
    """The accounts stay afterwards, as those of `new_user` do, because deleting a namespace takes seconds."""
    sandbox = admin.sandbox
    with issuers.running(folder := tmp_path_factory.mktemp("sso")) as issuer:
        # The proxies read the discovery document once, so it must name the device flow from the start.
        issuer.offer_device_flow()
        issuer.answers.clear()
        flags = [f"--public-url={PUBLIC}", "--oidc-allowed-group=ml", f"--admin-contact={CONTACT}"]
        flags += ["--rate=10000", "--oidc-allowed-domain=example.org", *issuer.console_arguments]
        with storage.replica(sandbox, *flags) as first, storage.replica(sandbox, *flags) as second:
            yield Site(issuer, admin, (first, second), folder)


@pytest.fixture(scope="module")
def ada(site):
    """Her first sign-ins reach both replicas at once. A test that changes her puts her back."""
    site.issuer.visitor = site.claims("ada")
    started = [site.start(port) for port in site.ports * 2]
    with ThreadPoolExecutor(len(started)) as pool:
        return list(pool.map(lambda pair: pair[0].get(pair[1]), started))


def test_first_sign_ins_that_race_make_one_account_with_a_home_and_the_default_quota(site, ada, alice):
    assert all("No jobs in ada yet" in page.text for page in ada)
    assert [name for name, user in site.users().items() if user["sso"] == "oidc:ada@example.net"] == ["ada"]
    script = site.script(site.visit("ada"))
    assert storage.home(script).is_dir()
    hers, default = (
        one.request("GET", f"/api/v1/namespaces/{one.name}/resourcequotas").json["items"][0]["spec"]
        for one in (script, alice)
    )
    assert hers == default
    assert create(site.bearer("ada"), "first", "ada")["metadata"]["namespace"] == "ada"
    assert script.request("DELETE", jobs_path("ada", "first")).status in (200, 202)
    who = json.loads(script.kubectl("auth", "whoami", "-o", "json").stdout)["status"]["userInfo"]
    assert (who["username"], who["groups"]) == ("ada", ["group:oidc:ml"])


def test_a_name_that_anything_else_has_is_never_taken(site, cluster, alice):
    (stray := storage.home(alice).with_name("stray")).mkdir()
    assert stray.parent.name == homes.HOMES
    cluster.kubectl("create", "namespace", "foreign")
    try:
        with policies.added(site.admin, "g, promised, role:admin, *"):
            for name in ("alice", "promised", "stray", "foreign"):
                given = f"{name}-{accounts.person_key(site.issuer.url, name)[:4]}"
                assert f"No jobs in {given} yet" in site.visit(name).page.text
                assert name not in site.users()
                assert refusal(site.bearer(name).request("GET", jobs_path(name)), 403)
    finally:
        stray.rmdir()
        cluster.kubectl("delete", "namespace", "foreign", "--wait=false")


def test_a_changed_address_keeps_the_account_and_its_next_holder_gets_nothing(site, ada):
    with policies.added(site.admin, "g, oidc:ada@example.net, role:member, bob"):
        assert site.bearer("ada").request("GET", jobs_path("bob")).status == 200
        assert me(site.script(site.visit("ada", email="countess@example.net"))).json["name"] == "ada"
        with_no_account = site.bearer("newcomer", email="ada@example.net")
        assert refusal(with_no_account.request("GET", jobs_path("bob")), 403)
        assert "another person had first" in me(with_no_account).json["notice"]
        newcomer = site.script(site.visit("newcomer", email="ada@example.net"))
        assert newcomer.name.startswith("ada-") and me(newcomer).json["roles"] == []
        for path in (jobs_path("ada"), jobs_path("bob"), "/paddle/v1/namespaces/ada/registries"):
            assert refusal(newcomer.request("GET", path), 403)


def test_a_former_address_cannot_join_a_team(site, ada):
    site.visit("ada", email="countess@example.net")
    site.visit("ada")
    site.admin.paddlectl("admin", "team", "add", "analysts")
    join = ("admin", "team", "member", "add", "analysts")
    refused = site.admin.paddlectl(*join, "oidc:countess@example.net", check=False)
    assert refused.returncode == 1 and 'a former name of "ada"' in refused.stderr
    assert "countess" not in policies.live(site.admin)[POLICY]


def test_missing_groups_give_no_account_and_a_thin_bearer_token_erases_none(site):
    person = {"sub": "thin", "email": "thin@example.org", "hd": "example.org"}
    site.issuer.offer_device_flow(**person)
    try:
        answer = site.admin.request("POST", "/paddle/v1/sso/token", {"device_code": "the-device-code"})
        assert answer.json["reason"] == "GroupsMissing" and "thin" not in site.users()
        site.issuer.offer_device_flow(**person, groups=["sales"], iat=int(time.time()) - 60)
        answer = site.admin.request("POST", "/paddle/v1/sso/token", {"device_code": "the-device-code"})
    finally:
        site.issuer.answers.clear()
    assert "did not say which groups" in refusal(me(site.holding(site.issuer.token(**person))), 401)
    assert me(site.holding(answer.json["token"], "thin")).json["groups"] == ["group:oidc:sales"]
    assert site.users()["thin"]["allowed"]


def test_script_tokens_links_and_open_streams_follow_the_latest_groups(site, ada):
    script, older = site.script(site.visit("ada")), site.bearer("ada")
    (storage.home(script) / "notes").write_text("hers")
    link = script.request("POST", "/paddle/v1/namespaces/ada/links", {"path": "notes"}).json["target"]
    assert script.request("GET", link).body == b"hers"
    with policies.added(site.admin, "p, group:oidc:interns, *, *, *, deny"):
        with opened(script, f"{jobs_path('ada')}?watch=true") as watch:
            assert me(site.bearer("ada", groups=["ml", "interns"])).status == 200
            # This times out unless the proxy ends the watch.
            watch.read()
        for holder in (script, older):
            assert "denies it" in refusal(holder.request("GET", jobs_path("ada")), 403)
        assert script.request("GET", link).status == 404
        for name in ("ada", "oidc:ada@example.net"):
            check = ("admin", "policy", "check", name, "list", JOBS)
            assert "group:oidc:interns, *, *, *, deny" in site.admin.paddlectl(*check, check=False).stdout
            assert site.admin.paddlectl(*check, "--group=ml").stdout.startswith("allowed")
        site.visit("ada")
        assert script.request("GET", jobs_path("ada")).status == 200


def test_leaving_the_allowed_groups_ends_every_credential_on_every_replica(site, ada):
    script, older = site.script(surfer := site.visit("ada")), site.bearer("ada")
    page = site.visit("ada", groups=["sales"]).page
    assert (
        page.status == 403 and f"no longer in a group that may use this cluster; ask {CONTACT}" in page.text
    )
    assert (me(script).status, me(older).status, surfer.signed_in) == (401, 401, False)
    eventually(lambda: me(storage.via(script, site.ports[1])).status == 401)
    assert (
        "oidc:ada@example.net (not in an allowed group)"
        in site.admin.paddlectl("admin", "user", "list").stdout
    )
    assert site.visit("ada").signed_in and me(script).status == 401


def test_a_proxy_that_allows_no_group_takes_no_token_of_an_sso_account(site, ada, admin):
    script = dataclasses.replace(site.script(site.visit("ada")), server=admin.server)
    assert "no longer in a group" in refusal(me(script), 401)


def test_disabling_blocks_every_credential_until_the_user_is_enabled(site, ada):
    script, bearer = site.script(surfer := site.visit("ada")), site.bearer("ada")
    chief = console_clients.signed_in(site.admin, "admin")
    page = chief.get("admin/users/ada")
    assert "oidc:ada@example.net" in page.text and "password link" not in page.text
    chief.post("admin/users/ada/disable", account=page.value("account"))
    for holder in (script, bearer, site.bearer("ada", email="another@example.net")):
        assert "is disabled" in refusal(me(holder), 401)
    assert not surfer.signed_in and "is disabled" in site.visit("ada").page.text
    site.admin.paddlectl("admin", "user", "enable", "ada")
    assert (me(script).status, me(bearer).status) == (200, 200)


def test_nothing_gives_an_sso_account_a_password_or_a_long_lived_token(site, ada):
    script, password = site.script(surfer := site.visit("ada")), {"password": console_clients.PASSWORD}
    assert "cannot have a password" in refusal(site.admin.request("PATCH", f"{USERS}/ada", password), 409)
    assert "cannot have a password" in refusal(site.admin.request("POST", f"{USERS}/ada/password-link"), 409)
    assert refusal(site.admin.request("POST", "/paddle/v1/invitations", {"name": "ada"}), 409)
    assert refusal(script.request("PUT", "/paddle/v1/me/password", {"new": console_clients.PASSWORD}), 403)
    assert "at most 90 days" in surfer.post("account/tokens", days=91).text
    assert refusal(site.admin.request("POST", f"{USERS}/ada/tokens", {"seconds": 91 * 86400}), 422)
    for holder in (script, site.bearer("ada")):
        assert "cannot make another" in refusal(holder.request("POST", "/paddle/v1/me/tokens", {}), 403)
    assert me(site.holding(surfer.jar[cookies.SESSION])).status == 401


async def test_bootstrap_admin_does_not_take_an_sso_account(ada, cluster):
    async with Api(Credentials(cluster.kubeconfig), "test") as api:
        with pytest.raises(Refusal, match="choose a name for a local admin"):
            await admin_bootstrap.bootstrap(api, "ada")


def test_an_account_that_is_restored_from_a_backup_is_its_owners_again(site, ada, cluster):
    script, path = site.script(site.visit("ada")), accounts.secret_path("ada")
    saved = backup_format.portable(cluster.request("GET", path).json)
    cluster.request("DELETE", path)
    eventually(lambda: me(script).status == 401)
    assert cluster.request("POST", accounts.PATH, saved).status == 201
    eventually(lambda: script.request("GET", jobs_path("ada")).status == 200)
    assert site.script(site.visit("ada")).name == "ada"


def test_a_person_with_no_namespace_is_told_whom_to_ask_and_their_sign_in_ends_with_an_account(site):
    guest, bearer = site.visit("sam", groups=["sales"]), site.bearer("sam", groups=["sales"])
    assert f"Ask {CONTACT}" in guest.page.text and "sam" not in site.users()
    assert f"ask {CONTACT}" in refusal(bearer.request("GET", jobs_path("bob")), 403)
    assert f"ask {CONTACT}" in me(bearer).json["notice"]
    assert site.visit("sam").signed_in and not guest.signed_in


def test_a_removed_person_comes_back_with_no_files_or_grants_and_with_their_denies(site, before):
    first = site.log_in("rita", device_code="the-device-code").json
    script, refresh_token = site.holding(first["token"], first["user"]), first["refresh_token"]
    (storage.home(script) / "notes").write_text("hers")
    deny = "p, oidc:rita@example.net, *, links, *, deny\n"
    policies.put(site.admin, {POLICY: f"{before[POLICY]}g, oidc:rita@example.net, role:admin, *\n{deny}"})
    revision = site.admin.request("GET", policies.PATH).json["revision"]
    assert "new, empty account" in site.admin.paddlectl("admin", "user", "remove", "rita", "--yes").stderr
    assert policies.live(site.admin)[POLICY] == before[POLICY] + deny
    site.admin.paddlectl("admin", "policy", "rollback", revision)
    assert policies.live(site.admin)[POLICY] == before[POLICY] + deny
    assert me(script).status == 401 and me(site.bearer("rita")).json["namespace"] == ""
    assert "sign in again" in refusal(site.log_in("rita", refresh_token=refresh_token), 401)
    again = site.script(site.visit("rita"))
    assert again.name == "rita" and not any(storage.home(again).iterdir())
