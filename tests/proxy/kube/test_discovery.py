"""Discovery and OpenAPI show what the user may use, and nothing else."""

import json
import re

import pytest

from tests.support import policies
from tests.support.apis import GROUP, JOBS, idle, refusal

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
PROTOBUF = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
JOB_DOCUMENT = f"/openapi/v3{GROUP}"
READ = ["get", "list", "watch"]
OFFERED = {
    "events": READ,
    "limitranges": READ,
    "namespaces": READ,
    "pods": READ,
    "pods/log": ["get"],
    "resourcequotas": READ,
    "selfsubjectaccessreviews": ["create"],
    "selfsubjectreviews": ["create"],
    "selfsubjectrulesreviews": ["create"],
    "trainingjobs": ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
    "trainingjobs/scale": ["get", "patch", "update"],
    "trainingjobs/status": ["get"],
}


def aggregated(person):
    found = {}
    for root in ("/api", "/apis"):
        response = person.request("GET", root, headers={"Accept": f"{AGGREGATED},application/json"})
        assert response.headers["Content-Type"] == AGGREGATED
        for group in response.json["items"]:
            (version,) = group["versions"]
            assert version["resources"]
            for entry in version["resources"]:
                found[entry["resource"]] = sorted(entry["verbs"])
                for part in entry["subresources"]:
                    found[f"{entry['resource']}/{part['subresource']}"] = sorted(part["verbs"])
    return found


def legacy(person):
    core, groups = person.request("GET", "/api"), person.request("GET", "/apis")
    assert core.headers["Content-Type"] == groups.headers["Content-Type"] == "application/json"
    paths = [f"/api/{version}" for version in core.json["versions"]]
    paths += [f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups.json["groups"]]
    listings = [person.request("GET", path).json["resources"] for path in paths]
    assert all(listings)
    return {entry["name"]: sorted(entry["verbs"]) for listing in listings for entry in listing}


@pytest.mark.parametrize("discover", [aggregated, legacy])
def test_discovery_offers_a_member_exactly_what_they_may_use(user, discover):
    assert discover(user) == OFFERED


@pytest.mark.parametrize("discover", [aggregated, legacy])
def test_a_group_that_the_policy_empties_is_dropped(user, admin, discover):
    assert discover(user) == OFFERED
    with policies.added(admin, *(f"p, {user.name}, *, {one}, *, deny" for one in (JOBS, f"{JOBS}/status"))):
        assert discover(user).keys() == {one for one in OFFERED if not one.startswith("trainingjobs")}
        assert refusal(user.request("GET", JOB_DOCUMENT), 404)
        assert "trainingjobs" in discover(admin)
    assert discover(user) == OFFERED


def test_discovery_promises_nothing_that_the_second_wall_refuses(user, admin):
    with policies.added(admin, f"p, {user.name}, *, *, *, allow"):
        assert aggregated(user) == OFFERED | {
            name: ["create", "get"] for name in ("pods/exec", "pods/portforward")
        }


def test_api_resources_is_short(user):
    result = user.kubectl("api-resources", "--no-headers")
    assert {row.split()[0] for row in result.stdout.splitlines()} == {
        one for one in OFFERED if "/" not in one
    }
    assert result.stderr == ""


@pytest.mark.parametrize(
    "path", ["/apis/apps", "/apis/apps/v1", "/apis/no.such.group/v1", "/api/v2", "/openapi/v3/apis/apps/v1"]
)
def test_a_hidden_group_looks_like_one_that_does_not_exist(user, path):
    assert "api-resources" in refusal(user.request("GET", path), 404)


def test_the_openapi_index_leads_to_whole_documents(user):
    index = user.request("GET", "/openapi/v3").json["paths"]
    groups = ("paddlepaddle.org", "authentication.k8s.io", "authorization.k8s.io")
    assert index.keys() == {"api/v1", *(f"apis/{group}/v1" for group in groups)}
    for entry in index.values():
        response = user.request("GET", entry["serverRelativeURL"])
        references = set(re.findall(r'"#/components/schemas/([^"]+)"', response.body.decode()))
        assert references
        assert references == response.json["components"]["schemas"].keys()


@pytest.mark.parametrize(
    ("path", "accept"), [("/openapi/v3/api/v1", "*/*"), ("/openapi/v2", "*/*"), ("/openapi/v2", PROTOBUF)]
)
def test_openapi_describes_only_what_is_offered(user, path, accept):
    body = user.request("GET", path, headers={"Accept": accept}).body
    assert b"/api/v1/namespaces/{namespace}/pods/{name}/log" in body
    for hidden in (b"/secrets", b"/exec", b"/deployments", b"createCoreV1NamespacedPod", b"v1.SecretList"):
        assert hidden not in body


def test_openapi_keeps_the_patch_operation_that_kubectl_looks_for(user, admin):
    with policies.added(admin, f"p, {user.name}, *, {JOBS}, patch, deny"):
        paths = user.request("GET", JOB_DOCUMENT).json["paths"]
    assert "fieldValidation" in json.dumps(
        paths[GROUP + "/namespaces/{namespace}/trainingjobs/{name}"]["patch"]
    )


def test_a_document_has_a_hash_and_an_etag_of_its_own_for_each_set_of_rights(user, admin, cluster):
    def marks(person):
        url = person.request("GET", "/openapi/v3").json["paths"][GROUP[1:]]["serverRelativeURL"]
        return url, person.request("GET", url).headers["ETag"]

    url, etag = marks(user)
    unchanged = user.request("GET", url, headers={"If-None-Match": etag})
    assert (unchanged.status, unchanged.headers["Cache-Control"]) == (304, "no-cache, private")
    with policies.added(admin, f"p, {user.name}, *, {JOBS}, delete, deny"):
        assert len({url, etag, *marks(user), *marks(cluster)}) == 6
        assert user.request("GET", url, headers={"If-None-Match": etag}).status == 200


def test_a_first_apply_needs_nothing_that_is_refused(new_user, name, proxy_audit):
    newcomer = new_user()
    newcomer.kubectl("apply", "-f", "-", input={"apiVersion": "v1", "kind": "List", "items": [idle(name)]})
    newcomer.kubectl("apply", "-f", "-", input=idle(name, passes=2))
    events = [event for event in proxy_audit.events() if event["user"] == newcomer.name]
    assert {"/openapi/v2", "/openapi/v3", JOB_DOCUMENT} <= {event["path"] for event in events}
    assert {event["decision"] for event in events} == {"allow"}
