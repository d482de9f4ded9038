"""Responses of the API server whose status code would mislead a user."""

from types import SimpleNamespace

import pytest
from aiohttp import web

from paddle_core.kube.api import ApiError
from paddle_proxy.base import refusals
from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.kubernetes import forwarder
from tests.support.apis import APPLY, idle, jobs_path, refusal


@pytest.mark.parametrize(
    "message",
    [
        "rpc error: code = Unavailable desc = error reading from server: read tcp 10.0.0.1:1->10.0.0.2:2379",
        "etcdserver: leader changed",
    ],
)
async def test_a_write_caught_by_the_loss_of_etcd_gets_a_503_that_names_no_address(aiohttp_client, message):
    async def fail(_):
        return web.json_response({"kind": "Status", "message": message, "code": 500}, status=500)

    app = web.Application()
    app.router.add_get("/", fail)
    with pytest.raises(ApiError) as raised:
        await forwarder.read_answer(await (await aiohttp_client(app)).get("/"))
    ours = refusals.from_exception(raised.value, "id")
    assert (ours.code, ours.retry_after) == (503, 1)
    assert ours.message == "the Kubernetes API server cannot reach etcd; try again shortly"


@pytest.mark.parametrize(("readiness", "ours"), [(200, 403), (403, 503), (500, 503)])
async def test_a_refusal_by_rbac_counts_only_from_a_server_that_is_ready(aiohttp_client, readiness, ours):
    async def answer(request):
        message = 'User "system:serviceaccount:paddle-system:paddle-proxy" cannot impersonate'
        return web.json_response({"message": message}, status=readiness if request.path == "/readyz" else 403)

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    client, call = await aiohttp_client(app), Call("list", JOBS, "alice", version="v1")
    context = SimpleNamespace(
        user="alice",
        call=call,
        audit=SimpleNamespace(id="id"),
        user_agent="",
        state=SimpleNamespace(
            api=SimpleNamespace(open=lambda method, path, **_: client.request(method, path))
        ),
    )
    with pytest.raises(Refusal) as raised:
        await forwarder.send(context, call)
    assert raised.value.code == ours


def test_applying_an_unknown_field_with_no_value_is_refused_by_name(alice):
    manifest = idle("misspelt")
    manifest["spec"]["imag"] = None
    response = alice.request("PATCH", f"{jobs_path('alice', 'misspelt')}?fieldManager=test", manifest, APPLY)
    assert ".spec.imag" in refusal(response, 422)
