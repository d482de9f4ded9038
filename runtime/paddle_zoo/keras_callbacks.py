"""The callbacks of a model definition, which run on every trainer and outlast a restart."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import keras
import numpy as np

from paddle_zoo.definition import ModelDefinition
from paddle_zoo.errors import ZooError
from paddle_zoo.keras_model import blame
from paddle_zoo.schedule import Schedule

# These only write files, which the first trainer does for all.
_WRITERS = (keras.callbacks.CSVLogger, keras.callbacks.ModelCheckpoint, keras.callbacks.TensorBoard)
# What EarlyStopping, ReduceLROnPlateau and ModelCheckpoint remember from one epoch to the next.
_STATE = ("best", "best_epoch", "wait", "cooldown_counter")


class Callbacks:
    def __init__(self, definition: ModelDefinition, model: Any, schedule: Schedule, is_chief: bool) -> None:
        with blame("callbacks"):
            self._all = definition.callbacks() if definition.callbacks else []
            if not isinstance(self._all, (list, tuple)) or not all(
                isinstance(callback, keras.callbacks.Callback) for callback in self._all
            ):
                raise ZooError("callbacks() must return a list of Keras callbacks")
            self._own = [callback for callback in self._all if is_chief or not isinstance(callback, _WRITERS)]
            params = {"epochs": schedule.settings.num_epochs, "steps": schedule.steps_per_epoch, "verbose": 0}
            for callback in self._own:
                callback.set_model(model)
                callback.set_params(params)

    def __bool__(self) -> bool:
        return bool(self._all)

    def notify(self, event: str, *arguments: Any) -> None:
        """Keras' CallbackList may call from another thread, and the trainers would then stop apart."""
        for callback in self._own:
            with blame(f"{type(callback).__name__}.{event}"):
                getattr(callback, event)(*arguments)

    def get_state(self) -> list[dict[str, Any]]:
        return [
            {
                name: np.asarray(value).item()
                for name, value in vars(callback).items()
                if name in _STATE and isinstance(value, (int, float, np.number))
            }
            for callback in self._all
        ]

    def set_state(self, states: Sequence[Mapping[str, Any]]) -> None:
        if len(states) == len(self._all):
            for number, callback in enumerate(self._all):
                vars(callback).update(states[number])
