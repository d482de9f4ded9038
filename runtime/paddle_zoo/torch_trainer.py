"""The training loop of a PyTorch model: DistributedDataParallel, callbacks and checkpoints."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import signal
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Iterator

import torch

from paddle_job import Mode
from paddle_shards import ElasticSampler, accumulate
from paddle_shards.sampler import MicroBatch
from paddle_zoo import progress
from paddle_zoo.checkpoints import Checkpoints, initial_model
from paddle_zoo.dataset import Dataset
from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import ZooError, summarize
from paddle_zoo.schedule import Schedule
from paddle_zoo.settings import Settings
from paddle_zoo.torch_metrics import Evaluator
from paddle_zoo.torch_model import Model, blame, seed_generators
from paddle_zoo.torch_workers import Workers, is_lost_peer

_STATE_FILE = "training.pt"
_HOOKS = (
    "on_train_begin",
    "on_backward_end",
    "on_step_end",
    "on_epoch_end",
    "on_evaluation_end",
    "on_train_end",
)
_log = logging.getLogger(__name__)


@dataclass
class TrainingState:
    """The argument of a callback's methods. A callback may change `stop_training`."""

    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    is_chief: bool
    step: int = 0
    epoch: int = 0
    total_steps: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    stop_training: bool = False


class _Interrupted(Exception):
    """A process of the job has been told to stop, as happens whenever the job changes size."""


class Trainer:
    """Starts from the last checkpoint, or else from --checkpoint_dir_for_init or from new weights."""

    def __init__(
        self,
        settings: Settings,
        definition: ModelDefinition,
        data: Dataset,
        validation: Dataset | None,
        workers: Workers,
    ) -> None:
        self._settings, self._data, self._workers = settings, data, workers
        self._checkpoints = Checkpoints(settings, data)
        self._sampler = ElasticSampler(data, workers.count, workers.rank, seed=settings.seed)
        in_pod = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        self._schedule = Schedule.plan(settings, len(data), workers.count // in_pod, in_pod)
        self.model = Model(definition, workers.device, settings.seed)
        self._create_lazy_parameters()
        optimizer, self._scheduler = _create_optimizer(definition, self.model.module)
        self._follows_loss = isinstance(self._scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau)
        if self._follows_loss and not (validation and settings.evaluation_steps):
            raise ZooError("ReduceLROnPlateau needs --validation_data and --evaluation_steps")
        self._callbacks = _create_callbacks(definition)
        self._evaluator = Evaluator(settings, definition, validation) if validation else None
        self._state = TrainingState(self.model.module, optimizer, workers.is_chief)
        self._evaluated_step = self._saved_step = self._signal = 0
        self._losses: Any = 0.0  # Their sum since the last report. It stays on the device until then.

        if checkpoint := workers.broadcast(self._checkpoints.latest() if workers.is_chief else None):
            self._restore(checkpoint.path)
        elif weights := workers.broadcast(initial_model(settings)):
            self.model.load_weights(weights)
        self._state.total_steps, self._reported_step = self._schedule.total_steps, self._state.step
        self._parallel = None
        if workers.count > 1:
            # A model may leave a layer out of some passes, and its file has no place to say so.
            self._parallel = torch.nn.parallel.DistributedDataParallel(
                self.model.module, find_unused_parameters=True
            )

    def train(self) -> None:
        """Trains to the end. If a signal or a lost process ends it early, the steps so far are saved."""
        if self._workers.is_chief:
            progress.report_start(self._schedule, self._state.step, self._workers.count)
        with self._note_signals():
            try:
                self._call_back("on_train_begin")
                self._evaluate_if_due()
                self._run_epochs()
            except Exception as error:
                # Neither can come from inside an optimizer step, so the state is that of a whole step.
                if isinstance(error, _Interrupted) or is_lost_peer(error):
                    self._save()
                if isinstance(error, _Interrupted):
                    raise SystemExit(128 + (self._signal or signal.SIGTERM)) from None
                raise
        self._call_back("on_train_end")
        # If the wrapper outlived the process group, freeing it could deadlock with gloo's threads.
        self._parallel = None

    def _run_epochs(self) -> None:
        batches = accumulate(self._sampler, self._settings.minibatch_size, self._schedule.global_batch_size)
        for epoch in range(self._sampler.epoch, self._settings.num_epochs):
            self._sampler.set_epoch(epoch)
            for batch in batches:
                if self._state.stop_training:
                    return
                self._add_gradients(batch)
                if batch.ends_step:
                    self._take_step(batch.step_samples)
                    self._follow_step()

    def _add_gradients(self, batch: MicroBatch) -> None:
        # Dropout and augmentation then depend on the batch, and not on which process has it or since when.
        seed_generators(self._settings.seed, self._state.step, batch[0])
        # Batch normalization refuses a single record. The same record twice has the same mean loss.
        indices = [*batch, *batch] if len(batch) == 1 < self._settings.minibatch_size else batch
        with self._parallel.no_sync() if self._parallel and not batch.ends_step else contextlib.nullcontext():
            loss = self.model.run(self._data, indices, Mode.TRAINING, self._parallel).loss * batch.weight
            with blame("the backward pass"):
                loss.backward()
        self._losses += loss.detach().float()

    def _take_step(self, samples: int) -> None:
        state = self._state
        self._call_back("on_backward_end")
        with blame("the optimizer's step"):
            state.optimizer.step()
            if self._scheduler and not self._follows_loss:
                self._scheduler.step()
        state.model.zero_grad()
        self._sampler.advance(samples)
        state.step += 1
        state.epoch = self._schedule.epoch_of(state.step)
        self._call_back("on_step_end")
        if self._schedule.ends_epoch(state.step):
            self._call_back("on_epoch_end")

    def _follow_step(self) -> None:
        """Reports, evaluates and saves, whichever are due."""
        state = self._state
        self._agree_on_stopping()
        if self._schedule.should_log(state.step):
            (losses,) = self._workers.add_up(float(self._losses))
            loss = losses / self._workers.count / (state.step - self._reported_step)
            self._losses, self._reported_step = 0.0, state.step
            if self._workers.is_chief:
                rate = float(state.optimizer.param_groups[0].get("lr", 0))
                progress.report_step(self._schedule, state.step, {"loss": loss, "learning_rate": rate})
        self._evaluate_if_due()
        if self._schedule.should_save(state.step) or state.stop_training:
            self._save()

    def _evaluate_if_due(self) -> None:
        state = self._state
        is_due = self._schedule.should_evaluate(state.step) or state.stop_training
        if not (self._evaluator and is_due and self._evaluated_step < state.step):
            return
        state.metrics = self._evaluator.evaluate(self.model, self._workers, self._stop_if_signalled)
        self._evaluated_step = state.step
        if self._workers.is_chief:
            progress.report_validation(state.step, state.metrics)
        if self._follows_loss:
            self._scheduler.step(state.metrics["loss"])
        self._call_back("on_evaluation_end")
        self._agree_on_stopping()

    def _call_back(self, hook: str) -> None:
        for callback in self._callbacks:
            if hasattr(callback, hook):
                with blame(f"{type(callback).__name__}.{hook}"):
                    getattr(callback, hook)(self._state)

    def _agree_on_stopping(self) -> None:
        """A signal or a callback that stops one process stops them all, after the same step."""
        signals, stops = self._workers.add_up(self._signal, bool(self._state.stop_training))
        self._state.stop_training = bool(stops)
        if signals:
            raise _Interrupted

    def _stop_if_signalled(self) -> None:
        if self._signal:
            raise _Interrupted

    @contextlib.contextmanager
    def _note_signals(self) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            self._signal = number
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait.

        before = {number: signal.signal(number, note) for number in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _list_stateful(self) -> dict[str, Any]:
        """Returns, by name, whatever has a state_dict for the checkpoint, other than the model."""
        parts = {"sampler": self._sampler, "optimizer": self._state.optimizer, "scheduler": self._scheduler}
        parts.update({f"callback {number}": each for number, each in enumerate(self._callbacks, 1)})
        return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}

    def _save(self) -> None:
        state = self._state
        if not self._workers.is_chief or state.step == self._saved_step:
            return
        with self._checkpoints.save(state.step) as folder:
            self.model.save_weights(folder)
            with blame("saving the state of the optimizer and the callbacks"):
                parts = {name: part.state_dict() for name, part in self._list_stateful().items()}
            saved = {
                "step": state.step,
                "evaluated_step": self._evaluated_step,
                "metrics": state.metrics,
                "stop_training": state.stop_training,
                "global_batch_size": self._schedule.global_batch_size,
                "parts": parts,
            }
            torch.save(saved, folder / _STATE_FILE)
        self._saved_step = state.step
        _log.info("Saved the checkpoint of step %d", state.step)

    def _restore(self, folder: Path) -> None:
        self.model.load_weights(folder)
        state = self._state
        try:
            # A callback's state may be any Python object, which `weights_only` would refuse.
            saved = torch.load(folder / _STATE_FILE, map_location="cpu", weights_only=False)
            stateful = self._list_stateful()
            if different := stateful.keys() ^ saved["parts"].keys():
                raise ValueError(f"only one of them has the {min(different)}")
            for name, part in stateful.items():
                part.load_state_dict(saved["parts"][name])
        except Exception as error:
            raise ZooError(
                f"this run cannot resume from {folder}: {summarize(error)}; to start from its weights, "
                "give it as --checkpoint_dir_for_init, with another --checkpoint_dir"
            ) from error
        # The steps that were taken fix the global batch, whatever the size of the job that resumes.
        self._schedule = replace(self._schedule, global_batch_size=saved["global_batch_size"])
        state.step = self._saved_step = saved["step"]
        state.epoch = self._schedule.epoch_of(state.step)
        state.metrics, state.stop_training = saved["metrics"], saved["stop_training"]
        self._evaluated_step = saved["evaluated_step"]
        if state.step > self._schedule.total_steps:
            raise ZooError(
                f"{folder} is of epoch {state.epoch}; raise --num_epochs, or use another --checkpoint_dir"
            )

    def _create_lazy_parameters(self) -> None:
        """A layer such as LazyLinear has no weights to share until it has seen a batch."""
        module = self.model.module
        if any(map(torch.nn.parameter.is_lazy, itertools.chain(module.parameters(), module.buffers()))):
            with self.model.use_for_inference():
                self.model.run(self._data, [0, 0], Mode.EVALUATION)


def _create_optimizer(definition: ModelDefinition, module: torch.nn.Module) -> tuple[Any, Any]:
    """Returns the optimizer, and its scheduler or None."""
    with blame("optimizer(model)"):
        given = definition.optimizer(module)
    optimizer, scheduler = given if isinstance(given, (tuple, list)) and len(given) == 2 else (given, None)
    if not isinstance(optimizer, torch.optim.Optimizer) or not (
        scheduler is None or hasattr(scheduler, "step")
    ):
        raise ZooError(
            "optimizer must return a torch.optim.Optimizer, or a pair of one and its scheduler, "
            f"not a {type(given).__name__}"
        )
    return optimizer, scheduler


def _create_callbacks(definition: ModelDefinition) -> list[Any]:
    with blame("callbacks"):
        callbacks = list(definition.callbacks()) if definition.callbacks else []
    for callback in callbacks:
        hooks = {
            name for name in dir(callback) if name.startswith("on_") and callable(getattr(callback, name))
        }
        if not hooks or not hooks.issubset(_HOOKS):
            found = min(hooks.difference(_HOOKS), default="no method that would be called")
            raise ZooError(f"the callback {type(callback).__name__} has {found}; use {', '.join(_HOOKS)}")
    return callbacks
