"""The loss and the metrics of `eval_metrics_fn` over a data set."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

import keras
import numpy as np
import tensorflow as tf

from paddle_zoo.errors import ZooError


class Metrics:
    """Takes batches of labels and predictions. A plain function's results are averaged over the examples."""

    def __init__(self, metrics: object, output_names: list[str]) -> None:
        if not isinstance(metrics, Mapping):
            raise ZooError(f"eval_metrics_fn() must return a dict of metrics, not a {type(metrics).__name__}")
        self._output_names = output_names
        self._metrics = list(_flatten(metrics))
        self._sums = [0.0] * len(self._metrics)
        self._loss, self._examples = 0.0, 0
        for _, _, metric in self._metrics:
            if isinstance(metric, keras.metrics.Metric):
                metric.reset_state()

    def update(self, labels: Any, predictions: Any, loss: float, count: int) -> None:
        self._loss += loss * count
        self._examples += count
        for number, (_, output, metric) in enumerate(self._metrics):
            arguments = (labels, predictions) if output is None else self._select(output, labels, predictions)
            if isinstance(metric, keras.metrics.Metric):
                metric.update_state(*arguments)
            else:
                self._sums[number] += count * float(np.mean(metric(*arguments), dtype=np.float64))

    def compute(self) -> dict[str, float]:
        results = {"loss": self._loss / self._examples}
        for number, (name, _, metric) in enumerate(self._metrics):
            if isinstance(metric, keras.metrics.Metric):
                results.update(_name_numbers(name, metric.result()))
            else:
                results[name] = self._sums[number] / self._examples
        return results

    def _select(self, output: str, labels: Any, predictions: Any) -> tuple[Any, Any]:
        """Returns one output's predictions, with its own labels if the labels are a dict that has them."""
        if not isinstance(predictions, Mapping):
            predictions = dict(zip(self._output_names, tf.nest.flatten(predictions)))
        if output not in predictions:
            raise ZooError(
                f"eval_metrics_fn() has metrics for the output {output!r}, and the model's outputs are: "
                f"{', '.join(predictions) or 'not named'}"
            )
        return labels.get(output, labels) if isinstance(labels, Mapping) else labels, predictions[output]


def _flatten(metrics: Mapping[str, Any]) -> Iterator[tuple[str, str | None, Any]]:
    """Yields each metric's name, the output that it measures if it has one, and the metric."""
    for key, value in metrics.items():
        is_nested = isinstance(value, Mapping)
        for name, metric in value.items() if is_nested else [(key, value)]:
            if not callable(metric) or isinstance(metric, type):
                raise ZooError(
                    f"eval_metrics_fn() gives {metric!r} for {name!r}; give a Keras metric such as "
                    "keras.metrics.AUC(), or a function of labels and predictions"
                )
            yield (f"{key}_{name}", key, metric) if is_nested else (name, None, metric)


def _name_numbers(name: str, result: Any) -> Iterator[tuple[str, float]]:
    """A Keras metric may give a dict, or an array with a number for each class or threshold."""
    if not isinstance(result, Mapping) and np.size(result) == 1:
        yield name, float(np.ravel(result)[0])
        return
    for key, value in result.items() if isinstance(result, Mapping) else enumerate(np.ravel(result)):
        yield from _name_numbers(f"{name}_{key}", value)
