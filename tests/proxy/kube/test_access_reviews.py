"""`auth can-i` and `whoami` agree with what the proxy then does."""

import itertools

import pytest

from paddle_proxy.base.calls import READS, VERBS, Resource
from tests.support import policies
from tests.support.apis import JOBS, MERGE, idle, refusal

REVIEWS = "/apis/authorization.k8s.io/v1/selfsubject"
RESOURCES = (JOBS, f"{JOBS}/status", f"{JOBS}/scale", "pods", "pods/log", "pods/exec", "secrets")
METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH"} | dict.fromkeys(READS, "GET")
POLICIES = {
    "default": (),
    "a viewer elsewhere": ("g, {user}, role:viewer, bob", f"p, {{user}}, {{user}}, {JOBS}, delete, deny"),
    "a shell": ("p, role:member, *, pods/exec, create, allow",),
    "a shell by the wrong verb": ("p, role:member, *, pods/exec, get, allow",),
    "everything": ("p, {user}, *, *, *, allow",),
    "nowhere real": ("p, {user}, {user}, pods, *, deny", "g, {user}, role:viewer, kube-system"),
}


def can(person, verb, resource, namespace, name=""):
    attributes = {"group": resource.group, "resource": resource.plural, "subresource": resource.subresource}
    spec = {"resourceAttributes": attributes | {"verb": verb, "namespace": namespace, "name": name}}
    return person.request("POST", f"{REVIEWS}accessreviews", {"spec": spec}).json["status"]["allowed"]


def does(person, verb, resource, namespace):
    """Whether the call gets past both walls. It names no object that exists, and stores nothing."""
    path = f"/apis/{resource.group}/v1" if resource.group else "/api/v1"
    path += f"/namespaces/{namespace}" * bool(namespace) + f"/{resource.plural}"
    if resource.subresource or verb in ("get", "update", "patch", "delete"):
        path += f"/absent/{resource.subresource}".removesuffix("/")
    path += {"watch": "?watch=1", "get": "", "list": ""}.get(verb, "?dryRun=All")
    if resource.subresource == "exec":
        path, headers = path.partition("?")[0], {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
        return person.request(METHODS[verb], path, headers=headers).status != 403
    body = idle("absent") if verb in ("create", "update", "patch") else None
    # This selector is an error, so a watch that is allowed ends at once.
    path += "&labelSelector=(" * (verb == "watch")
    response = person.request(METHODS.get(verb, "DELETE"), path, body, MERGE if verb == "patch" else None)
    assert response.status < 500, response.body
    return response.status != 403


@pytest.fixture(
    params=[
        name if name == "a viewer elsewhere" else pytest.param(name, marks=pytest.mark.heavy)
        for name in POLICIES
    ]
)
def policy(request, admin, user):
    with policies.added(admin, *(line.format(user=user.name) for line in POLICIES[request.param])):
        yield


def test_can_i_foretells_what_the_proxy_does(user, policy):
    questions = [
        (verb, resource, namespace)
        for verb, resource, namespace in itertools.product(
            VERBS, map(Resource.read, RESOURCES), (user.namespace, "bob", "kube-system", "")
        )
        if not resource.subresource or verb in ("get", "create", "patch")
        if namespace or verb in READS
        if resource.plural != "secrets" or verb in ("get", "list")
    ]
    assert [one for one in questions if can(user, *one) != does(user, *one)] == []


def test_can_i_foretells_which_namespaces_can_be_read(user, policy):
    for name in (user.namespace, "alice", "bob", "kube-system", "absent"):
        readable = user.request("GET", f"/api/v1/namespaces/{name}").status == 200
        assert can(user, "get", Resource("", "namespaces"), user.namespace, name) == readable


def test_the_list_of_rules_holds_what_can_i_allows(user, policy):
    for namespace in (user.namespace, "bob"):
        review = user.request("POST", f"{REVIEWS}rulesreviews", {"spec": {"namespace": namespace}}).json
        listed = {
            (rule["resources"][0], verb)
            for rule in review["status"]["resourceRules"]
            for verb in rule["verbs"]
        }
        for verb, resource in itertools.product(VERBS, RESOURCES):
            in_list = (resource.replace(".paddlepaddle.org", ""), verb) in listed
            assert in_list == can(user, verb, Resource.read(resource), namespace), (verb, resource, namespace)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("list tj -A", "yes"),
        ("get pods --subresource=log", "yes"),
        ("list namespaces", "yes"),
        ("get /version", "yes"),
        ("* tj", "yes"),
        ("list tj -n bob", "no"),
        ("update tj --subresource=status", "no"),
        ("get secrets", "no"),
        ("get /metrics", "no"),
        ("* *", "no"),
    ],
)
def test_kubectls_questions_are_read_from_protobuf(user, question, answer):
    assert user.kubectl("auth", "can-i", *question.split(), check=False).stdout.split()[0] == answer


def test_kubectl_lists_the_rules(user):
    rows = {row.split()[0]: row for row in user.kubectl("auth", "can-i", "--list").stdout.splitlines()}
    assert "create" in rows[JOBS]
    assert rows["pods"].endswith("[get list watch]")
    assert "secrets" not in rows


@pytest.mark.parametrize(
    ("body", "content_type", "code"),
    [
        (b"[]", "application/json", 400),
        (b'{"spec": {}}', "application/json", 422),
        (b"junk", "application/vnd.kubernetes.protobuf", 400),
        (b"k8s\0\x12\x7f", "application/vnd.kubernetes.protobuf", 400),
        (b"k8s\0\x12\x05\x12\x03\x0a\x01\xff", "application/vnd.kubernetes.protobuf", 400),
        (b"{}", "text/plain", 415),
    ],
)
def test_a_question_that_cannot_be_read_gets_a_status(user, body, content_type, code):
    assert refusal(
        user.request("POST", f"{REVIEWS}accessreviews", body, {"Content-Type": content_type}), code
    )
