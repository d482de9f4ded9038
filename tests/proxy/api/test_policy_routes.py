"""The guards around changing the policy."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_core import names, revisions
from paddle_core.revisions import KEPT, LIMITS, POLICY
from paddle_proxy.accounts import tokens
from paddle_proxy.base.calls import PUBLIC_FILES, READS, Needs
from paddle_proxy.server import router
from tests.support import policies
from tests.support.policies import PATH
from tests.support.waiting import eventually

RULED = [route for route in router.ROUTES if route.needs is Needs.RULE and not route.browser]
VIEWER = "g, bob, role:viewer, alice\n"


pytestmark = pytest.mark.usefixtures("before")


@pytest.fixture(scope="module")
def colleague(new_user):
    return new_user("colleague")


def bob_sees_alice(bob):
    return bob.request("GET", names.jobs_path("alice")).status == 200


def write_directly(cluster, files):
    path, merge = f"{revisions.PATH}/{revisions.LIVE}", {"Content-Type": "application/merge-patch+json"}
    assert cluster.request("PATCH", path, {"data": files}, merge).status == 200


def test_no_admin_route_is_open_to_a_member_or_to_a_teams_admin(admin, alice, bob):
    routes = [route for route in RULED if "{namespace}" not in route.path]
    # Everyone may read the public folder.
    routes = [route for route in routes if not (route.resource == PUBLIC_FILES and route.verb in READS)]
    with policies.added(admin, "g, bob, role:admin, alice"):
        statuses = {
            person.request(route.method, route.path.format(name="nobody", id="0")).status
            for route in routes
            for person in (alice, bob)
        }
    assert statuses == {403}


@pytest.mark.parametrize(("person", "namespace"), [("bob", "alice"), ("admin", "kube-system")])
@pytest.mark.cluster
def test_no_tenants_route_is_open_to_a_stranger_or_for_a_namespace_that_is_nobodys(
    request, person, namespace
):
    send, parts = request.getfixturevalue(person).request, {"namespace": namespace, "name": "any"}
    routes = [route for route in RULED if "{namespace}" in route.path]
    assert {send(route.method, route.path.format(**parts)).status for route in routes} == {403}


def test_an_edit_holds_for_the_very_next_request(admin, bob):
    with policies.added(admin, VIEWER):
        assert bob_sees_alice(bob)
    assert not bob_sees_alice(bob)


def test_a_good_edit_of_the_config_map_holds_and_is_recorded(admin, bob, cluster, before):
    write_directly(cluster, {POLICY: before[POLICY] + VIEWER})
    eventually(lambda: bob_sees_alice(bob))
    assert admin.request("GET", PATH).json["author"] == "(edited in the cluster)"


@pytest.mark.heavy
def test_a_broken_config_map_leaves_the_last_good_policy_across_a_restart(
    sandbox, admin, bob, cluster, before
):
    good = before[POLICY] + VIEWER
    policies.put(admin, {POLICY: good})
    write_directly(cluster, {POLICY: "# one\np, oops\n"})
    assert f"{POLICY}:2:" in admin.request("GET", PATH).json["fault"]
    assert bob_sees_alice(bob)

    sandbox.start("proxy")
    assert bob_sees_alice(bob)
    result = admin.paddlectl("admin", "policy", "get")
    assert result.stdout.startswith(good)
    assert "is broken" in result.stderr

    admin.paddlectl("admin", "policy", "apply", "-f", "-", input=result.stdout)
    assert admin.request("GET", PATH).json["fault"] == ""


def test_a_deleted_config_map_comes_back_as_it_was(admin, cluster, before):
    policies.put(admin, {POLICY: before[POLICY] + VIEWER})
    path = f"{revisions.PATH}/{revisions.LIVE}"
    assert cluster.request("DELETE", path).status == 200
    assert eventually(lambda: cluster.request("GET", path).json.get("data"))[POLICY].endswith(VIEWER)


def test_of_edits_made_at_once_from_one_copy_exactly_one_wins(admin, before):
    def put(number):
        bases = {POLICY: revisions.digest(before[POLICY])}
        return admin.request(
            "PUT", PATH, {"files": {POLICY: f"{before[POLICY]}# {number}\n"}, "bases": bases}
        )

    with ThreadPoolExecutor(4) as pool:
        statuses = [response.status for response in pool.map(put, range(4))]
    assert sorted(statuses) == [200, 409, 409, 409]
    assert policies.live(admin)[POLICY].endswith(f"# {statuses.index(200)}\n")


@pytest.mark.parametrize("marked", [True, False])
def test_one_admin_cannot_overwrite_another_unawares(admin, colleague, before, marked):
    with policies.added(admin, f"g, {colleague.name}, role:admin, *"):
        copy = admin.paddlectl("admin", "policy", "get").stdout if marked else policies.live(admin)[POLICY]
        policies.put(colleague, {POLICY: policies.live(admin)[POLICY] + VIEWER})
        apply = ("admin", "policy", "apply", "-f", "-")
        result = admin.paddlectl(*apply, input=f"# mine\n{copy}", check=False)
        assert result.returncode == 1
        assert f"was changed by {colleague.name}" in result.stderr
        assert VIEWER in policies.live(admin)[POLICY]
        admin.paddlectl(*apply, "--force", input=f"# mine\n{copy}")
        assert VIEWER not in policies.live(admin)[POLICY]


def test_another_admins_edit_of_the_limits_is_no_conflict_for_the_policy(admin, colleague):
    with policies.added(admin, f"g, {colleague.name}, role:admin, *"):
        copy = admin.paddlectl("admin", "policy", "get").stdout
        policies.put(colleague, {LIMITS: "format: 1\n"})
        admin.paddlectl("admin", "policy", "apply", "-f", "-", input=VIEWER + copy)
        assert policies.live(admin)[LIMITS] == "format: 1\n"


@pytest.mark.parametrize(
    "replacement",
    [
        "",
        "g, nobody, role:admin, *",
        "g, admin, role:admin, admin",
        "g, admin, role:admin, *\np, admin, _cluster, policy, update, deny",
    ],
)
def test_a_policy_that_locks_out_every_admin_is_refused_even_with_force(admin, before, replacement):
    text = before[POLICY].replace("g, admin, role:admin, *", replacement)
    response = admin.request("PUT", PATH, {"files": {POLICY: text}, "force": True})
    assert response.status == 409
    assert "lock out every admin" in response.json["message"]
    assert policies.live(admin) == before


def test_the_last_admin_cannot_be_disabled_removed_or_left_with_no_way_in(admin, new_user, before):
    last = new_user("last")
    path = f"/paddle/v1/users/{last.name}"
    policies.put(admin, {POLICY: before[POLICY].replace("g, admin, role:", f"g, {last.name}, role:")})
    try:
        answers = [
            last.request("PATCH", path, {"state": "disabled"}),
            last.request("DELETE", path),
            last.request("DELETE", f"{path}/tokens/{tokens.digest(last.token)[:10]}"),
        ]
    finally:
        policies.put(last, before)
    assert [(one.status, "lock out" in one.json["message"]) for one in answers] == [(409, True)] * 3


def test_only_the_latest_revisions_are_kept(admin, before):
    for number in range(KEPT + 1):
        policies.put(admin, {POLICY: f"{before[POLICY]}# {number}\n"})
    eventually(lambda: len(admin.request("GET", f"{PATH}/revisions").json["items"]) == KEPT)
    response = admin.request("POST", f"{PATH}/rollback", {"revision": 1})
    assert (response.status, "is not kept" in response.json["message"]) == (404, True)


@pytest.mark.parametrize(
    "body",
    [
        {},
        [],
        {"files": {}},
        {"files": {"model.conf": ""}},
        {"files": {POLICY: 7}},
        {"files": {POLICY: "\ud800"}},
        {"files": {POLICY: "\0"}},
        {"files": {LIMITS: ""}},
        {"files": {LIMITS: "format: 1"}, "note": "two\nlines"},
    ],
)
def test_a_malformed_edit_is_refused_and_changes_nothing(admin, before, body):
    assert admin.request("PUT", PATH, body).status in (400, 422)
    assert policies.live(admin) == before
