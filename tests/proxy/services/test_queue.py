"""Which part of the queue a caller sees, and what they get when the summary is old, missing or damaged."""

import contextlib
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from paddle_core import queue_summary
from paddle_core.queue_summary import Job, Summary, Tenant
from paddle_proxy.base.identities import Caller
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import queue
from tests.proxy.services.test_operations import TOKEN, context_for

GPU = "nvidia.com/gpu"
JOBS = "p, mallory, {}, trainingjobs.paddlepaddle.org, list, {}\n"
QUOTAS = "p, mallory, {}, resourcequotas, list, {}\n"
EVERYWHERE = (JOBS + QUOTAS).format("*", "allow", "*", "allow")


def tenant(name, gpus, *places):
    jobs = tuple(
        Job(f"{name}-{ahead}", ahead, "normal", False, 1, {GPU: 1}, "Queued", name) for ahead in places
    )
    return Tenant(f"id-{name}", 1, 0.5, 0.25, 0.1, {}, {GPU: gpus}, len(jobs), 1, jobs)


TENANTS = {
    "alice": tenant("alice", 1, 1, 3, None),
    "bob": tenant("bob", 2, 0),
    "carol": tenant("carol", 4, 2),
}


def store(storage, data):
    (storage / queue_summary.FOLDER).mkdir(exist_ok=True)
    (storage / queue_summary.FOLDER / queue_summary.FILE).write_bytes(data)


@pytest.fixture
def ask(tmp_path):
    store(tmp_path, queue_summary.encode(Summary(time.time(), TENANTS)))

    async def run(work, *arguments):
        return work(*arguments)

    async def ask(policy, namespace):
        context = context_for(Caller("mallory", TOKEN), policy)
        context.state.accounts.all |= {name: SimpleNamespace(id=f"id-{name}") for name in TENANTS}
        context.state.accounts.is_tenant = TENANTS.__contains__
        context.state.disks = SimpleNamespace(open=lambda _: contextlib.nullcontext(SimpleNamespace(run=run)))
        context = replace(context, settings=replace(context.settings, storage_dir=tmp_path))
        return await (queue.get_queue(context, namespace) if namespace else queue.get_whole_queue(context))

    return ask


@pytest.mark.parametrize(
    ("policy", "namespace"),
    [
        (EVERYWHERE, "alice"),
        ((JOBS + QUOTAS).format("alice", "allow", "alice", "allow"), ""),
        (EVERYWHERE + JOBS.format("bob", "deny") + QUOTAS.format("carol", "deny"), ""),
    ],
)
async def test_other_tenants_appear_only_as_totals(ask, policy, namespace):
    report = await ask(policy, namespace)
    assert [job.ahead for job in report.jobs] == [1, 3, None]
    assert report.others == queue.Totals(2, {GPU: 6})
    assert [word for word in ("bob", "carol", "id-") if word in repr(report)] == []


async def test_an_admin_sees_every_namespace_in_one_order(ask):
    report = await ask(EVERYWHERE, "")
    assert [job.name for job in report.jobs] == ["bob-0", "alice-1", "carol-2", "alice-3", "alice-None"]
    assert [share.namespace for share in report.shares] == list(TENANTS)
    assert (report.others, report.unlisted, report.stale) == (queue.Totals(0, {}), 0, False)


@pytest.mark.parametrize(
    ("policy", "namespace"),
    [
        ("", ""),
        (JOBS.format("*", "allow"), ""),
        (JOBS.format("*", "allow"), "bob"),
        (QUOTAS.format("*", "allow"), "bob"),
        (EVERYWHERE, "nobody"),
    ],
)
async def test_it_needs_both_rules_and_a_tenant_s_namespace(ask, policy, namespace):
    with pytest.raises(Refusal) as refused:
        await ask(policy, namespace)
    assert refused.value.code == 403


def test_an_old_summary_is_stale_and_shows_a_new_account_nothing_of_its_namesake(tmp_path):
    store(tmp_path, queue_summary.encode(Summary(time.time() - queue_summary.STALE_SECONDS - 1, TENANTS)))
    report = queue.read_report(tmp_path, {"alice": "another-id"})
    assert (report.stale, report.jobs, report.shares) == (True, [], [])


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "does paddle-controller run"),
        (b"{", "damaged"),
        (b'{"format": 1, "time": 1, "tenants": []}', "damaged"),
        (b'{"format": 2}', "another release"),
    ],
)
def test_no_usable_summary_is_an_error_and_not_an_empty_queue(tmp_path, data, words):
    if data:
        store(tmp_path, data)
    with pytest.raises(Refusal, match=words) as refused:
        queue.read_report(tmp_path, {})
    assert refused.value.code == 503
