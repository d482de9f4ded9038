"""The informer: against the real API server, and a fake for faults that it cannot show."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from paddle_core import kubeconfigs
from paddle_core.kube.api import Api
from paddle_core.kube.cluster_credentials import Credentials
from paddle_core.kube.informer import Informer

GONE = {"kind": "Status", "code": 410, "message": "too old resource version"}


class Heard:
    """A listener that keeps each change as the name, the old value and the new value."""

    def __init__(self):
        self._changes = asyncio.Queue()

    def __call__(self, old, new):
        name = (old or new)["metadata"]["name"]
        self._changes.put_nowait((name, old and old["data"]["value"], new and new["data"]["value"]))

    async def next(self, count=1):
        async with asyncio.timeout(15):
            return {await self._changes.get() for _ in range(count)}


@contextlib.asynccontextmanager
async def running(informer):
    task = asyncio.create_task(informer.run())
    try:
        await asyncio.wait_for(informer.synced.wait(), 15)
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def test_an_informer_lists_every_page_follows_changes_and_catches_up_after_a_break(
    cluster, monkeypatch
):
    monkeypatch.setattr("paddle_core.kube.informer._PAGE", 2)
    path, heard = "/api/v1/namespaces/default/configmaps", Heard()
    async with Api(Credentials(cluster.kubeconfig), "test") as api:

        async def write(method, name, value, label="mirrored"):
            body = {"metadata": {"name": name, "labels": {"test": label}}, "data": {"value": value}}
            await api.call(method, path if method == "POST" else f"{path}/{name}", body)

        informer = Informer(api, path, heard, labelSelector="test=mirrored")
        try:
            for name in "abcd":
                await write("POST", name, "1")
            async with running(informer):
                assert await heard.next(4) == {(name, None, "1") for name in "abcd"}
                await write("PUT", "a", "2")
                assert await heard.next() == {("a", "1", "2")}
                await write("PUT", "b", "2", label="unmirrored")
                assert await heard.next() == {("b", "1", None)}
            await api.call("DELETE", f"{path}/c")
            await write("PUT", "d", "2")
            async with running(informer):
                assert await heard.next(2) == {("c", "1", None), ("d", "1", "2")}
            assert set(informer.objects) == {("default", "a"), ("default", "d")}
        finally:
            await api.call("DELETE", path, query={"labelSelector": "test in (mirrored,unmirrored)"})


def item(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}, "data": {"value": version}}


def event(kind, body):
    return json.dumps({"type": kind, "object": body}).encode() + b"\n"


class Fake:
    """Lists `items` at `version`, and answers each watch with the next of `replies`."""

    def __init__(self):
        self.items, self.version = [item("a", 1), item("b", 2), item("same", 3)], 10
        self.replies, self.watched_from = asyncio.Queue(), asyncio.Queue()
        self.heard = Heard()
        # The continue token of each list request, and what the next ones are answered with.
        self.listed, self.pages = [], []

    async def handle(self, request):
        if "watch" not in request.query:
            self.listed.append(request.query.get("continue"))
            if self.pages:
                return self.pages.pop(0)
            return web.json_response(
                {"metadata": {"resourceVersion": str(self.version)}, "items": self.items}
            )
        self.watched_from.put_nowait(int(request.query["resourceVersion"]))
        reply = await self.replies.get()
        if isinstance(reply, web.Response):
            return reply
        if reply == "cut":
            response = web.StreamResponse()
            await response.prepare(request)
            request.transport.abort()
            return response
        return web.json_response(GONE, status=reply) if isinstance(reply, int) else web.Response(body=reply)

    async def answer(self, reply):
        """Ends the open watch, and gives the version that the next one starts from."""
        self.replies.put_nowait(reply)
        return await asyncio.wait_for(self.watched_from.get(), 15)


@pytest.fixture
async def fake(aiohttp_server, tmp_path):
    fake, app = Fake(), web.Application()
    app.router.add_get("/things", fake.handle)
    server = await aiohttp_server(app)
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(kubeconfigs.render(f"http://127.0.0.1:{server.port}", None, "test", "token"))
    async with Api(Credentials(kubeconfig), "test") as api:
        fake.informer = Informer(api, "/things", fake.heard)
        async with running(fake.informer):
            await fake.heard.next(3)
            await fake.watched_from.get()
            yield fake


@pytest.mark.parametrize(
    "fault",
    [event("ERROR", GONE), 410, 500, b"<html>\n", "cut"],
    ids=["410 event", "410 reply", "500 reply", "not JSON", "connection cut"],
)
async def test_after_a_failed_watch_a_new_list_brings_what_was_missed(fake, fault):
    fake.items, fake.version = [item("b", 11), item("c", 12), item("same", 3)], 20
    assert await fake.answer(fault) == 20
    assert await fake.heard.next(3) == {("a", 1, None), ("b", 2, 11), ("c", None, 12)}


@pytest.fixture
def pauses(monkeypatch):
    """The informer's pauses, which take no time."""
    lengths = []

    async def sleep(seconds):
        lengths.append(seconds)

    monkeypatch.setattr(
        "paddle_core.kube.informer.asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep})
    )
    return lengths


def too_many(retry_after=None):
    headers = {"Retry-After": retry_after} if retry_after else {}
    return web.Response(status=429, text="Too many requests, please try again later.", headers=headers)


async def test_a_429_is_waited_out_for_as_long_as_it_asks_with_no_new_list(fake, pauses):
    in_stream = event("ERROR", {"code": 429, "message": "busy", "details": {"retryAfterSeconds": 20}})
    for reply in (too_many("30"), in_stream, too_many("999999")):
        assert await fake.answer(reply) == 10
    assert [0 < pause - asked < 4 for pause, asked in zip(pauses, (30, 20, 300), strict=True)] == [True] * 3
    assert await fake.answer(event("ADDED", item("c", 11))) == 11
    assert fake.listed == [None]


async def test_the_pauses_grow_while_429s_say_nothing_useful(fake, pauses):
    for retry_after in (None, "soon", "-1") * 3:
        await fake.answer(too_many(retry_after))
    assert (pauses[0] < 1, 15 <= pauses[-1] <= 30, fake.listed) == (True, True, [None])


async def test_a_list_that_gets_a_429_goes_on_from_the_same_page(fake, pauses):
    first = {"metadata": {"resourceVersion": "10", "continue": "more"}, "items": [item("c", 9)]}
    fake.pages = [web.json_response(first), too_many("30")]
    await fake.answer(410)
    assert (fake.listed[1:], pauses[-1] > 30) == ([None, "more", "more"], True)
    assert {name for _, name in fake.informer.objects} == {"a", "b", "c", "same"}


async def test_a_watch_that_ends_goes_on_from_its_last_whole_event(fake):
    bookmark = event("BOOKMARK", {"metadata": {"resourceVersion": "15"}})
    assert (
        await fake.answer(event("DELETED", item("a", 11)) + bookmark + event("ADDED", item("c", 16))[:30])
        == 15
    )
    assert {name for _, name in fake.informer.objects} == {"b", "same"}


async def test_a_cluster_restored_from_a_backup_is_followed_with_no_false_deletion(fake):
    await fake.answer(event("MODIFIED", item("a", 11)) + event("ADDED", item("c", 12)))
    await fake.heard.next(2)
    assert await fake.answer("cut") == 10
    assert await fake.heard.next(2) == {("a", 11, 1), ("c", 12, None)}
    assert {name for _, name in fake.informer.objects} == {"a", "b", "same"}


@pytest.mark.parametrize("late", [event("MODIFIED", item("a", 11)), event("DELETED", item("a", 11)), 410])
async def test_an_offered_object_is_not_undone_by_older_news(fake, late):
    fake.informer.offer(item("a", 12))
    await fake.answer(late)
    assert fake.informer.objects["", "a"] == item("a", 12)


async def test_a_stale_offer_does_not_bring_a_deleted_object_back(fake):
    await fake.answer(event("DELETED", item("a", 12)))
    fake.informer.offer(item("a", 11))
    assert ("", "a") not in fake.informer.objects
