"""The request parser, by example and against the API server's own reading."""

import random
import uuid
from contextlib import closing, suppress
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_proxy.base import request_parser
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.server import router
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/a/pods"


def read(method, target):
    return request_parser.resource_call(method, request_parser.split(target))


@pytest.mark.parametrize(
    ("method", "target", "expected"),
    [
        ("GET", PODS, ("list", "pods", "a", "")),
        ("GET", f"{PODS}/", ("list", "pods", "a", "")),
        ("GET", f"{PODS}?watch=", ("watch", "pods", "a", "")),
        ("GET", f"{PODS}?watch=no", ("watch", "pods", "a", "")),
        ("GET", f"{PODS}?watch=FALSE", ("list", "pods", "a", "")),
        ("GET", f"{PODS}?watch=0&watch=1", ("list", "pods", "a", "")),
        ("GET", f"{PODS}?w%61tch=1&watch=0", ("watch", "pods", "a", "")),
        # The policy has no rules about names, so a selector must not turn a list into anything less.
        ("GET", f"{PODS}?fieldSelector=metadata.name%3Dp", ("list", "pods", "a", "")),
        ("GET", f"{PODS}/p?watch=1", ("get", "pods", "a", "p")),
        ("GET", f"{PODS}/%70/log", ("get", "pods/log", "a", "p")),
        ("GET", f"{PODS}/p/exec?command=sh", ("create", "pods/exec", "a", "p")),
        ("DELETE", PODS, ("deletecollection", "pods", "a", "")),
        ("GET", "/api/v1/namespaces", ("list", "namespaces", "", "")),
        ("GET", "/api/v1/namespaces/a", ("get", "namespaces", "a", "a")),
        ("GET", "/api/v1/namespaces/a/status", ("get", "namespaces/status", "a", "a")),
        ("PUT", "/api/v1/namespaces/a/finalize", ("update", "namespaces/finalize", "a", "a")),
        ("PATCH", "/apis/apps/v1/namespaces/a/sets/s/scale", ("patch", "sets.apps/scale", "a", "s")),
    ],
)
def test_a_request_is_read_as_kubernetes_reads_it(method, target, expected):
    call = read(method, target)
    assert (call.verb, str(call.resource), call.namespace, call.name) == expected


@pytest.mark.parametrize(
    "target",
    [
        "/api/v1/watch/namespaces/a/pods",
        "/api/v1/proxy/namespaces/a/pods/p",
        "/api/v1/namespaces/a/namespaces/b",
        "/api/v1/namespaces/_cluster/users",
        "/api/v1/namespaces/a/trainingjobs.paddlepaddle.org",
        f"/{PODS}",
        f"{PODS}//",
        f"{PODS}/.",
        f"{PODS}/p/log/../../../secrets",
        f"{PODS}/p/log/extra",
        f"{PODS}/p%2flog",
        f"{PODS}/p%252flog",
        f"{PODS}/p%0a",
        f"{PODS}/p%00",
        f"{PODS}/p\\log",
        f"{PODS}#/p",
        f"{PODS}?limit=1;watch=1",
        f"{PODS}?watch=%",
        f"{PODS}?watch=%ff",
        f"{PODS}?Watch=1",
        f"{PODS}?{'limit=1&' * 40}",
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(target):
    with pytest.raises(Refusal) as raised:
        read("GET", target)
    assert raised.value.code in (400, 404)


@given(st.sampled_from(["", "/", "/api/v1/", "/apis/a/v1/", f"{PODS}/", f"{PODS}?"]), st.text())
def test_any_target_is_refused_or_rebuilt_into_one_that_reads_the_same(start, rest):
    with suppress(Refusal):
        call, *_ = router.match("GET", start + rest)
        assert not call.version or read("GET", f"{call.upstream_path}?{urlencode(call.query)}") == call


# Nothing of these names exists in the cluster, so the requests change nothing there.
ROOTS = ["/api/v9", "/apis/example.test/v1", "/%61pi/v9", "/api//v9", "/apis/example.test"]
PLACES = ["", "/namespaces/nowhere", "/namespaces/nowhere", "/namespaces/status", "/n%61mespaces/watch"]
WORDS = ["pods", "things", "namespaces", "status", "finalize", "log", "exec", "watch", "proxy", "x", "%78"]
ODDITIES = ["", ".", "..", "%2e%2e", "a%2Fb", "a:b", "X", "%20"]
PARAMETERS = [
    *(f"watch={value}" for value in ("", "0", "1", "no", "False", "fal%C5%BFe", "+0", "00")),
    *("watch", "w%61tch=1", "limit=1", "limit=x", "dryRun=All", "labelSelector=(", "limit=1;watch=1"),
    "fieldSelector=metadata.name%3Dx",
]


def accepted_requests(count):
    chance = random.Random(2017)
    found = {}
    while len(found) < count:
        method = chance.choice(["GET"] * 4 + ["POST", "PUT", "PATCH", "DELETE", "HEAD"])
        steps = chance.choices(WORDS * 3 + ODDITIES, k=chance.choice([0, 1, 1, 1, 2, 3, 4]))
        path = chance.choice(ROOTS) + "/".join([chance.choice(PLACES), *steps])
        target = f"{path}?{'&'.join(chance.choices(PARAMETERS, k=chance.randrange(3)))}"
        with suppress(Refusal):
            found[method, target] = read(method, target)
    return found


def test_the_api_server_reads_each_accepted_request_and_its_rebuilt_form_as_we_do(cluster, api_audit):
    sent = {}
    with closing(cluster.connect()) as connection:
        for (method, target), call in accepted_requests(400).items():
            for form in (target, f"{call.upstream_path}?{urlencode(call.query)}"):
                sent[audit_id := str(uuid.uuid4())] = (method, form, call)
                connection.request(method, form, headers={"Audit-ID": audit_id})
                connection.getresponse().read()
    eventually(lambda: sent.keys() <= {event["auditID"] for event in api_audit.events()})
    events = {event["auditID"]: event for event in api_audit.events()}
    for audit_id, (method, form, call) in sent.items():
        about = events[audit_id]["objectRef"]
        theirs = [about.get(key, "") for key in ("apiGroup", "resource", "subresource", "namespace", "name")]
        resource = call.resource
        name = call.name or (theirs[-1] if "fieldSelector" in call.query else "")
        ours = [resource.group, resource.plural, resource.subresource, call.namespace, name]
        assert (events[audit_id]["verb"], theirs) == (call.verb, ours), (method, form)
    assert len({call.verb for _, _, call in sent.values()}) == 8
