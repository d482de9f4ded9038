"""The sampler's arithmetic, with no framework. test_all_reduce.py trains with it."""

import itertools
import json
import pickle
import random
import statistics
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from paddle_shards import ElasticSampler, Queue, accumulate


@pytest.fixture(autouse=True)
def outside_a_job(monkeypatch):
    for name in ("WORLD_SIZE", "RANK", "PADDLE_CLOUD_RANK"):
        monkeypatch.delenv(name, raising=False)


def order(count, epoch=0, **options):
    sampler = ElasticSampler(range(count), 1, 0, **options)
    sampler.set_epoch(epoch)
    return list(sampler)


def regroup(state, count, size, **options):
    samplers = [ElasticSampler(range(count), size, rank, **options) for rank in range(size)]
    for sampler in samplers if state else ():
        sampler.load_state_dict(json.loads(json.dumps(state)))
        sampler.set_epoch(sampler.epoch)
    return samplers


@pytest.mark.parametrize("count", [1, 2, 3, 63, 64, 65, 1000])
def test_an_epoch_holds_every_sample_once(count):
    assert sorted(order(count)) == order(count, shuffle=False) == list(range(count))


def test_the_order_that_saved_states_rely_on_never_changes():
    assert order(10) == [3, 7, 2, 4, 0, 5, 8, 6, 1, 9]
    assert order(10, epoch=1) == [5, 0, 6, 2, 9, 1, 7, 8, 4, 3]
    assert order(10, seed=1) == [2, 4, 7, 1, 9, 0, 3, 6, 8, 5]


def test_the_shuffle_is_even_and_leaves_no_trace_of_the_files_order():
    orders = Counter(tuple(order(3, epoch)) for epoch in range(300))
    assert len(orders) == 6 and min(orders.values()) > 30
    shuffled = order(2500)
    for other in (range(2500), [*shuffled[1:], shuffled[0]], order(2500, epoch=1)):
        assert abs(statistics.correlation(shuffled, other)) < 0.06  # Three standard deviations.


def test_the_end_of_a_huge_data_set_is_reached_without_going_through_it():
    count = 10**12
    state = ElasticSampler(range(count)).state_dict() | {"position": count - 1000}
    indices = [index for sampler in regroup(state, count, 4) for index in sampler]
    assert len(set(indices)) == 1000 and min(indices) < count / 50 and count * 0.98 < max(indices) < count


@pytest.mark.parametrize("drop_last", [False, True])
def test_any_series_of_world_sizes_goes_through_the_epochs_order_once(drop_last):
    for seed in range(60):
        chance = random.Random(seed)
        count, batch, state, used, finished = chance.randint(1, 90), chance.randint(1, 5), None, [], False
        while not finished:
            samplers = regroup(state, count, chance.randint(1, 7), seed=seed, drop_last=drop_last)
            read_ahead = [list(sampler) for sampler in samplers]
            assert {len(each) for each in [*samplers, *read_ahead]} == {len(samplers[0])}
            trained = list(zip(*read_ahead, strict=True))[: batch * chance.randint(0, 4)]
            used += itertools.chain(*trained)
            samplers[-1].advance(len(trained) * len(samplers))
            state, finished = samplers[-1].state_dict(), len(trained) == len(read_ahead[0])
        surplus = len(used) - count
        assert 0 <= (-surplus if drop_last else surplus) < len(samplers)
        assert used == (order(count, seed=seed) * 7)[: len(used)]


@pytest.mark.parametrize("drop_last", [False, True])
def test_each_optimizer_step_has_the_same_samples_equally_weighted_at_any_world_size(drop_last):
    for seed in range(60):
        chance = random.Random(seed)
        count, batch_size, whole = chance.randint(1, 70), chance.randint(1, 6), chance.randint(1, 24)
        expected, state = order(count, seed=seed), None
        for start in range(0, count - whole + 1 if drop_last else count, whole):
            samplers = regroup(state, count, chance.randint(1, 7), seed=seed, drop_last=drop_last)
            plans = [accumulate(sampler, batch_size, whole) for sampler in samplers]
            shares = Counter()
            for batches in zip(*plans, strict=True):
                for batch in batches:
                    assert 1 <= len(batch) <= batch_size and batch.ends_step == batches[0].ends_step
                    for index in batch:
                        shares[index] += batch.weight / len(batch) / len(samplers)
                if batch.ends_step:
                    break
            step = expected[start : start + whole]
            assert shares == pytest.approx(dict.fromkeys(step, 1 / len(step)))
            assert {len(plan) for plan in plans} == {len(list(plans[0]))}
            samplers[0].advance(batch.step_samples)
            state = samplers[0].state_dict()
        (last,) = regroup(state, count, 1, seed=seed, drop_last=drop_last)
        assert list(plan := accumulate(last, batch_size, whole)) == [] and len(plan) == 0


def test_three_ranks_share_a_step_of_32_in_as_few_passes_as_fit():
    plans = [list(accumulate(sampler, 8, 32)) for sampler in regroup(None, 33, 3)]
    assert [[len(batch) for batch in plan] for plan in plans] == [[5, 5, 1], [5, 5, 1], [6, 6, 1]]
    assert [plan[-1].weight for plan in plans] == [0, 0, 3]
    assert pickle.loads(pickle.dumps(plans[0])) == plans[0]  # A loader sends batches to its workers.


@pytest.mark.parametrize("wrap", [lambda sampler: sampler, lambda sampler: accumulate(sampler, 1, 1)])
def test_advancing_changes_neither_a_loop_that_has_begun_nor_its_length(wrap):
    source = wrap(sampler := ElasticSampler(range(10)))
    loop = iter(source)
    sampler.advance(4)
    assert len(source) == len(list(loop)) == 10
    assert len(list(source)) == len(source) == 6
    sampler.set_epoch(1)
    assert len(source) == 10


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": 11}, "of 11 samples, and this one has 10"),
        ({"seed": 4}, "saved with seed=4, and this sampler has seed=0"),
        ({"shuffle": False}, "saved with shuffle=False"),
        ({"position": 11}, "is past the 10 samples"),
        ({"position": -1}, "position must be a whole number"),
        ({"epoch": "1"}, "epoch must be a whole number"),
        ({"format": 2}, "format 2, of another release"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(change, message):
    sampler = ElasticSampler(range(10))
    before = sampler.state_dict()
    with pytest.raises(ValueError, match=message):
        sampler.load_state_dict(before | {"epoch": 3, "position": 5} | change)
    assert sampler.state_dict() == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ElasticSampler([]), "the data set is empty"),
        (lambda: ElasticSampler("ab", 2, 2), "rank must be below num_replicas"),
        (lambda: ElasticSampler("ab", 0, 0), "num_replicas must be a whole number"),
        (lambda: ElasticSampler("ab").advance(-1), "samples must be a whole number"),
        (lambda: ElasticSampler("ab").load_state_dict(None), "comes from state_dict"),
        (lambda: ElasticSampler("ab").load_state_dict({"model": 1}), "comes from state_dict"),
        (lambda: accumulate(ElasticSampler("ab"), 0, 4), "batch_size must be a whole number"),
        (lambda: accumulate(ElasticSampler("ab"), 2, 4.5), "global_batch_size must be a whole number"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_resumed_script_that_counts_its_epochs_from_0_again_is_told():
    sampler = ElasticSampler(range(10))
    sampler.load_state_dict(sampler.state_dict() | {"epoch": 2, "position": 5})
    with pytest.raises(ValueError, match=r"loop over range\(sampler.epoch, epochs\)"):
        sampler.set_epoch(0)


def join_group(monkeypatch, size, rank):
    yes = lambda: True  # noqa: E731
    group = SimpleNamespace(
        is_available=yes, is_initialized=yes, get_world_size=lambda: size, get_rank=lambda: rank
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", group)


def test_the_rank_comes_from_the_process_group_or_else_the_variables_and_is_never_guessed(monkeypatch):
    assert list(ElasticSampler(range(4), shuffle=False)) == [0, 1, 2, 3]
    monkeypatch.setenv("PADDLE_CLOUD_RANK", "1")
    with pytest.raises(RuntimeError, match="give ElasticSampler num_replicas and rank"):
        ElasticSampler(range(4))
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert list(ElasticSampler(range(4), shuffle=False)) == [1, 3]
    join_group(monkeypatch, 4, 2)
    assert list(ElasticSampler(range(4), shuffle=False)) == [2]


@pytest.mark.parametrize("size", [1, 2])
def test_the_shard_queue_points_ranks_that_may_wait_for_each_other_to_the_sampler(monkeypatch, capsys, size):
    join_group(monkeypatch, size, 0)
    Queue(["a"])
    assert ("use paddle_shards.ElasticSampler" in capsys.readouterr().err) == (size > 1)
