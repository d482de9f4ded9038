"""What keeps the console safe: its cookie, its forms' proofs, its headers, and the checks of each request."""

import dataclasses
import hashlib
from urllib.parse import quote, urlencode

import pytest

from paddle_proxy.base import cookies
from paddle_proxy.base.calls import READS, Needs
from paddle_proxy.server import router
from tests.support import console_clients, policies, storage
from tests.support.apis import JOBS, create, jobs_path, refusal, stored
from tests.support.console_clients import PASSWORD, ConsoleClient
from tests.support.waiting import eventually

ROUTES = [route for route in router.ROUTES if route.browser]
TRAP = "\"><script>alert(1)<\\x2fscript><img src=x onerror=alert(1)>{{7*7}}'&amp;"


def paths(user, method, *needs):
    parts = {"namespace": user.namespace, "name": user.name}
    chosen = (one for one in ROUTES if (one.method == "GET") == (method == "GET") and one.needs in needs)
    return [(one.method, one.path.format(**parts)) for one in chosen]


def test_a_browser_lands_on_the_console_and_other_clients_are_told_that_nothing_is_there(alice):
    page = ConsoleClient(alice).get("/")
    assert (page.status, page.path) == (200, "/console/sign-in")
    assert "nothing at this path" in refusal(alice.request("GET", "/"), 404)


def test_every_page_but_a_few_needs_the_cookie_and_takes_no_token(user):
    guarded = [one for method in ("GET", "POST") for one in paths(user, method, Needs.SIGN_IN, Needs.RULE)]
    for method, path in guarded:
        assert user.request(method, path).headers["Location"].startswith("/console/sign-in"), path
    assert {one.path.split("/")[2] for one in ROUTES if one.needs is Needs.NOTHING} == {
        "static", "sign-in", "oidc", "password", "reset", "sign-up", "confirm", "next-step",
    }  # fmt: skip


def test_the_cookie_is_no_credential_elsewhere_and_a_token_is_no_cookie(user, surfer):
    thief = dataclasses.replace(user, token=surfer.jar[cookies.SESSION])
    for path in (jobs_path(user.namespace), "/api", "/paddle/v1/me", storage.route(user)):
        assert refusal(surfer.send("GET", path), 401)
        assert refusal(thief.request("GET", path), 401)
    (other := ConsoleClient(user)).jar[cookies.SESSION] = user.token
    assert surfer.signed_in and not other.signed_in


@pytest.mark.parametrize("forgery", ["no proof", "another's proof", "another site", "another origin"])
def test_no_form_can_be_forged(user, surfer, chief, forgery, proxy_audit):
    stranger = ConsoleClient(user)
    stranger.get("sign-in")
    headers = {
        "another site": {"Sec_Fetch_Site": "same-site"},
        "another origin": {"Origin": "https://127.0.0.1:1"},
    }
    changes = [(surfer, one) for one in paths(user, "POST", Needs.SIGN_IN, Needs.RULE)]
    for who, (method, path) in [*changes, *((stranger, one) for one in paths(user, "POST", Needs.NOTHING))]:
        proof = {"no proof": "", "another's proof": chief.proof}.get(forgery, who.proof)
        response = who.send(method, path, f"proof={proof}", X_Paddle_Proof=proof, **headers.get(forgery, {}))
        assert response.status == 403, path
    assert len(changes) > 30
    assert not [
        line for line in proxy_audit.events() if line["decision"] == "allow" and line["verb"] not in READS
    ]
    assert surfer.signed_in


def test_a_form_from_our_own_origin_is_taken_from_a_browser_that_names_no_site(user, surfer):
    body = urlencode({"proof": surfer.proof, "name": "made"})
    assert surfer.send("POST", "/console/files/folder", body, Origin=user.server).status == 303


@pytest.mark.parametrize("ending", ["sign-out", "revoke", "disable", "password"])
@pytest.mark.heavy
def test_a_sign_in_holds_on_every_replica_until_it_is_ended(admin, new_user, second_proxy, ending):
    name = new_user().name
    here = console_clients.signed_in(admin, name)
    there, route = here.at(second_proxy), f"/paddle/v1/users/{name}"
    assert there.get("account").status == 200
    if ending == "sign-out":
        assert "You are signed out" in here.at(second_proxy).post("sign-out").text
    elif ending == "revoke":
        session = admin.request("GET", f"{route}/tokens").json["items"][-1]
        assert admin.request("DELETE", f"{route}/tokens/{session['id']}").status == 200
    else:
        change = {"state": "disabled"} if ending == "disable" else {"password": "another password"}
        assert admin.request("PATCH", route, change).status == 200
    eventually(lambda: not here.signed_in and not there.signed_in)


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/console/files?path=a%20b", "/console/files?path=a%20b"),
        *(
            (bad, "/console/")
            for bad in ("//example.com", "https://example.com", "/console/../api", "/console/\r\nA: b")
        ),
    ],
)
def test_signing_in_leads_back_to_a_page_of_ours_only(user, surfer, wanted, reached):
    (other := ConsoleClient(user)).get("sign-in")
    body = urlencode({"proof": other.proof, "username": f" {user.name.upper()}", "password": PASSWORD})
    assert other.send("POST", f"/console/sign-in?next={quote(wanted)}", body).headers["Location"] == reached


def test_a_wrong_password_is_audited_and_never_shown_or_logged(user, surfer, proxy_audit):
    page = ConsoleClient(user).sign_in(user.name, "a wrong secret")
    assert page.status == 401 and "name or password is wrong" in page.text
    assert page.value("username") == user.name and "wrong secret" not in page.source
    line = proxy_audit.events()[-1]
    assert (line["user"], line["verb"], line["decision"]) == (user.name, "login", "deny")
    written = proxy_audit.path.read_text() + user.sandbox.folder.log("proxy").read_text()
    assert not any(secret in written for secret in ("wrong secret", PASSWORD, surfer.jar[cookies.SESSION]))


def test_every_page_has_the_strict_policy_and_nothing_inline_or_foreign(user, surfer, chief):
    create(user, user.name)
    for who in (chief, surfer, ConsoleClient(user)):
        for _, path in [*paths(user, "GET", *Needs), ("GET", "/console/nothing")]:
            if "/api/" in path or path.endswith("/changes"):
                continue
            page = who.get(path)
            policy = page.response.headers["Content-Security-Policy"]
            assert (
                "default-src 'none'" in policy
                and "frame-ancestors 'none'" in policy
                and "unsafe" not in policy
            )
            assert page.status < 500, path
            for tag in page.tags():
                assert tag[""] != "style" and not [
                    name for name in tag if name == "style" or name.startswith("on")
                ]
                assert tag[""] != "script" or "src" in tag
                assert all(
                    tag.get(name, "#").startswith(("/console/", "#")) for name in ("src", "href", "action")
                )


def test_what_users_write_stays_text(user, surfer, chief, admin, before):
    create(user, "trap", trainer={"entrypoint": TRAP}, metadata={"annotations": {"note": TRAP}})
    storage.plant(storage.home(user), {f"{TRAP}/{TRAP}": b"x", "a\u202eb\nc": b""})
    (storage.home(user) / "\udcff").touch()
    policies.put(admin, {"policy.csv": f"# </textarea>{TRAP}\n{before['policy.csv']}"})
    pages = [
        surfer.get(f"jobs/{user.namespace}/trap"),
        surfer.get("submit?like=trap"),
        surfer.get("files"),
        surfer.get(f"files?path={quote(TRAP)}"),
        surfer.post("account/tokens", note=TRAP, days=1),
        surfer.post("submit", yaml=f"kind: {TRAP}"),
        chief.get(f"admin/users/{user.name}"),
        chief.get("admin/policy"),
        chief.post("admin/policy", text=f"{before['policy.csv']}# {TRAP}", do="review"),
    ]
    for page in pages:
        assert "<script>alert(1)" in page.text and "{{7*7}}" in page.text, page.path
        assert not [
            tag for tag in page.tags() if "onerror" in tag or (tag[""] == "script" and "src" not in tag)
        ]
    assert "a\\u202eb\\nc" in pages[2].text and "the name is not UTF-8" in pages[2].text


@pytest.mark.parametrize("route", ["api/namespaces/{}/files/content", "kept/{}"])
def test_a_users_file_is_never_a_page(user, surfer, route):
    storage.plant(storage.home(user), {"page.html": b"<script>alert(1)</script>"})
    response = surfer.get(route.format(user.namespace) + "?path=page.html").response
    assert response.body == b"<script>alert(1)</script>"
    assert response.headers.get_content_type() in ("application/octet-stream", "text/plain")
    assert response.headers["Content-Disposition"].startswith("attachment")
    assert response.headers["X-Content-Type-Options"] == "nosniff"


def test_a_button_is_checked_and_audited_as_the_call_that_it_makes(user, surfer, admin, proxy_audit):
    uid, path = create(user, "kept")["metadata"]["uid"], f"jobs/{user.namespace}/kept"
    with policies.added(admin, f"p, {user.name}, *, {JOBS}, patch, deny"):
        assert "Kill" not in surfer.get(path).text
        page = surfer.post(f"{path}/kill", uid=uid)
    assert page.status == 403 and "a rule in the policy denies it" in page.text
    assert "kill" not in stored(user, "kept")["spec"]
    lines = {line["id"]: line for line in proxy_audit.events()}
    (call,) = (line for line in lines.values() if line["verb"] == "patch")
    assert (call["user"], call["resource"], call["name"], call["decision"]) == (
        user.name,
        JOBS,
        "kept",
        "deny",
    )
    assert (call["path"], call["status"]) == (f"/console/{path}/kill", 403)


def test_a_page_is_one_request_and_each_of_its_reads_is_audited(sandbox, user, surfer, proxy_audit):
    create(user, "polled")
    path = f"jobs/{user.namespace}/polled"
    surfer.get(path)
    (page,) = (line for line in proxy_audit.events() if line["path"].endswith(path) and "via" not in line)
    reads = [
        (line["verb"], line["resource"]) for line in proxy_audit.events() if line.get("via") == page["id"]
    ]
    # The files are the progress of its shards, and what its workers use.
    assert reads == [("get", JOBS), ("list", "pods"), ("list", "events"), ("get", "files"), ("get", "files")]
    # This rate allows a burst of five requests.
    with storage.replica(sandbox, "--rate=1") as port:
        pages = [surfer.at(port).get(path) for _ in range(5)]
    assert [(page.status, "Not shown" in page.text) for page in pages] == [(200, False)] * 5


def test_nothing_of_another_namespace_or_of_the_admins_is_open(user, surfer, alice):
    (storage.home(alice) / "theirs").write_text("secret")
    reads = [
        "?namespace=alice", "jobs/alice/a", "files?namespace=alice", "quota?namespace=alice",
        "pods/alice/a/log", "quota/storage?namespace=alice", "kept/alice?path=theirs",
        "api/namespaces/alice/files/content?path=theirs", "changes?namespace=alice",
        "submit?namespace=alice&like=a", "queue?namespace=alice",
    ]  # fmt: skip
    reads += [path for _, path in paths(user, "GET", Needs.SIGN_IN) if "/admin/" in path]
    assert {path: surfer.get(path).status for path in reads} == dict.fromkeys(reads, 403)
    fields = {"name": "a", "id": "a", "sure": user.name, "member": user.name, "role": "role:admin", "days": 1}
    writes = [path for _, path in paths(user, "POST", Needs.SIGN_IN) if "/admin/" in path]
    writes += [f"files/{verb}?namespace=alice" for verb in ("folder", "delete", "publish", "revoke")]
    writes += ["files/folder?namespace=_public", "submit?namespace=alice"]
    assert {path: surfer.post(path, **fields).status for path in writes} == dict.fromkeys(writes, 403)
    (storage.home(alice) / "theirs").unlink()


def test_an_upload_takes_the_proof_in_a_header(user, surfer):
    path = f"/console/api/namespaces/{user.namespace}/files/upload?path=sent&size=2"
    headers = {"X_Paddle_Proof": surfer.proof, "Accept": "application/json"}
    version = surfer.send("POST", path, **headers).json["version"]
    piece, kind = b"hi" + hashlib.sha256(b"hi").digest(), "application/octet-stream"
    assert (
        surfer.send("PUT", f"{path}&offset=0&version={version}", piece, Content_Type=kind, **headers).status
        == 200
    )
    assert (storage.home(user) / "sent").read_text() == "hi"


@pytest.mark.parametrize(
    "junk",
    [
        "",
        "a b,c\nd",
        *(
            pytest.param(text, marks=pytest.mark.heavy)
            for text in ("\0", "-1", "9" * 5000, "../../..", "é\u202e", "*")
        ),
    ],
)
def test_no_junk_in_any_parameter_or_field_breaks_a_page(chief, user, admin, before, junk):
    names = (
        "id uid name entry days note fewest most yaml text do user verb resource namespace groups member role"
    )
    fields = dict.fromkeys([*names.split(), "email", "cpu", "env", "who", "key", "old", "live", "sure"], junk)
    for route in ROUTES:
        if route.needs is Needs.NOTHING or route.path.endswith(("/sign-out", "/disable", "/changes")):
            continue
        query = urlencode(dict.fromkeys(route.parameters, junk[:1000]))
        path = route.path.format(namespace=user.namespace, name="bob") + f"?{query}"
        if route.path.endswith(("/link", "/kubeconfig")) or (
            junk == "" and route.method != "GET" and "/submit" in path
        ):
            continue
        page = chief.get(path) if route.method == "GET" else chief.post(path, **fields)
        assert page.status < 500, (path, page.text)


def form_line(audit, path):
    (line,) = (line for line in audit.events() if line["path"] == f"/console/{path}" and "via" not in line)
    return line["verb"], line["resource"], line["name"], line["decision"]


def test_a_change_that_was_made_is_audited_as_allowed_even_if_its_page_is_not(
    user, surfer, admin, proxy_audit
):
    with policies.added(admin, f"p, {user.name}, _cluster, users, create, allow"):
        surfer.post("admin/users/invite", name="invited-blindly")
    assert admin.request("GET", "/paddle/v1/users/invited-blindly/tokens").status == 200
    assert form_line(proxy_audit, "admin/users/invite") == ("create", "users", "invited-blindly", "allow")


def test_a_forbidden_submission_is_audited_as_denied_whatever_else_is_wrong_with_it(surfer, proxy_audit):
    assert surfer.post("submit", namespace="bob", name="theirs", command="true", env="no value").status == 422
    assert form_line(proxy_audit, "submit") == ("create", JOBS, "theirs", "deny")


def test_a_form_that_cannot_be_read_is_not_audited_as_allowed(surfer, proxy_audit):
    assert (
        surfer.send("POST", "/console/admin/users/bob/remove", "x", Content_Type="text/plain").status == 415
    )
    assert form_line(proxy_audit, "admin/users/bob/remove") == ("delete", "users", "bob", "deny")


def test_the_audit_names_the_token_that_an_admin_revoked(user, chief, admin, proxy_audit):
    token = admin.request("POST", f"/paddle/v1/users/{user.name}/tokens", {}).json["id"]
    chief.post(path := f"admin/users/{user.name}/revoke", id=token)
    assert form_line(proxy_audit, path) == ("update", "users", f"{user.name}/{token}", "allow")


def test_a_move_that_a_second_rule_denies_is_audited_with_its_paths(user, admin, proxy_audit):
    with policies.added(admin, f"p, {user.name}, *, files, delete, deny"):
        assert user.request("POST", storage.route(user, "/move"), {"path": "a", "to": "b"}).status == 403
    assert [line["name"] for line in proxy_audit.events() if line["path"].endswith("/move")] == ["a -> b"]
