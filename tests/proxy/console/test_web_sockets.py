"""The WebSockets over which a page waits for changes."""

import aiohttp
import pytest

from tests.support import console_clients
from tests.support.apis import create


async def converse(user, surfer, path, origin=None, once_open=lambda: None):
    """Return the messages and the code with which the server closed."""
    headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in surfer.jar.items())}
    async with (
        aiohttp.ClientSession(headers=headers) as session,
        session.ws_connect(
            f"{user.server}/console/{path}", origin=origin or user.server, ssl=user.tls()
        ) as socket,
    ):
        once_open()
        return [message.json() async for message in socket], socket.close_code


async def test_a_socket_closes_normally_once_the_job_has_changed(user, surfer):
    create(user, "changed")
    path = f"changes?namespace={user.namespace}&name=changed&version=1"
    assert await converse(user, surfer, path) == ([], 1000)


@pytest.mark.parametrize("path", ["changes?namespace=alice", "pods/alice/a/log"])
async def test_a_refusal_arrives_as_a_status_and_is_audited(user, surfer, path, proxy_audit):
    (status,), _ = await converse(user, surfer, path)
    assert status["code"] == 403
    assert [line["namespace"] for line in proxy_audit.events() if line["decision"] == "deny"] == ["alice"]


@pytest.mark.parametrize(("path", "origin"), [("changes", "https://127.0.0.1:1"), ("account", None)])
async def test_no_socket_opens_for_another_site_or_to_a_page(user, surfer, path, origin):
    with pytest.raises(aiohttp.WSServerHandshakeError) as raised:
        await converse(user, surfer, path, origin)
    assert raised.value.status == 403


async def test_a_socket_ends_with_the_sign_in(admin, new_user):
    user = new_user()
    surfer = console_clients.signed_in(admin, user.name)
    path = f"changes?namespace={user.namespace}&name=absent"
    messages, _ = await converse(user, surfer, path, once_open=lambda: surfer.post("sign-out"))
    assert [status["code"] for status in messages] in ([401], [410])
