"""When a job that names others in `spec.after` may start, from the informer's cache to the next status."""

import asyncio
import itertools
import json
import random
from types import SimpleNamespace

import pytest

from paddle_controller.base.pod_settings import PodSettings
from paddle_controller.jobs import state_machine
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.success_recorder import SuccessRecorder
from paddle_core import job_status, limits, success_records
from tests.support.jobs import job

ENDED = "2027-01-15T08:00:00Z"
ATTEMPT = {"trainers": 1, "admitTime": ENDED}


class Controller:
    """The real informer and state machine, fed as the watch would feed them."""

    def __init__(self, storage, account="id1", stored=()):
        self.account, self.stored, self.woken = account, {}, set()
        self._counter = itertools.count(1)
        self.successes = SuccessRecorder(storage, lambda _: self.account)
        in_force = SimpleNamespace(listeners=[], current=limits.parse(limits.shipped_text()))
        settings = SimpleNamespace(pods=PodSettings(), bind_seconds=60, cooldown_seconds=300)
        self.jobs = JobInformer(None, in_force, self.successes, settings)
        self.jobs.listeners.append(lambda key: self.woken.add(key[1]))
        for manifest in stored:
            self._store(manifest["metadata"]["name"], manifest)
        self.jobs.dependencies.start()

    def _store(self, name, manifest):
        old = self.stored.pop(name, None)
        if manifest:
            self.stored[name] = manifest
        self.jobs._on_job_change(old, manifest)

    def add(self, name, phase=None, **spec):
        number = next(self._counter)
        metadata = {"namespace": "al", "uid": f"u{number}", "generation": 1}
        metadata["creationTimestamp"] = job_status.format_time(1_700_000_000 + number)
        self._store(name, job(name, metadata=metadata, **spec))
        if phase:
            self.enter(name, phase)

    def add_trial(self, name, value, phase=None, limit=None, **spec):
        sweep = {"name": "lr", "parameters": {"lr": str(value)}, "maxParallel": limit}
        self.add(name, phase, sweep=sweep, **spec)

    def enter(self, name, phase):
        status = {"phase": phase} | ({"current": ATTEMPT} if phase == "Running" else {})
        ended = {"completionTime": ENDED} if job_status.Phase(phase).is_finished else {}
        self._store(name, self.stored[name] | {"status": status | ended})

    def edit(self, name, **spec):
        old = self.stored[name]
        metadata = old["metadata"] | {"generation": old["metadata"]["generation"] + 1}
        self._store(name, old | {"metadata": metadata, "spec": old["spec"] | spec})

    def delete(self, name):
        self._store(name, None)

    async def settle(self):
        """Reconcile only the jobs that were woken, so that a missing notification fails the test."""
        await self.successes.flush()
        while await asyncio.sleep(0) or self.woken:
            if (name := self.woken.pop()) in self.stored and "current" not in self.status(name):
                observed = self.jobs.observe(("al", name))
                if (status := state_machine.next_step(observed).status) != observed.status:
                    fields = job_status.write(status, self.stored[name], observed.now)
                    self._store(name, self.stored[name] | {"status": fields})
            await self.successes.flush()

    def status(self, name):
        return self.stored[name].get("status", {})

    def is_queued(self, name):
        return state_machine.is_schedulable(self.jobs.observe(("al", name)))

    def queued(self):
        return sorted(filter(self.is_queued, self.stored))


@pytest.fixture
async def controller(tmp_path):
    return Controller(tmp_path)


async def test_a_job_joins_the_queue_only_when_all_that_it_names_have_succeeded(controller):
    controller.add("a", "Running")
    controller.add("b", "Running")
    controller.add("last", after=["a", "b"])
    await controller.settle()
    assert controller.status("last")["message"] == "Waiting for a, b to succeed."
    controller.enter("b", "Succeeded")
    await controller.settle()
    assert controller.status("last")["message"] == "Waiting for a to succeed."
    assert not controller.is_queued("last")
    controller.enter("a", "Succeeded")
    await controller.settle()
    assert controller.is_queued("last")
    assert controller.status("last")["afterSucceeded"] == ["a", "b"]
    assert (
        controller.status("last")["waitingSince"] > controller.stored["last"]["metadata"]["creationTimestamp"]
    )


@pytest.mark.parametrize(("phase", "verb"), [("Failed", "failed"), ("Killed", "was killed")])
async def test_a_failure_ends_the_whole_chain_and_each_job_says_why(controller, phase, verb):
    controller.add("a", "Running")
    controller.add("b", after=["a"])
    controller.add("c", after=["b"])
    await controller.settle()
    controller.enter("a", phase)
    await controller.settle()
    assert [controller.status(name)["message"] for name in "bc"] == [
        f'Did not start, because the job "a" {verb}.',
        'Did not start, because the job "b" failed.',
    ]
    assert (controller.status("c")["phase"], controller.status("c")["reason"]) == (
        "Failed",
        "DependencyFailed",
    )


async def test_a_success_counts_though_the_job_is_deleted_before_anyone_looks(controller):
    controller.add("a", "Running")
    controller.add("b", after=["a"])
    await controller.settle()
    controller.enter("a", "Succeeded")
    controller.delete("a")
    await controller.settle()
    assert controller.is_queued("b")


async def test_a_deleted_success_counts_for_the_next_leader_but_not_for_a_new_account(controller, tmp_path):
    controller.add("a", "Succeeded")
    await controller.settle()
    for account, is_queued in (("id1", True), ("id2", False)):
        successor = Controller(tmp_path, account)
        successor.add("b", after=["a"])
        assert state_machine.next_step(successor.jobs.observe(("al", "b"))).status.reason == "WaitingForJobs"
        await successor.settle()
        assert successor.is_queued("b") == is_queued
    assert 'no job or sweep is named "a"' in successor.status("b")["message"]


async def test_a_new_job_of_an_old_name_holds_new_dependents_but_not_those_that_saw_the_old_one(controller):
    controller.add("a", "Succeeded")
    controller.add("early", after=["a"])
    await controller.settle()
    controller.delete("a")
    controller.add("a", "Running")
    controller.add("late", after=["a"])
    await controller.settle()
    assert controller.queued() == ["early"]
    controller.delete("a")
    await controller.settle()
    assert controller.status("late")["message"].endswith('"a" was deleted before it had succeeded.')


async def test_a_sweep_counts_once_every_trial_has_succeeded_even_if_each_is_deleted_as_it_ends(controller):
    for index in range(3):
        controller.add_trial(f"lr-{index}", index, "Running")
    controller.add("report", after=["lr"])
    for index in range(3):
        await controller.settle()
        assert not controller.is_queued("report")
        controller.enter(f"lr-{index}", "Succeeded")
        controller.delete(f"lr-{index}")
    await controller.settle()
    assert controller.is_queued("report")


@pytest.mark.parametrize("order", [("lr-1", "lr-2"), ("lr-2", "lr-1")])
async def test_a_sweep_that_is_deleted_half_way_has_not_succeeded(controller, tmp_path, order):
    controller.add_trial("lr-1", 1, "Running")
    controller.add_trial("lr-2", 2, "Running")
    controller.add("report", after=["lr"])
    controller.enter("lr-1", "Succeeded")
    for name in order:
        await controller.settle()
        controller.delete(name)
    await controller.settle()
    assert 'the trial "lr-2" of the sweep "lr" was deleted' in controller.status("report")["message"]
    assert list(success_records.load(tmp_path, "id1")) == ["lr-1"]


async def test_a_suspended_job_outlives_a_failed_trial_and_starts_after_its_rerun(controller):
    controller.add_trial("lr-1", 1, "Succeeded")
    controller.add_trial("lr-2", 2, "Failed")
    controller.add("eager", after=["lr"])
    controller.add("patient", after=["lr"], suspend=True)
    await controller.settle()
    assert 'the trial "lr-2" of the sweep "lr" failed' in controller.status("eager")["message"]
    controller.add_trial("lr-3", 2, "Running")
    controller.edit("patient", suspend=False)
    await controller.settle()
    assert controller.status("patient")["reason"] == "WaitingForJobs"
    controller.enter("lr-3", "Succeeded")
    await controller.settle()
    assert controller.is_queued("patient")


async def test_while_the_record_cannot_be_read_a_job_waits_and_the_file_is_left_alone(tmp_path):
    path = tmp_path.joinpath(*success_records.FOLDER, "id1.json")
    path.parent.mkdir(parents=True)
    path.write_text('{"format": 2}')
    controller = Controller(tmp_path)
    controller.add("other", "Succeeded")
    controller.add("b", after=["a"])
    await controller.settle()
    assert (controller.status("b")["reason"], path.read_text()) == ("WaitingForJobs", '{"format": 2}')
    path.write_text(json.dumps({"format": 1, "names": {"a": 5}}))
    await controller.settle()
    assert controller.is_queued("b")
    assert sorted(success_records.load(tmp_path, "id1")) == ["a", "other"]


def test_the_record_forgets_its_oldest_names():
    times = {f"j{index}": index for index in range(success_records.MAX_NAMES + 2, 0, -1)}
    assert times.keys() - success_records.keep_latest(times).keys() == {"j1", "j2"}


async def test_trials_take_their_slots_in_order(controller):
    for index in range(1, 12):
        controller.add_trial(f"lr-{index}", index, limit=2)
    await controller.settle()
    assert controller.queued() == ["lr-1", "lr-2"]
    assert controller.status("lr-3")["message"] == "Waiting: the sweep lr runs at most 2 trials at once."
    controller.enter("lr-1", "Failed")
    await controller.settle()
    assert controller.queued() == ["lr-2", "lr-3"]


async def test_a_trial_that_waits_for_another_job_takes_no_slot(controller):
    controller.add("a", "Running")
    controller.add_trial("lr-1", 1, limit=1, after=["a"])
    controller.add_trial("lr-2", 2, limit=1)
    await controller.settle()
    assert controller.queued() == ["lr-2"]


async def test_trials_that_are_released_together_keep_their_order(controller):
    controller.add("a", "Running")
    for index in range(1, 30):
        controller.add_trial(f"lr-{index}", index, limit=2, after=["a"])
    await controller.settle()
    controller.enter("a", "Succeeded")
    await controller.settle()
    assert controller.queued() == ["lr-1", "lr-2"]


@pytest.mark.parametrize("seed", range(5))
async def test_a_sweep_fills_its_slots_and_no_more_whatever_happens(tmp_path, seed):
    chance, controller = random.Random(seed), Controller(tmp_path)
    for index in range(15):
        controller.add_trial(f"lr-{index}", index, limit=3)
    for _ in range(60):
        await controller.settle()
        phases = {name: controller.status(name).get("phase", "Pending") for name in controller.stored}
        running = [name for name, phase in phases.items() if phase == "Running"]
        ready = [name for name, phase in phases.items() if phase in ("Pending", "Running")]
        queued = controller.queued()
        assert len(running) + len(queued) == min(3, len(ready))
        match chance.choice(["start", "start", "end", "preempt", "toggle", "delete", "restart"]):
            case "start" if queued:
                controller.enter(chance.choice(queued), "Running")
            case "end" if running:
                controller.enter(chance.choice(running), "Succeeded")
            case "preempt" if running:
                controller.enter(chance.choice(running), "Pending")
            case "toggle" if idle := sorted(phases.keys() - running):
                name = chance.choice(idle)
                controller.edit(name, suspend=not controller.stored[name]["spec"].get("suspend"))
            case "delete" if phases:
                controller.delete(chance.choice(sorted(phases)))
            case "restart":
                controller = Controller(
                    tmp_path, stored=chance.sample(list(controller.stored.values()), len(phases))
                )
