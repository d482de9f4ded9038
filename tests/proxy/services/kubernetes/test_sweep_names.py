"""The check of names asks the API server's cache, which may be behind etcd."""

from types import SimpleNamespace

import pytest

from paddle_proxy.base.calls import JOBS, Call
from paddle_proxy.services.kubernetes import forwarder, sweep_names
from paddle_proxy.services.kubernetes.forwarder import Answer
from paddle_proxy.services.replica_state import ANY_VERSION

JOB = {"metadata": {"name": "lr"}, "spec": {}}
TRIAL = {"metadata": {"name": "lr-1"}, "spec": {"sweep": {"name": "lr"}}}


class ApiServer:
    """`history` holds the stored jobs at each version. The cache stays at 0 unless a list waits for it."""

    def __init__(self):
        self.history, self.etcd_lists = [[]], 0
        self.context = SimpleNamespace(state=SimpleNamespace(newest_trial_version=ANY_VERSION))

    async def send(self, _, call):
        version = int(call.query.get("resourceVersion", -1))
        self.etcd_lists += version < 0
        if version >= len(self.history):
            return Answer.of({"message": "Too large resource version"}, 504)
        return Answer.of({"items": self.history[version]})

    def write_trial(self, **query):
        self.history.append([TRIAL])
        answer = Answer.of({"metadata": {"resourceVersion": str(len(self.history) - 1)}}, 201)
        sweep_names.note_write(self.context, Call("create", JOBS, query=query), TRIAL, answer)

    async def is_name_free(self):
        return await sweep_names.check(self.context, "alice", [JOB]) == [[]]


@pytest.fixture
def server(monkeypatch):
    server = ApiServer()
    monkeypatch.setattr(forwarder, "send", server.send)
    return server


async def test_a_free_name_costs_no_list_from_etcd(server):
    assert await server.is_name_free()
    assert server.etcd_lists == 0


async def test_a_sweep_that_this_replica_has_just_written_is_found(server):
    server.write_trial()
    assert not await server.is_name_free()


async def test_a_deleted_sweep_that_is_still_in_the_cache_takes_no_name(server):
    server.write_trial()
    server.history.append([])
    assert await server.is_name_free()


async def test_a_version_that_a_restore_has_undone_is_forgotten(server):
    server.write_trial()
    server.history = [[TRIAL]]
    assert not await server.is_name_free()
    assert server.context.state.newest_trial_version == ANY_VERSION


def test_a_dry_run_leaves_the_version_alone(server):
    server.write_trial(dryRun="All")
    assert server.context.state.newest_trial_version == ANY_VERSION
