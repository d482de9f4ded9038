"""Failures that the real API server cannot be made to show, and that come with no Status."""

import pytest
from aiohttp import web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.kubernetes import forwarder


@pytest.mark.parametrize(
    ("theirs", "retry_after", "ours"),
    [
        (429, "7", (429, 7)),
        (503, "", (503, 1)),
        (504, "tomorrow", (502, 0)),
        (520, "2", (502, 2)),
        (302, "", (502, 0)),
    ],
)
async def test_a_failure_in_plain_text_becomes_a_status(aiohttp_client, theirs, retry_after, ours):
    async def fail(_):
        return web.Response(status=theirs, text="no", headers={"Retry-After": retry_after})

    app = web.Application()
    app.router.add_get("/", fail)
    response = await (await aiohttp_client(app)).get("/", allow_redirects=False)
    with pytest.raises(Refusal) as raised:
        await forwarder.read_answer(response)
    assert (raised.value.code, raised.value.retry_after) == ours
