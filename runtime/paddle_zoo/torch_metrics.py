"""The loss and the metrics of `eval_metrics_fn` over a data set, for a PyTorch model.

The processes share out the batches that one process would make, and the chief alone measures their results,
in order. So nothing is padded, and a metric need not be a mean.
"""

from __future__ import annotations

from typing import Any, Callable, Iterator, Mapping

import torch

from paddle_job import Mode
from paddle_zoo.dataset import Dataset
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import ZooError
from paddle_zoo.settings import Settings
from paddle_zoo.torch_model import Model, Outcome, blame, map_tensors, seed_generators
from paddle_zoo.torch_workers import Workers


class Evaluator:
    def __init__(self, settings: Settings, definition: ModelDefinition, data: Dataset) -> None:
        self._seed, self._data, self._batches = settings.seed, data, data.shards(settings.minibatch_size)
        with blame("eval_metrics_fn"):
            self._metrics = definition.eval_metrics_fn() if definition.eval_metrics_fn else {}
        if not isinstance(self._metrics, Mapping):
            raise ZooError(f"eval_metrics_fn must return a dict, not a {type(self._metrics).__name__}")
        for name, metric in self._metrics.items():
            if isinstance(metric, type) or not (callable(metric) or _is_streaming(metric)):
                raise ZooError(
                    f"eval_metrics_fn gives {metric!r} for {name!r}; give a function of labels and "
                    "predictions, or an object with reset, update and compute"
                )
            # A metric of torchmetrics would otherwise wait for the other processes to compute it too.
            for part in metric.modules() if isinstance(metric, torch.nn.Module) else ():
                part.distributed_available_fn = lambda: False

    def evaluate(
        self, model: Model, workers: Workers, poll: Callable[[], None] = lambda: None
    ) -> dict[str, float]:
        """Returns the same metrics in every process. `poll` is called before each batch."""
        workers.copy_buffers(model.module)
        totals = _Totals(self._metrics)
        with model.use_for_inference():
            for first in range(0, len(self._batches), workers.count):
                poll()
                batches = self._batches[first : first + workers.count]
                outcome = self._run(model, batches[workers.rank]) if workers.rank < len(batches) else None
                for batch, gathered in zip(batches, workers.gather(outcome)):
                    assert gathered
                    totals.update(gathered, len(batch))
        return workers.broadcast(totals.compute() if workers.is_chief else {})

    def _run(self, model: Model, batch: range) -> Outcome:
        seed_generators(self._seed, batch.start)
        outcome = model.run(self._data, batch, Mode.EVALUATION)
        if not self._metrics:
            outcome = outcome._replace(labels=None, predictions=None)
        # The copy of a view holds only what the view shows.
        on_cpu: Outcome = map_tensors(lambda tensor: tensor.to("cpu", copy=True), outcome)
        return on_cpu


class _Totals:
    """Updates a streaming metric with each batch, and keeps the batches if a function needs them all."""

    def __init__(self, metrics: Mapping[str, Any]) -> None:
        self._metrics = metrics
        self._streaming = {name: metric for name, metric in metrics.items() if _is_streaming(metric)}
        self._kept: list[tuple[Any, Any]] = []
        self._loss, self._records = 0.0, 0
        for name, metric in self._streaming.items():
            with blame(f"the metric {name}"):
                metric.reset()

    def update(self, outcome: Outcome, records: int) -> None:
        self._loss += outcome.loss.item() * records
        self._records += records
        if len(self._streaming) < len(self._metrics):
            self._kept.append((outcome.labels, outcome.predictions))
        for name, metric in self._streaming.items():
            with blame(f"the metric {name}"):
                metric.update(outcome.predictions, outcome.labels)

    def compute(self) -> dict[str, float]:
        results = {"loss": self._loss / self._records}
        with blame("joining the batches for the functions of eval_metrics_fn"):
            everything = _concatenate(self._kept) if self._kept else ()
        for name, metric in self._metrics.items():
            with blame(f"the metric {name}"):
                if name in self._streaming:
                    results.update(_name_numbers(name, metric.compute(), average=False))
                else:
                    results.update(_name_numbers(name, metric(*everything), average=True))
        return results


def _is_streaming(metric: object) -> bool:
    return all(hasattr(metric, method) for method in ("reset", "update", "compute"))


def _concatenate(batches: list[Any]) -> Any:
    first = batches[0]
    if isinstance(first, torch.Tensor):
        return torch.cat([torch.atleast_1d(batch) for batch in batches])
    if isinstance(first, Mapping):
        return {key: _concatenate([batch[key] for batch in batches]) for key in first}
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(_concatenate(list(parts)) for parts in zip(*batches))
    return None if first is None else [item for batch in batches for item in batch]


def _name_numbers(name: str, result: Any, average: bool) -> Iterator[tuple[str, float]]:
    """A function may give a number for each record, and a streaming metric one for each class."""
    if isinstance(result, Mapping):
        for key, value in result.items():
            yield from _name_numbers(f"{name}_{key}", value, average)
        return
    numbers = torch.as_tensor(result, dtype=torch.float64).flatten()
    if average or len(numbers) == 1:
        yield name, numbers.mean().item()
    else:
        yield from ((f"{name}_{index}", number) for index, number in enumerate(numbers.tolist()))
