"""Which failing cases stop a change, and an edit of the ConfigMap itself."""

import threading

import pytest

from paddle_core import revisions
from paddle_core.revisions import POLICY, TESTS, Change
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.case_gate import CaseGate
from paddle_proxy.policy.policy_store import PolicyStore
from paddle_proxy.services import case_runner
from tests.support.cases import files, stored_text
from tests.support.jobs import job

CAROL, BOB = (
    f"user: {name}, verb: get, resource: tj, namespace: x, expect: allow" for name in ("carol", "bob")
)
CAROL_LINE, BOB_LINE = "g, carol, role:viewer, x", "g, bob, role:viewer, x"
BOTH = stored_text(CAROL, BOB)
GOOD, BAD = files(BOTH, CAROL_LINE, BOB_LINE), files(BOTH, BOB_LINE)


def refused_lines(new, in_force, **options):
    try:
        CaseGate(case_runner.run).require(new, in_force, **options)
    except Refusal as refusal:
        assert (refusal.code, refusal.reason) == (422, "TestsFailed")
        return [cause["line"] for cause in refusal.causes]
    return []


def test_every_case_that_a_change_breaks_is_listed():
    assert refused_lines(files(BOTH), GOOD) == [1, 2]


def test_a_new_case_must_pass():
    assert refused_lines(BAD, files("", BOB_LINE)) == [1]


def test_a_case_that_already_fails_stops_nothing_wherever_it_moves():
    assert refused_lines(files(stored_text(BOB, f"name: left, {CAROL}"), BOB_LINE, "# note"), BAD) == []


def test_a_case_that_already_fails_excuses_no_other():
    assert refused_lines(files(BOTH), BAD) == [2]


def test_a_failing_case_about_a_job_is_new_once_its_file_changes():
    old, new = (files(stored_text("job: a.yaml, expect: accepted", a=job(name, typo=1))) for name in "ab")
    assert (refused_lines(old, old), refused_lines(new, old)) == ([], [1])


def test_a_rollback_is_held_only_to_the_cases_in_force():
    assert refused_lines(files(BOTH), files(stored_text(BOB), BOB_LINE), is_rollback=True) == [2]


def started_store(live, run=case_runner.run):
    """A replica that starts with GOOD as the last revision."""
    store = PolicyStore(None, lambda: None, run)
    first = {"name": f"{revisions.LIVE}-1", "resourceVersion": "1"}
    store.informer.offer(revisions.to_config_map(first, GOOD, Change("admin", 1)))
    store.informer.offer(live)
    return store


def live_map(data, change=None):
    metadata = {"name": revisions.LIVE, "resourceVersion": "2"}
    return revisions.to_config_map(metadata, data, change) if change else {"metadata": metadata, "data": data}


@pytest.mark.parametrize("data", [BAD, {name: text for name, text in BAD.items() if name != TESTS}])
async def test_a_direct_edit_that_fails_is_not_in_force_even_after_a_restart(data):
    threads = []

    def run(compiled):
        threads.append(threading.current_thread())
        return case_runner.run(compiled)

    store = started_store(live_map(data), run)
    await store._compile_and_load()
    assert store.current.files == GOOD
    assert "tests.yaml:1: expected that carol may get" in store.fault
    assert threads and threading.current_thread() not in threads


async def test_a_direct_edit_may_change_the_cases_with_the_rules():
    store = started_store(live_map(edited := files(stored_text(BOB), BOB_LINE)))
    await store._compile_and_load()
    assert (store.current.files, store.fault) == (edited, "")


async def test_every_replica_follows_a_removal_that_breaks_a_case():
    store = started_store(live_map(BAD, Change("admin", 2, removed="carol")))
    await store._compile_and_load()
    assert (store.current.files[POLICY], store.fault) == (BAD[POLICY], "")
