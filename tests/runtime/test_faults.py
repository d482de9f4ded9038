"""Trainers that die, stall, are scaled away and restart."""

import collections
import random
import signal
import sys

import pytest

from paddle_sandbox import packages
from tests.runtime.trainers import ends, kill
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

PYTHON_3_8 = packages.PackageSet("python-3.8", ("python ==3.8.20",))


def loop(body="pass", data="['a', 'b']", options="", before=""):
    return f"""
        {before}
        with Queue({data}, {options}) as queue:
            for shard in queue:
                note("took", shard.path)
                {body}
                note("did", shard.path)
    """


HOLD, QUICK = loop("wait_for('go')"), loop()
# Keeps the interpreter's lock and runs no signal handler, as a framework's native code may.
NATIVE = loop("sum(range(10**15))")


def done(trainers):
    return [path for what, path in trainers.notes() if what == "did"]


@pytest.mark.parametrize(
    ("script", "end", "lease", "failing"),
    [
        pytest.param(HOLD, lambda holder: holder.terminate(), 600, False, id="SIGTERM to the trainer"),
        pytest.param(
            NATIVE, lambda holder: kill(holder, signal.SIGTERM), 600, False, id="SIGTERM in native code"
        ),
        pytest.param(HOLD, lambda holder: kill(holder, signal.SIGINT), 600, False, id="Ctrl-C"),
        pytest.param(HOLD, lambda holder: holder.kill(), 600, True, id="the trainer dies"),
        pytest.param(HOLD, kill, 0.5, True, id="its node dies"),
        pytest.param(HOLD, lambda holder: kill(holder, signal.SIGSTOP), 0.5, True, id="its node freezes"),
    ],
)
def test_an_idle_trainer_waits_and_takes_over_a_dropped_shard(trainers, script, end, lease, failing):
    holder = trainers.start(script, lease=lease)
    trainers.noted("took", "a")
    look = "note('failing', bool(queue._store.load()[0]['failures']))"
    other = trainers.start(loop(look), lease=lease)
    trainers.noted("did", "b")
    end(holder)
    ends(other)
    assert done(trainers) == ["b", "a"]
    assert trainers.notes()[-2] == ["failing", failing]


def test_a_trainer_busy_in_native_code_keeps_its_lease(trainers):
    trainers.start(NATIVE, lease=1)
    trainers.noted("took", "a")
    other, beats = trainers.start(QUICK, lease=1), set()
    trainers.noted("did", "b")
    eventually(
        lambda: beats.update(file.read_text() for file in trainers.store.glob("beats/*")) or len(beats) > 20
    )
    assert other.poll() is None and done(trainers) == ["b"]


def test_a_trainer_that_wakes_after_losing_its_lease_cannot_finish_the_shard_for_its_new_holder(trainers):
    sleeper = trainers.start(loop("wait_for('go')", "['a']"), lease=0.5)
    trainers.noted("took", "a")
    kill(sleeper, signal.SIGSTOP)
    heir = trainers.start(loop("note('heir', 0); wait_for('never')", "['a']"), lease=0.5)
    trainers.noted("heir", 0)
    (trainers.folder / "go").touch()
    kill(sleeper, signal.SIGCONT)
    trainers.noted("did", "a")
    heir.terminate()
    ends(sleeper)
    assert done(trainers) == ["a", "a"]


def test_a_stalled_trainer_is_killed_and_its_shard_goes_back(trainers):
    output = trainers.run(loop("wait_for('never')", options="timeout=1"), -signal.SIGKILL)
    assert "one shard has taken over 1 s" in output
    trainers.run(QUICK)
    assert done(trainers) == ["a", "b"]


@pytest.mark.parametrize("attempts", [(1, 1, 1), (1, 2, 3)])
def test_the_third_exception_names_the_shard_and_stops_every_trainer(trainers, attempts):
    script = loop("1 / (shard.start - 2)", "{'x.rec': 5}", "records=2")
    outputs = [trainers.run(script, 1, attempt=attempt) for attempt in attempts]
    verdict = "giving up: shard 'x.rec'[2:4] failed 3 times, last with ZeroDivisionError: division by zero\n"
    assert [output.endswith(verdict) for output in outputs] == [False, False, True]
    assert "Traceback" in outputs[-1]
    assert trainers.run(loop("pass", "{'x.rec': 5}", "records=2"), 1, attempt=3).endswith(verdict)
    trainers.run(QUICK, job="submitted again")


def test_a_shard_that_takes_the_whole_job_down_three_times_is_named(trainers):
    for attempt in (1, 2, 3):
        trainers.run(loop("if shard.path == 'b': os.killpg(0, 9)"), -signal.SIGKILL, attempt=attempt)
    assert "shard 'b' failed 3 times, last with its trainer's death" in trainers.run(QUICK, 1, attempt=4)


@pytest.mark.parametrize(("body", "code"), [("os.killpg(0, 15); wait_for('never')", 143), ("break", 0)])
def test_leaving_is_no_failure_however_often(trainers, body, code):
    for _ in range(3):
        trainers.run(loop(body), code)
    trainers.run(QUICK)
    assert done(trainers) == ["a", "b"]


def test_a_success_clears_a_shards_failures(trainers):
    for failing in range(3):
        trainers.run(loop(f"assert shard.pass_number != {failing}", options="passes=3"), 1)
    trainers.run(loop(options="passes=3"))


def test_a_checkpoint_from_the_scripts_own_sigterm_handler_leaves_out_the_unfinished_shard(trainers):
    script = """
        def save(*_):
            with queue.checkpoint():
                pass
        signal.signal(signal.SIGTERM, save)
        with Queue(["a", "b", "c"]) as queue:
            for shard in queue:
                if shard.path == "b":
                    os.kill(os.getpid(), signal.SIGTERM)
    """
    trainers.run(script, 143)
    trainers.run(loop(data="list('abc')"), attempt=2)
    assert done(trainers) == ["b", "c"]


def test_a_forked_worker_leaves_sigterm_to_the_kernel_which_cannot_miss_it(trainers):
    script = """
        def disposition():
            held = signal.SIGTERM in signal.pthread_sigmask(signal.SIG_BLOCK, [])
            print(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL, held, flush=True)
        with Queue(["a"]) as queue:
            for shard in queue:
                if not (child := os.fork()):
                    disposition()
                    os._exit(0)
                os.waitpid(child, 0)
                disposition()
    """
    assert trainers.run(script).split() == ["True", "False", "False", "False"]


def test_a_data_loaders_workers_end_without_touching_the_lease(trainers):
    body = "with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(abs, [1, 2])"
    assert trainers.run(loop(body, before="import multiprocessing")) == ""
    assert done(trainers) == ["a", "b"]


def test_a_restart_repeats_what_was_held_or_done_during_the_save_and_shuts_out_survivors(trainers):
    data = "list('abcd')"
    survivor = trainers.start(loop("wait_for('go')", data))
    trainers.noted("took", "a")
    saver = trainers.start(f"""
        with Queue({data}) as queue:
            for shard in queue:
                with queue.checkpoint():
                    note("saving", shard.path)
                    wait_for("saved")
                break
    """)
    trainers.noted("saving", "b")
    trainers.run(loop("if shard.path == 'd': break", data))
    (trainers.folder / "saved").touch()
    ends(saver)
    (trainers.folder / "notes").unlink()

    trainers.run(loop(data=data), attempt=2)
    assert done(trainers) == ["a", "c", "d"]
    (trainers.folder / "go").touch()
    assert "a later attempt" in ends(survivor, 1)
    assert "a later attempt" in trainers.run(loop(data=data), 1)


def test_trainers_that_disagree_about_the_data_are_told(trainers):
    trainers.run(loop("break"))
    assert "the same data, in the same order" in trainers.run(loop(data="['b', 'a']"), 1)


# The model is the list of shards that were trained on, which a restart loads from the checkpoint.
CHAOS = """
    import shutil
    paddle_shards.queue_store.MAX_FAILURES = 100
    with Queue(map(str, range(60)), passes=3) as queue:
        for shard in queue:
            time.sleep(0.015)
            note(shard.pass_number, int(shard.path))
            if int(shard.path) % 7 == 0:
                with queue.checkpoint() as folder:
                    shutil.copy("notes", str(folder))
"""
RESTORE = """
    import shutil
    saved = last_checkpoint()
    shutil.copy(str(saved / "notes"), "notes") if saved else open("notes", "w")
"""


@pytest.mark.parametrize(("seed", "old_python"), [(1, False), (2, False), (3, True)])
def test_no_shard_is_missing_from_the_model_whenever_trainers_and_the_job_die(trainers, seed, old_python):
    python = packages.fetch(PYTHON_3_8, print) / "python" if old_python else sys.executable
    generator, options = random.Random(seed), {"lease": 0.5, "python": python, "attempt": 1}
    running = [trainers.start(CHAOS, **options) for _ in range(3)]
    for step, count in enumerate(sorted(generator.sample(range(170), 9))):
        eventually(lambda count=count: len(trainers.notes()) > count)
        if step % 4 == 3:
            trainers.stop()
            options["attempt"] += 1
            trainers.run(RESTORE, **options)
            running = [trainers.start(CHAOS, **options) for _ in range(3)]
        else:
            victim = running.pop(generator.randrange(3))
            generator.choice([kill, type(victim).kill, type(victim).terminate])(victim)
            running.append(trainers.start(CHAOS, **options))
    for process in running:
        ends(process)
    model = collections.Counter(map(tuple, trainers.notes()))
    assert set(model) == {(number, index) for number in range(3) for index in range(60)}
    assert model.total() < 240
    assert trainers.progress()["done"] == 180


@pytest.mark.parametrize(("count", "shards"), [(8, 400), (100, 10_000)])
def test_racing_trainers_do_each_shard_once_finish_a_pass_before_the_next_and_store_little(
    trainers, count, shards
):
    script = f"""
        with Queue({{"data": {shards // 2}}}, records=1, passes=2) as queue:
            for shard in queue:
                note(shard.pass_number, shard.start)
    """
    for process in [trainers.start(script, lease=30) for _ in range(count)]:
        ends(process, timeout=200)
    notes = trainers.notes()
    assert sorted(notes) == [[number, index] for number in (0, 1) for index in range(shards // 2)]
    assert notes == sorted(notes, key=lambda note: note[0])
    assert len(list(trainers.store.rglob("*"))) < count + 10
    (head,) = trainers.store.glob("queue/*.head")
    assert head.with_suffix(".json").stat().st_size < 500
