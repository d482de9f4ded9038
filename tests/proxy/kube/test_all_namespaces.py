"""`get -A` and `get namespaces`, for a user who has three namespaces."""

import base64
import json

import pytest

from tests.support import policies
from tests.support.apis import GROUP, JOBS, TABLE, create, next_event, opened, refusal
from tests.support.waiting import eventually

ALL = f"{GROUP}/trainingjobs"
SEEDED = f"{ALL}?labelSelector=seeded"
TEAMS = ("span-empty", "span-full")


@pytest.fixture(scope="module")
def stranger(new_user):
    return new_user("span")


@pytest.fixture(scope="module", autouse=True)
def seeded(user, admin, stranger):
    """The jobs that `user` may see, in order. The stranger has one too."""
    for team in TEAMS:
        assert admin.request("POST", "/paddle/v1/teams", {"name": team}).status == 201
    jobs = [(namespace, name) for namespace in (user.namespace, TEAMS[1]) for name in "abc"]
    for namespace, name in (*jobs, (stranger.namespace, "hidden")):
        create(admin, name, namespace, metadata={"labels": {"seeded": "yes"}})
    with policies.added(admin, *(f"g, {user.name}, role:viewer, {team}" for team in TEAMS)):
        yield jobs
    for team in TEAMS:
        assert admin.request("DELETE", f"/paddle/v1/teams/{team}").status < 300


def places(listing):
    objects = [row["object"] for row in listing["rows"]] if "rows" in listing else listing["items"]
    return [(one["metadata"]["namespace"], one["metadata"]["name"]) for one in objects]


def pages(person, path, headers=None):
    token = ""
    while token is not None:
        response = person.request("GET", f"{path}&continue={token}", headers=headers)
        assert response.status == 200, response.body
        yield response.json
        token = response.json["metadata"].get("continue")


@pytest.mark.parametrize("chunk", [2, 500])
def test_get_all_namespaces_shows_the_users_own_and_their_teams(user, seeded, chunk):
    rows = user.kubectl("get", "tj", "-A", "-l", "seeded", "--no-headers", f"--chunk-size={chunk}").stdout
    assert [tuple(row.split()[:2]) for row in rows.splitlines()] == seeded


def test_a_user_with_one_namespace_sees_only_that(stranger):
    assert places(stranger.request("GET", SEEDED).json) == [(stranger.namespace, "hidden")]


@pytest.mark.parametrize("headers", [None, TABLE], ids=["objects", "table"])
@pytest.mark.parametrize("limit", [1, 2, 3, 4, 6, 7])
def test_pages_of_any_size_hold_each_job_once(user, seeded, limit, headers):
    found = [places(page) for page in pages(user, f"{SEEDED}&limit={limit}", headers)]
    assert max(map(len, found)) <= limit
    assert [place for page in found for place in page] == seeded


def test_an_informers_first_list_is_paged_too(user, seeded):
    assert places(user.request("GET", f"{SEEDED}&limit=2&resourceVersion=0").json) == seeded[:2]


def test_the_pages_show_one_moment_from_which_a_watch_goes_on(user, admin, name):
    listing = pages(user, f"{ALL}?limit=1")
    version = next(listing)["metadata"]["resourceVersion"]
    create(admin, name, TEAMS[1])
    assert (TEAMS[1], name) not in [place for page in listing for place in places(page)]
    with opened(user, f"{ALL}?watch=1&resourceVersion={version}") as watch:
        assert next_event(watch, "ADDED")["metadata"]["name"] == name


def test_a_forged_continue_token_reaches_no_other_namespace(user, stranger, seeded):
    def encoded(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode()

    version = user.request("GET", ALL).json["metadata"]["resourceVersion"]
    named = user.request("GET", f"{SEEDED}&continue={encoded([version, stranger.namespace, ''])}")
    assert set(places(named.json)) <= set(seeded)
    inner = encoded({"v": "meta.k8s.io/v1", "rv": int(version), "start": f"../{stranger.namespace}/"})
    climbing = encoded([version, user.namespace, inner.rstrip("=")])
    assert "continue" in refusal(user.request("GET", f"{ALL}?continue={climbing}"), 400)


@pytest.mark.parametrize(
    ("query", "code"),
    [("continue=x", 410), ("continue=NQ==", 410), ("limit=x", 400), ("labelSelector=(", 400)],
)
def test_a_bad_option_gets_a_status(user, query, code):
    assert refusal(user.request("GET", f"{ALL}?{query}"), code)


def test_a_watch_brings_changes_from_each_of_the_users_namespaces_and_no_other(user, admin, stranger, name):
    create(user, f"{name}-0")
    with user.popen_kubectl("get", "tj", "-A", "-w") as watch:
        watch.read_until(f"{name}-0")
        create(stranger, name)
        for number, namespace in enumerate((user.namespace, *TEAMS), 1):
            create(admin, f"{name}-{number}", namespace)
            assert watch.read_until(f"{name}-{number}").split()[0] == namespace
    assert stranger.namespace not in "".join(watch.lines)


def test_every_upstream_watch_ends_when_the_client_leaves(user, api_audit):
    with opened(user, f"{ALL}?watch=1&resourceVersion=0") as watch:
        mine = (watch.headers["Audit-Id"], "ResponseComplete")
    eventually(lambda: [(one["auditID"], one["stage"]) for one in api_audit.events()].count(mine) == 3)


def test_a_watch_ends_when_one_of_its_namespaces_is_taken_away(user, admin):
    denial = f"p, {user.name}, {TEAMS[0]}, {JOBS}, *, deny"
    with opened(user, f"{ALL}?watch=1&resourceVersion=0") as watch, policies.added(admin, denial):
        assert next_event(watch, "ERROR")["code"] == 403


def test_other_kinds_span_the_same_namespaces(user):
    quotas = user.request("GET", "/api/v1/resourcequotas").json
    assert {namespace for namespace, _ in places(quotas)} == {user.namespace, *TEAMS}


def test_get_namespaces_shows_the_users_own_and_their_teams(user):
    shown = user.kubectl("get", "namespaces", "-o", "name", "--chunk-size=1").stdout.split()
    assert shown == [f"namespace/{name}" for name in (user.namespace, *TEAMS)]


def test_a_page_of_namespaces_tells_nothing_of_the_others(user):
    assert "remainingItemCount" not in user.request("GET", "/api/v1/namespaces?limit=1").json["metadata"]


@pytest.mark.parametrize(
    "query",
    [
        "/api/v1/namespaces?labelSelector=kubernetes.io/metadata.name%3D{}",
        "/api/v1/namespaces?fieldSelector=metadata.name%3D{}",
        f"{ALL}?fieldSelector=metadata.namespace%3D{{}}",
    ],
)
def test_a_selector_cannot_widen_the_view(user, stranger, query):
    assert user.request("GET", query.format(stranger.namespace)).json["items"] == []


def test_an_admin_sees_every_tenant_but_no_namespace_of_the_clusters(admin, stranger, seeded):
    assert set(places(admin.request("GET", SEEDED).json)) == {*seeded, (stranger.namespace, "hidden")}
    shown = {one["metadata"]["name"] for one in admin.request("GET", "/api/v1/namespaces").json["items"]}
    assert {"alice", "bob", *TEAMS} <= shown
    assert not shown & {"default", "kube-system", "paddle-system"}


def test_a_denial_takes_one_namespace_out_of_a_view_of_all(admin, stranger, seeded):
    with policies.added(admin, f"p, admin, {stranger.namespace}, *, list, deny"):
        assert places(admin.request("GET", SEEDED).json) == seeded
        for kind in ("namespaces", "resourcequotas"):
            response = admin.request("GET", f"/api/v1/{kind}")
            assert response.status == 200, response.body
            assert stranger.namespace.encode() not in response.body
