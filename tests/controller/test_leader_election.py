"""The lease: a standby waits for it, and a controller that is stuck is restarted."""

import asyncio
import json
from types import SimpleNamespace

import aiohttp
import pytest

from paddle_controller import leader_election
from paddle_core.kube import monitoring
from paddle_sandbox import components, ports
from tests.support import replicas


async def test_a_controller_that_neither_leads_nor_stands_by_fails_its_liveness_probe(monkeypatch):
    lease, leading, may_stop = {}, asyncio.Event(), asyncio.Event()

    async def find(_):
        return dict(lease) or None

    async def call(_, __, body):
        lease.update(body)
        return dict(lease)

    async def stubborn_work():
        leading.set()
        try:
            await asyncio.Future()
        finally:
            await may_stop.wait()

    monkeypatch.setattr(leader_election, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(leader_election, "_STUCK_SECONDS", 0.5)
    election, port = (
        leader_election.LeaderElection(SimpleNamespace(find=find, call=call), "me"),
        ports.choose(None, ()),
    )
    probes = monitoring.serving(
        monitoring.Address("127.0.0.1", port), election.why_not_ready, election.why_not_live
    )

    async def until_livez_is(status):
        async with asyncio.timeout(10), aiohttp.ClientSession() as session:
            while (await session.get(f"http://127.0.0.1:{port}/livez")).status != status:
                await asyncio.sleep(0.02)

    async with probes:
        task = asyncio.create_task(election.lead(stubborn_work))
        await leading.wait()
        await until_livez_is(200)
        lease["spec"] = {"holderIdentity": "another"}
        await until_livez_is(503)
        may_stop.set()
        await until_livez_is(200)
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.heavy
def test_a_standby_controller_is_ready_and_reports_no_jobs(sandbox, tmp_path):
    command = [*components.CONTROLLER.command(sandbox.cluster), "--identity=standby", "--log-format=json"]
    with replicas.server(command, tmp_path / "log") as standby:
        text = standby.get("/metrics")[1]
        assert "paddle_controller_leading 0.0" in text
        assert "paddle_controller_jobs" not in text
        assert json.loads(standby.log.read_text())["message"] == "waiting for the lease"
