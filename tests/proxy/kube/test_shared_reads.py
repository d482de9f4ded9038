"""Identical reads share upstream calls, and nobody can tell from an answer."""

import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from multidict import CIMultiDict

from paddle_core import names
from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import shared_reads
from paddle_proxy.services.kubernetes import forwarder
from paddle_proxy.services.kubernetes import reads as forwarded_reads
from tests.support import policies, storage
from tests.support.jobs import job
from tests.support.waiting import eventually

MERGE = {"Content-Type": "application/merge-patch+json"}
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


class Upstream:
    """Each call waits until the test answers it."""

    def __init__(self):
        self.latest, self.calls, self.named = {}, [], []

    async def _read(self, key, person):
        with shared_reads.SharedRead(self.latest, key, person) as turn:
            if (answer := await turn.take()) is None:
                self.calls.append(call := asyncio.Future())
                self.named.append(list(turn.people))
                answer = await call
                turn.finish(None if answer == "large" else answer)
            return answer

    async def arrive(self, count, key="key"):
        reads = [asyncio.create_task(self._read(key, f"p{number // 2}")) for number in range(count)]
        await settle()
        return reads

    async def answer(self, *answers):
        for answer in answers:
            next(call for call in self.calls if not call.done()).set_result(answer)
            await settle()


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.fixture
def upstream(monkeypatch):
    monkeypatch.setattr(shared_reads, "WAIT_SECONDS", 60)
    yield (made := Upstream())
    assert not made.latest


async def test_a_read_gets_only_the_answer_to_a_call_sent_after_it_arrived(upstream):
    reads = await upstream.arrive(4)
    assert len(upstream.calls) == 1
    await upstream.answer("first")
    reads += await upstream.arrive(2)
    await upstream.answer("second", "third")
    assert await asyncio.gather(*reads) == ["first", *["second"] * 3, *["third"] * 2]


async def test_a_call_names_everyone_it_serves_and_a_crowd_gets_more_calls(upstream, monkeypatch):
    monkeypatch.setattr(shared_reads, "MAX_PEOPLE", 3)
    reads = await upstream.arrive(8)
    await upstream.answer("first", "second", "third")
    assert upstream.named == [["p0"], ["p0", "p1", "p2"], ["p3"]]
    assert await asyncio.gather(*reads) == ["first", *["second"] * 5, *["third"] * 2]


async def test_different_reads_do_not_wait_for_each_other(upstream):
    reads = await upstream.arrive(1, "a") + await upstream.arrive(1, "b")
    assert len(upstream.calls) == 2
    await upstream.answer("a", "b")
    assert await asyncio.gather(*reads) == ["a", "b"]


@pytest.mark.parametrize("leaver", range(4))
@pytest.mark.parametrize("answered", [0, 1])
async def test_whoever_leaves_the_others_are_answered(upstream, leaver, answered):
    reads = await upstream.arrive(4)
    await upstream.answer(*["yes"] * answered)
    reads.pop(leaver).cancel()
    await settle()
    while not all(call.done() for call in upstream.calls):
        await upstream.answer("yes")
    assert [read.result() for read in reads] == ["yes"] * 3


async def test_those_who_waited_for_an_answer_too_large_to_share_each_ask(upstream):
    reads = await upstream.arrive(4)
    await upstream.answer("first", "large", "mine", "yours")
    assert await asyncio.gather(*reads) == ["first", "large", "mine", "yours"]


async def test_a_call_that_hangs_does_not_hold_up_the_next(upstream, monkeypatch):
    monkeypatch.setattr(shared_reads, "WAIT_SECONDS", 0)
    hung, *later = await upstream.arrive(3)
    upstream.calls[1].set_result("second")
    assert await asyncio.gather(*later) == ["second"] * 2
    await upstream.answer("late")
    assert await hung == "late"


def poll(person, path, times, **headers):
    """Each answer, over one connection, with its Audit-Id."""
    with contextlib.closing(person.connect()) as connection:
        for _ in times:
            connection.request("GET", path, headers={"Authorization": f"Bearer {person.token}", **headers})
            response = connection.getresponse()
            yield response.status, response.headers["Audit-Id"], json.loads(response.read())


@pytest.mark.heavy
def test_a_read_is_never_staler_than_a_write_acknowledged_by_another_replica(
    user, name, second_proxy, proxy_audit
):
    path, writer = names.jobs_path(user.namespace, name), storage.via(user, second_proxy)
    made = job(name, suspend=True, metadata={"annotations": {"count": "0"}})
    assert writer.request("POST", names.jobs_path(user.namespace), made).status == 201
    acknowledged, over = 0, threading.Event()

    def read():
        floor = 0
        for _, _, seen in poll(user, path, iter(over.is_set, True)):
            assert int(seen["metadata"]["annotations"]["count"]) >= floor
            floor = acknowledged

    with ThreadPoolExecutor(6) as pool:
        readers = [pool.submit(read) for _ in range(6)]
        try:
            for count in range(1, 21):
                patch = {"metadata": {"annotations": {"count": str(count)}}}
                assert writer.request("PATCH", path, patch, MERGE).status == 200
                acknowledged = count
        finally:
            over.set()
    for reader in readers:
        reader.result()
    assert any("shared" in line for line in proxy_audit.events() if line["name"] == name)


def test_a_call_is_shared_only_by_identical_reads_that_one_rule_allows(
    user, admin, alice, bob, before, proxy_audit, api_audit
):
    """The owner and Alice are members. An admin acts as the same tenant upstream. Bob may not read here."""
    path = names.jobs_path(user.namespace)
    policies.put(admin, {"policy.csv": f"{before['policy.csv']}\ng, alice, role:member, {user.namespace}\n"})
    kinds = [
        (user, path, "application/json", 200, "TrainingJobList"),
        (alice, path, "application/json", 200, "TrainingJobList"),
        (user, path, TABLE, 200, "Table"),
        (user, f"{path}?labelSelector=!!", "application/json", 400, "Status"),
        (admin, path, "application/json", 200, "TrainingJobList"),
        (bob, path, "application/json", 403, "Status"),
    ]

    def read(kind):
        person, target, form, *expected = kind
        answers = list(poll(person, target, range(20), Accept=form))
        assert all([status, body["kind"]] == expected for status, _, body in answers)
        return {audit_id: kind for status, audit_id, _ in answers if status == 200}

    with ThreadPoolExecutor(24) as pool:
        asked = {key: kind for one in pool.map(read, kinds * 4) for key, kind in one.items()}
    assert len(asked) == 4 * 4 * 20
    lines = [line for line in proxy_audit.events() if line["id"] in asked]
    assert len(lines) == len(asked)
    pairs = [(asked[line["shared"]], asked[line["id"]]) for line in lines if "shared" in line]
    assert all(one[1:] == other[1:] and (one[0] is admin) == (other[0] is admin) for one, other in pairs)
    assert any(one[0] is not other[0] for one, other in pairs)

    def people():
        events = (one for one in api_audit.events() if one["auditID"] in asked)
        return {one["auditID"]: set(one["impersonatedUser"]["extra"]["paddle-user"]) for one in events}

    wanted = {}
    for line in lines:
        wanted.setdefault(line.get("shared", line["id"]), set()).add(line["user"])
    eventually(lambda: people() == wanted)


@pytest.mark.parametrize("revoked", ["p0", "p1"], ids=["the one who calls", "one who shares"])
async def test_a_reader_who_is_refused_while_waiting_gets_nothing(revoked, monkeypatch):
    """The real API server cannot be made to hold one answer back."""
    state, calls, refused = SimpleNamespace(reads={}), [], set()

    @contextlib.asynccontextmanager
    async def upstream(*_, **__):
        calls.append(content := asyncio.Queue())
        yield SimpleNamespace(status=200, headers=CIMultiDict(), read_chunk=content.get)

    def check(context):
        if context.user in refused:
            raise Refusal(401, "revoked")

    async def get(person):
        context = SimpleNamespace(
            state=state, user=person, user_agent="", audit=SimpleNamespace(id=person, rule="")
        )
        async with forwarded_reads.open_read(context, Call("list", JOBS, "a", version="v1")) as answer:
            return answer

    def read(person):
        return asyncio.create_task(get(person))

    monkeypatch.setattr(forwarder, "open_upstream", upstream)
    monkeypatch.setattr(forwarded_reads.authorization, "require", check)
    reads = {person: read(person) for person in ("ahead", "p0", "p1")}
    await settle()
    refused.add(revoked)
    for content in calls:
        content.put_nowait(b"{}")
        content.put_nowait(b"")
        await settle()
    with pytest.raises(Refusal, match="revoked"):
        await reads.pop(revoked)
    assert [reply.body for reply in await asyncio.gather(*reads.values())] == [b"{}"] * 2


def test_crowded_reads_of_a_list_too_large_to_share_all_come_whole(new_user, proxy_audit):
    owner = new_user()
    path = names.jobs_path(owner.namespace)
    for number in range(6):
        large = job(f"large-{number}", suspend=True, metadata={"annotations": {"a": "x" * 200_000}})
        assert owner.request("POST", path, large).status == 201
    with ThreadPoolExecutor(4) as pool:
        answers = [
            one for some in pool.map(lambda _: list(poll(owner, path, range(2))), range(4)) for one in some
        ]
    assert [len(body["items"]) for _, _, body in answers] == [6] * 8
    assert not any("shared" in line for line in proxy_audit.events() if line["user"] == owner.name)
