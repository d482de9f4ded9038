"""Turns a minibatch of records into tensors with the user's `feed`.

`feed` is called once, on a tf.data.Dataset that reads whichever records have been put in its variables.
So a step has the same records at any number of trainers, whatever `feed` does to their order.
"""

from __future__ import annotations

import logging
from typing import Any, Callable, Mapping, NamedTuple, Sequence, TypeVar, cast

import tensorflow as tf

from paddle_job import Mode
from paddle_zoo.dataset import Dataset, Record, feed_records
from paddle_zoo.errors import ZooError

MAX_EXAMPLES_PER_RECORD = 1024
_Function = TypeVar("_Function")
_log = logging.getLogger(__name__)


def without_autograph(function: _Function) -> _Function:
    """AutoGraph rewrites each function that is traced, which only the user's code needs."""
    return cast(_Function, tf.autograph.experimental.do_not_convert(function))


class Batch(NamedTuple):
    features: Any
    labels: Any
    size: int


class _Feed:
    def __init__(self, feed: Callable[..., Any], mode: str, data: Dataset) -> None:
        self._data, self._growth = data, 1
        self._types = getattr(data.reader, "records_output_types", None)
        first = feed_records(self._stack, data.read(0, 1))
        self._records = tf.nest.map_structure(_make_variable, first)
        self._reads = tf.Variable(0, trainable=False)
        self._examples = feed(tf.data.Dataset.range(1).flat_map(self._read_records), mode, data.metadata)
        if not isinstance(self._examples, tf.data.Dataset):
            raise ZooError(f"feed must return a tf.data.Dataset, not a {type(self._examples).__name__}")
        if self._examples.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise ZooError("feed must not repeat its data set without end; --num_epochs does the repeating")

    def _stack(self, records: Sequence[Record]) -> Any:
        """A list is one tensor. A reader's dict or tuple is a tensor for each field."""
        values, types = [record.value for record in records], self._types
        if isinstance(values[0], Mapping):
            return {
                key: tf.constant([value[key] for value in values], (types or {}).get(key))
                for key in values[0]
            }
        if isinstance(types, (tuple, list)):
            return tuple(map(tf.constant, zip(*values), types))
        if isinstance(values[0], tuple) and types is None:
            return tuple(map(tf.constant, zip(*values)))
        return tf.constant(values, types)

    @without_autograph
    def _read_records(self, _: Any) -> Any:
        with tf.control_dependencies([self._reads.assign_add(1)]):
            return tf.data.Dataset.from_tensor_slices(tf.nest.map_structure(tf.identity, self._records))

    @without_autograph
    def _feed_records(self, *stacked: Any) -> Any:
        """Runs inside `flat_map`, which reads one such data set to its end before it asks for the next."""
        pairs = zip(tf.nest.flatten(self._records), tf.nest.flatten(stacked))
        with tf.control_dependencies([variable.assign(value) for variable, value in pairs]):
            return self._examples.skip(0)

    def _compile(self, make_dataset: Callable[[Any], Any]) -> Callable[[Sequence[Record]], tuple[Any, int]]:
        """Returns a function from records to one batch of all the examples made of them, and its size."""

        def run(stacked: Any, room: Any) -> Any:
            batches = make_dataset(stacked).enumerate().batch(room)
            # An iterator would have TensorFlow optimize the data set again for each minibatch.
            nothing = tf.data.Dataset.from_tensors(tf.experimental.Optional.empty(batches.element_spec))
            return batches.map(_make_optional).concatenate(nothing).take(1).get_single_element()

        held = tf.nest.map_structure(lambda field: tf.TensorSpec(field.shape, field.dtype), self._records)
        compiled = tf.function(run, [held, tf.TensorSpec([], tf.int64)], autograph=False)

        def read(records: Sequence[Record]) -> tuple[Any, int]:
            stacked = self._stack(records)
            # TensorFlow allocates a whole batch at once, so the room grows only when feed has filled it.
            while self._growth <= MAX_EXAMPLES_PER_RECORD:
                room = self._growth * len(records) + 1
                self._reads.assign(0)
                batch = compiled(stacked, room)
                numbers, examples = batch.get_value() if batch.has_value() else ((), None)
                if len(numbers) < room:
                    if int(self._reads) < self._count_reads(records):
                        raise ZooError("feed must not cache its data set, which has other records each time")
                    return examples, len(numbers)
                self._growth *= 2
            raise ZooError(f"feed makes over {MAX_EXAMPLES_PER_RECORD} examples of each record")

        return read

    def _count_reads(self, records: Sequence[Record]) -> int:
        return 1


class LabelledFeed(_Feed):
    """For training and evaluation, where `feed` may shuffle, drop or add examples."""

    def __init__(self, feed: Callable[..., Any], mode: str, data: Dataset) -> None:
        super().__init__(feed, mode, data)
        self.spec = self._examples.batch(1).element_spec
        if not (isinstance(self.spec, tuple) and len(self.spec) == 2):
            raise ZooError(
                f"in {mode}, each element of feed's data set must be a pair of features and labels"
            )
        self._read, self._has_warned = self._compile(self._feed_together), False

    def __call__(self, records: Sequence[Record]) -> Batch | None:
        """Returns None if `feed` has dropped every record."""
        examples, size = feed_records(self._read, records)
        if size != len(records) and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "feed made %d examples of %d records. It sees one minibatch at a time, so filter is safe, "
                "but skip and take drop records from each.",
                size,
                len(records),
            )
        return Batch(examples[0], examples[1], size) if size else None

    def find_sample(self, size: int) -> Batch:
        """Returns the first minibatch that has an example."""
        for start in range(0, len(self._data), size):
            if batch := self(self._data.read(start, start + size)):
                return batch
        raise ZooError(f"feed drops every one of the {len(self._data)} records")

    def _feed_together(self, stacked: Any) -> Any:
        return tf.data.Dataset.from_tensors(stacked).flat_map(self._feed_records)


class PredictionFeed(_Feed):
    """Shows `feed` one record at a time, so that it cannot change their order."""

    def __init__(self, feed: Callable[..., Any], data: Dataset) -> None:
        super().__init__(feed, Mode.PREDICTION, data)
        self.spec = self._examples.batch(1).element_spec
        self._read = self._compile(self._feed_singly)

    def __call__(self, records: Sequence[Record]) -> Any:
        batch, size = self._read(records)
        numbers = batch[0].numpy().tolist() if size else []
        if numbers != list(range(len(records))):
            number = next(number for number in range(len(records)) if numbers.count(number) != 1)
            raise ZooError(
                f"{records[number].place}: feed made {numbers.count(number)} examples of this record; "
                "in prediction it must make exactly one"
            )
        return batch[1]

    def _feed_singly(self, stacked: Any) -> Any:
        @without_autograph
        def feed_one(number: Any, record: Any) -> Any:
            examples = self._feed_records(tf.nest.map_structure(lambda field: field[None], record))
            return tf.data.Dataset.zip((tf.data.Dataset.from_tensors(number).repeat(), examples))

        return tf.data.Dataset.from_tensor_slices(stacked).enumerate().flat_map(feed_one)

    def _count_reads(self, records: Sequence[Record]) -> int:
        return len(records)


def _make_variable(first: Any) -> Any:
    with tf.device("CPU:0"):
        return tf.Variable(first, shape=[None, *first.shape[1:]], trainable=False)


@without_autograph
def _make_optional(*batch: Any) -> Any:
    return tf.experimental.Optional.from_value(batch)
