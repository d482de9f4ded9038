"""The trainers of a Keras job, joined by tf.distribute."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import signal
from typing import Any, Callable, Iterator, Sequence, TypeVar

import numpy as np
import tensorflow as tf

from paddle_zoo.errors import RetryableError, ZooError, summarize

_Value = TypeVar("_Value")


class Workers:
    """Joins the other trainers, which must happen before TensorFlow runs its first operation.

    Every trainer calls each method, in the same order. A replica is one GPU, or a trainer that has none.
    """

    def __init__(self) -> None:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        self.rank: int = config.get("task", {}).get("index", 0)
        self.count = len(config.get("cluster", {}).get("worker", ())) or 1
        if self.count > 1:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The strategy's handler would only take note.
        elif len(tf.config.list_physical_devices("GPU")) > 1:
            self.strategy = tf.distribute.MirroredStrategy()
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replicas: int = self.strategy.num_replicas_in_sync
        local = self.replicas // self.count
        self.own_replicas = range(self.rank * local, (self.rank + 1) * local)
        self._gather = tf.function(self._gather_words, [tf.TensorSpec([None], tf.int64)], autograph=False)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def spread(self, values: Sequence[Any]) -> Any:
        """Hands each of this trainer's replicas one of the values, as an argument of `strategy.run`."""
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: values[context.replica_id_in_sync_group % len(values)]
        )

    def run_on_all(self, task: Callable[[], _Value]) -> list[_Value]:
        """Returns each trainer's result, in the order of their ranks. If one fails, they all do.

        Otherwise the trainer at fault would wait for the others to leave, and they would wait for it.
        """
        if self.count == 1:
            return [task()]
        try:
            result = task()
        except Exception as error:
            is_final = isinstance(error, ZooError)
            cause = str(error) if is_final else f"trainer {self.rank} failed: {summarize(error)}"
            self._exchange(ZooError(cause) if is_final else RetryableError(cause))
            raise
        results = self._exchange(result)
        for outcome in results:
            if isinstance(outcome, Exception):
                raise outcome
        return results

    def run_on_chief(self, task: Callable[[], _Value]) -> _Value:
        """Runs the task on the first trainer, and returns its result on every one."""
        return self.run_on_all(lambda: [task()] if self.is_chief else [])[0][0]

    def _exchange(self, value: Any) -> list[Any]:
        # Collectives carry only numbers. The first says how many follow, and pickle ignores the padding.
        data = pickle.dumps(value)
        words = np.frombuffer(data + bytes(-len(data) % 8), np.int64)
        with expect_lost_trainers():
            rest = self._gather(np.concatenate([[len(words)], words])).numpy()
        values = []
        while len(rest):
            end = 1 + rest[0]
            if end > 1:
                values.append(pickle.loads(rest[1:end].tobytes()))
            rest = rest[end:]
        return values

    def _gather_words(self, words: Any) -> Any:
        empty = [tf.zeros([1], tf.int64)] * (len(self.own_replicas) - 1)
        return self.strategy.gather(self.spread([words, *empty]), axis=0)


@contextlib.contextmanager
def expect_lost_trainers() -> Iterator[None]:
    """Surrounds a collective, so that the loss of another trainer is reported in one line."""
    try:
        yield
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        raise RetryableError(f"another trainer has stopped answering ({type(error).__name__})") from None
