"""People with an ID token or a client certificate, through the proxy, kubectl and paddlectl."""

import base64
import dataclasses
import http.client
import json
import sys
import time
import uuid
from contextlib import closing
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
import yaml

from paddle_sandbox import pki
from paddle_sandbox.pki import Subject
from tests.support import issuers, policies
from tests.support.apis import JOBS, idle, jobs_path, next_event, opened, refusal

AUTHORITY = pki.new_authority("people")
# Prints the first token in a file, and drops it unless it is the last.
PLUGIN = """
import json, os, pathlib
asked, file = json.loads(os.environ["KUBERNETES_EXEC_INFO"]), pathlib.Path(os.environ["TOKENS"])
first, *rest = file.read_text().split()
file.write_text(" ".join(rest or [first]))
print(json.dumps({"apiVersion": asked["apiVersion"], "kind": "ExecCredential", "status": {"token": first}}))
"""


@pytest.fixture(scope="module")
def issuer(sandbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("issuer")
    (folder / "people.crt").write_text(AUTHORITY.certificate)
    with issuers.running(folder) as running:
        sandbox.start("proxy", *running.arguments, f"--client-ca-file={folder / 'people.crt'}")
        yield running
        sandbox.start("proxy")


@pytest.fixture(scope="module")
def team(issuer, admin, new_user):
    name = new_user("lab").namespace
    lines = [f"g, group:{source}:ml, role:member, {name}" for source in ("oidc", "cert")]
    with policies.added(admin, *lines, f"p, group:oidc:interns, *, {JOBS}, *, deny"):
        yield name


@pytest.fixture
def holding(alice, tmp_path):
    """Someone whose kubeconfig has this user entry, and names no namespace."""

    def make(**entry):
        config = yaml.safe_load(alice.kubeconfig.read_text())
        config["users"][0]["user"] = entry
        del config["contexts"][0]["context"]["namespace"]
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        return dataclasses.replace(alice, kubeconfig=tmp_path / "kubeconfig", token=entry.get("token", ""))

    return make


@pytest.fixture
def presenting(alice, tmp_path):
    """Opens a GET with a client certificate."""

    def get(pair, path, headers=None):
        (tmp_path / "pair.pem").write_text(pair.certificate + pair.key)
        (tls := alice.tls()).load_cert_chain(tmp_path / "pair.pem")
        with closing(
            http.client.HTTPSConnection(urlsplit(alice.server).netloc, context=tls, timeout=15)
        ) as one:
            one.request("GET", path, headers=headers or {})
            response = one.getresponse()
            return response.status, response.read().decode()

    return get


def test_a_group_gives_a_namespace_to_kubectl_and_is_audited(issuer, team, holding, proxy_audit):
    ada = holding(token=issuer.token(groups=["ml"]))
    ada.kubectl("apply", "-n", team, "-f", "-", input=idle("by-group"))
    assert "by-group" in ada.kubectl("get", "tj", "-A").stdout
    assert ada.kubectl("auth", "can-i", "delete", "tj", "-n", team).stdout == "yes\n"
    who = json.loads(ada.kubectl("auth", "whoami", "-o", "json").stdout)["status"]["userInfo"]
    assert who == {"username": "oidc:ada@example.com", "groups": ["group:oidc:ml"]}
    line = next(one for one in proxy_audit.events() if one["status"] == 201)
    assert (line["user"], line["groups"]) == (who["username"], who["groups"])
    assert ada.token not in proxy_audit.path.read_text()
    assert f"use -n with {team}" in refusal(ada.request("GET", jobs_path("bob")), 403)


def test_a_deny_through_a_group_holds_on_every_way_in(issuer, team, holding):
    intern = holding(token=issuer.token(groups=["ml", "interns"]))
    assert intern.request("GET", f"/api/v1/namespaces/{team}/pods").status == 200
    assert refusal(intern.request("GET", jobs_path(team)), 403)
    assert refusal(intern.request("GET", "/apis/paddlepaddle.org/v1/trainingjobs"), 403)
    assert refusal(intern.request("POST", f"/paddle/v1/jobs?namespace={team}", idle("no")), 403)


def test_a_token_with_no_groups_claim_cannot_skip_a_groups_deny(issuer, team, holding):
    response = holding(token=issuer.token()).request("GET", "/paddle/v1/public/files")
    assert "did not say which groups" in refusal(response, 401)


@pytest.mark.parametrize("count", [200, 500])
def test_a_token_with_as_many_groups_as_entra_id_sends_fits_in_a_header(issuer, team, holding, count):
    groups = [str(uuid.UUID(int=number)) for number in range(count - 1)]
    ada = holding(token=issuer.token(groups=[*groups, "ml"], email_verified=None))
    assert ada.request("GET", jobs_path(team)).status == 200


@pytest.mark.parametrize("name", ["alice", "admin", "role:admin"])
def test_a_namesake_gets_nothing_of_a_local_account_or_a_role(issuer, holding, presenting, name):
    namesake = holding(token=issuer.token(name, groups=[name]))
    pair = pki.issue(AUTHORITY, Subject(name, name, client=True))
    assert "no namespace yet" in refusal(namesake.request("GET", jobs_path("alice")), 403)
    for path in (jobs_path("alice"), "/paddle/v1/users", "/paddle/v1/namespaces/alice/registries"):
        assert (namesake.request("GET", path).status, presenting(pair, path)[0]) == (403, 403)


def test_a_line_links_an_outsider_to_an_accounts_namespace(issuer, admin, holding):
    ada = holding(token=issuer.token(groups=[]))
    assert "you have no namespace yet; ask an admin" in ada.paddlectl("ls", check=False).stderr
    with policies.added(admin, "g, oidc:ada@example.com, role:member, alice"):
        assert ada.request("GET", "/paddle/v1/me").json["namespace"] == "alice"
        assert ada.request("GET", jobs_path("alice")).status == 200


@pytest.mark.parametrize(
    "line", ["POST /logout", "POST /me/tokens", "PUT /me/password", "POST /namespaces/{team}/links"]
)
def test_a_route_that_needs_a_local_account_says_so(issuer, team, holding, line):
    method, path = line.format(team=team).split()
    response = holding(token=issuer.token(groups=["ml"])).request(method, f"/paddle/v1{path}", {})
    assert "only a local account can" in refusal(response, 403)


@pytest.mark.heavy
def test_expiry_ends_an_open_watch(issuer, team, holding):
    brief = holding(token=issuer.token(groups=["ml"], exp=int(time.time()) + 3))
    with opened(brief, f"{jobs_path(team)}?watch=1") as watch:
        assert "ID token has expired" in next_event(watch, "ERROR")["message"]
    assert "expired" in refusal(brief.request("GET", "/version"), 401)


@pytest.mark.heavy
def test_a_certificates_expiry_ends_an_open_watch(team, presenting, monkeypatch):
    monkeypatch.setattr(pki, "LIFETIME", timedelta(seconds=3))
    pair = pki.issue(AUTHORITY, Subject("ada", "ml", client=True))
    status, events = presenting(pair, f"{jobs_path(team)}?watch=1")
    assert status == 200 and "client certificate has expired" in events


def test_only_a_client_certificate_of_the_named_ca_signs_in(issuer, presenting, alice):
    for authority, subject in (
        (pki.new_authority("people"), Subject("ada", client=True)),
        (AUTHORITY, Subject("ada", server=True)),
    ):
        with pytest.raises(OSError):
            presenting(pki.issue(authority, subject), "/paddle/v1/me")
    pair = pki.issue(AUTHORITY, Subject("ada", client=True))
    for headers, status, words in (
        ({}, 200, '"name":"cert:ada"'),
        ({"Authorization": f"Bearer {alice.token}"}, 200, '"name":"alice"'),
        ({"Authorization": "Bearer wrong"}, 401, "not valid"),
        ({"Origin": "https://example.com"}, 401, "web page"),
    ):
        found = presenting(pair, "/paddle/v1/me", headers)
        assert found[0] == status and words in found[1]


def test_kubectl_and_paddlectl_work_with_an_inline_certificate(team, holding, tmp_path):
    pair = pki.issue(AUTHORITY, Subject("ada", "ml", client=True))
    parts = {"client-certificate-data": pair.certificate, "client-key-data": pair.key}
    ada = holding(**{key: base64.b64encode(text.encode()).decode() for key, text in parts.items()})
    assert "cert:ada" in ada.kubectl("auth", "whoami").stdout
    (tmp_path / "notes.txt").write_text("hello")
    ada.paddlectl("cp", tmp_path / "notes.txt", "pfs:notes.txt")
    assert "notes.txt" in ada.paddlectl("ls").stdout


def test_paddlectl_runs_a_plugin_and_again_when_its_token_is_refused(issuer, team, holding, tmp_path):
    (tmp_path / "tokens").write_text(f"{issuer.token(exp=1)} {issuer.token(groups=['ml'])}")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "interactiveMode": "IfAvailable",
        "command": sys.executable,
        "args": ["-I", "-S", "-c", PLUGIN],
        "env": [{"name": "TOKENS", "value": str(tmp_path / "tokens")}],
    }
    ada = holding(exec=plugin)
    me = json.loads(ada.paddlectl("whoami", "-o", "json").stdout)
    assert (me["name"], me["groups"], me["namespace"]) == ("oidc:ada@example.com", ["group:oidc:ml"], team)
    assert "oidc:ada@example.com" in ada.kubectl("auth", "whoami").stdout
    assert f"submitted to {team}" in ada.paddlectl("submit", "-f", "-", input=idle("by-plugin")).stdout
    failed = holding(exec=plugin | {"args": ["-c", "print('secret')"]}).paddlectl("whoami", check=False)
    assert "printed no ExecCredential" in failed.stderr and "secret" not in failed.stderr


def test_policy_check_takes_groups(team, admin):
    def check(*groups):
        arguments = (
            "oidc:ada@example.com",
            "create",
            "tj",
            "-n",
            team,
            *(f"--group={one}" for one in groups),
        )
        return admin.paddlectl("admin", "policy", "check", *arguments, check=False).stdout

    assert check("ml").startswith("allowed")
    assert "group:oidc:interns" in check("ml", "group:oidc:interns")
    local = admin.request("GET", "/paddle/v1/policy/check?user=bob&groups=ml&verb=get&resource=pods")
    assert "only oidc: and cert: users" in refusal(local, 422)
