"""The user's PyTorch module with its `feed` and `loss`, and the files that hold its weights."""

from __future__ import annotations

import contextlib
import io
import logging
import random
import sys
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

import torch

from paddle_job import Mode
from paddle_zoo.dataset import Dataset, Record, feed_records
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import RetryableError, ZooError, summarize
from paddle_zoo.torch_workers import is_lost_peer

WEIGHTS_FILE, PROGRAM_FILE = "model.pt", "model.pt2"
_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What a forward pass gives for a batch."""

    labels: Any
    predictions: Any
    loss: torch.Tensor


class Model:
    def __init__(self, definition: ModelDefinition, device: torch.device, seed: int) -> None:
        self._definition, self._device = definition, device
        seed_generators(seed)
        with blame("building the model"):
            module = definition.model()
        if not isinstance(module, torch.nn.Module):
            raise ZooError(f"--model_def must give a torch.nn.Module, not a {type(module).__name__}")
        # A pretrained model often comes in evaluation mode.
        self.module = (module if module.training else module.train()).to(device)

    def feed(self, data: Dataset, records: Sequence[Record], mode: str) -> Any:
        """Returns the features and the labels on the device, or in prediction the features alone."""

        def feed_values(some: list[Record]) -> Any:
            return self._definition.feed([record.value for record in some], mode, data.metadata)

        batch = feed_records(feed_values, records)
        if mode != Mode.PREDICTION and not (isinstance(batch, (tuple, list)) and len(batch) == 2):
            raise ZooError(f"feed must return a pair of features and labels, not a {type(batch).__name__}")
        return map_tensors(lambda tensor: tensor.to(self._device), batch)

    def run(self, data: Dataset, indices: Sequence[int], mode: str, wrapper: Any = None) -> Outcome:
        """Makes a forward pass over some records, through `wrapper` if the module has one."""
        records = data.take(indices)
        batch = self.feed(data, records, mode)
        try:
            return self._compute_loss(self.module if wrapper is None else wrapper, *batch)
        except Exception as error:
            if not _is_users_fault(error):
                raise
            # A record can get past `feed` and still be at fault, as with a label that is out of range.
            with self.use_for_inference():
                feed_records(
                    lambda some: self._compute_loss(self.module, *self.feed(data, some, mode)), records
                )
            raise ZooError(f"the model or its loss failed: {summarize(error)}") from error

    def predict(self, data: Dataset, records: Sequence[Record]) -> list[Any]:
        """Returns one result for each record."""
        return _split_rows(_call(self.module, self.feed(data, records, Mode.PREDICTION)))

    @contextlib.contextmanager
    def use_for_inference(self) -> Iterator[None]:
        """Afterwards each layer has its own mode again, so one that the user froze stays frozen."""
        modes = [(layer, layer.training) for layer in self.module.modules()]
        self.module.eval()
        with torch.no_grad():
            yield
        for layer, training in modes:
            layer.train(training)

    def load_weights(self, path: Path) -> None:
        """Loads a checkpoint, what `train` wrote to --output, or a file that holds a state_dict."""
        file = path / WEIGHTS_FILE if path.is_dir() else path
        if not file.is_file():
            raise ZooError(
                f"{path} has no {WEIGHTS_FILE}; name a checkpoint or the --output of a PyTorch model"
            )
        with file.open("rb") as opened:
            try:
                weights = torch.load(opened, map_location="cpu", weights_only=True)
            except Exception as error:
                raise ZooError(f"{file} is damaged, or is not a state_dict: {summarize(error)}") from None
        try:
            self.module.load_state_dict(weights)
        except (RuntimeError, TypeError) as error:
            raise ZooError(f"{file} does not fit this model: {summarize(error)}") from None

    def save_weights(self, folder: Path) -> None:
        weights = self.module.state_dict()
        weights.update(map_tensors(torch.Tensor.cpu, weights))  # This keeps the layers' version numbers.
        torch.save(weights, folder / WEIGHTS_FILE)

    def export(self, folder: Path, data: Dataset) -> None:
        """Moves the module to the CPU, and saves it as a program that runs without the model's source."""
        # torch.export takes a size of 1 to be fixed, so the example has two records.
        features, _ = self.feed(data, data.take([0, len(data) - 1]), Mode.EVALUATION)
        features = map_tensors(lambda tensor: tensor.cpu().clone(), features)
        try:
            shapes = torch.export.ShapesCollection()

            def free_sizes(tensor: torch.Tensor) -> None:
                shapes[tensor] = {
                    axis: torch.export.Dim.AUTO for axis, size in enumerate(tensor.shape) if size > 1
                }

            map_tensors(free_sizes, features)
            with contextlib.redirect_stderr(io.StringIO()):  # A failure prints the whole graph.
                program = torch.export.export(
                    self.module.cpu().eval(), *_to_arguments(features), dynamic_shapes=shapes
                )
        except Exception as error:
            _log.warning(
                "The output has no %s, since torch.export failed: %.300s", PROGRAM_FILE, summarize(error)
            )
        else:
            program.example_inputs = None  # They are records of the training data.
            torch.export.save(program, folder / PROGRAM_FILE)

    def _compute_loss(self, module: Any, features: Any, labels: Any) -> Outcome:
        predictions = _call(module, features)
        loss = self._definition.loss(labels, predictions)
        if not isinstance(loss, torch.Tensor):
            raise ZooError(f"loss must return a tensor, not a {type(loss).__name__}")
        return Outcome(labels, predictions, loss.mean())


@contextlib.contextmanager
def blame(action: str) -> Iterator[None]:
    """Reports an exception of the user's code as a fault that no retry would mend."""
    try:
        yield
    except Exception as error:
        if _is_users_fault(error):
            raise ZooError(f"{action} failed: {summarize(error)}") from error
        raise


def seed_generators(*key: int) -> None:
    """Seeds the random numbers of Python, PyTorch and NumPy."""
    random.seed(repr(key))
    seed = random.getrandbits(32)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """Applies `function` to each tensor or NumPy array in nested tuples, lists and dicts."""
    if isinstance(value, torch.Tensor) or hasattr(value, "__array_interface__"):
        return function(value if isinstance(value, torch.Tensor) else torch.as_tensor(value))
    if isinstance(value, Mapping):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))(map_tensors(function, item) for item in value)
    return value


def _is_users_fault(error: Exception) -> bool:
    """Another attempt, perhaps on another node, may get past a fault of the storage, network or GPU."""
    gpu_errors = (torch.cuda.OutOfMemoryError, getattr(torch, "AcceleratorError", MemoryError))
    is_transient = isinstance(error, (OSError, MemoryError, RetryableError, *gpu_errors)) or is_lost_peer(
        error
    )
    return isinstance(error, FileNotFoundError) or not (is_transient or isinstance(error, ZooError))


def _to_arguments(features: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(features, Mapping):
        return (), dict(features)
    return features if isinstance(features, tuple) else (features,), {}


def _call(module: Any, features: Any) -> Any:
    arguments, keywords = _to_arguments(features)
    return module(*arguments, **keywords)


def _split_rows(predictions: Any) -> list[Any]:
    """Turns a batch's tensor, or a tuple or dict of them, into one value for each record."""
    if isinstance(predictions, Mapping):
        return [dict(zip(predictions, row)) for row in _split_rows(tuple(predictions.values()))]
    if isinstance(predictions, tuple):
        return list(zip(*map(_split_rows, predictions)))
    # A model that ends in squeeze() gives a batch of one record no dimension.
    return (
        torch.atleast_1d(predictions).tolist() if isinstance(predictions, torch.Tensor) else list(predictions)
    )
