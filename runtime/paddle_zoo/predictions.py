"""Writes one result for each record, in order, whichever trainers come and go.

Trainers take shards from the `paddle_shards` queue and write each shard's results to a part file. A part
appears whole, so doing a shard twice does no harm. The queue's last item joins the parts into --output.
"""

from __future__ import annotations

import json
import logging
import os
import shutil
from pathlib import Path
from secrets import token_hex
from typing import Any, Callable, Iterable, List

from paddle_shards import Queue
from paddle_zoo.atomic_files import write_atomically
from paddle_zoo.dataset import Dataset, Record, feed_records
from paddle_zoo.errors import ZooError
from paddle_zoo.output import write_output
from paddle_zoo.settings import Settings

# Larger data gets larger shards, so that the parts fit in one folder.
MAX_PARTS = 100_000
_SHARD_TIMEOUT_SECONDS = 24 * 3600
_Predict = Callable[[List[Record]], Iterable[Any]]
_log = logging.getLogger(__name__)


def write_predictions(settings: Settings, data: Dataset, predict: _Predict) -> None:
    """Every process of the job calls this, and it returns once --output is whole.

    `predict` gets up to --minibatch_size records and returns a result for each: a number, a string, an array
    or tensor, or a list or dict of those. It must use no collective.
    """
    # The parts belong to one job, since a later job in this checkpoint folder may have another model.
    job = os.environ.get("PADDLE_CLOUD_JOB_ID") or token_hex(6)
    folder = settings.state_dir / f"predictions-{job}"
    parts, finished = folder / "parts", folder / "finished"
    _check_data(folder, data)
    shards = data.shards(max(settings.records_per_task, -(-len(data) // MAX_PARTS)))

    def ensure_part(number: int) -> Path:
        part = parts / str(number)
        if not part.exists():
            _write_part(part, data.read(shards[number].start, shards[number].stop), predict, settings)
        return part

    def join_parts() -> None:
        # A part that is missing is with a trainer that may have died, and is quicker redone than awaited.
        paths = [ensure_part(number) for number in range(len(shards))]
        with write_output(settings) as draft, draft.open("wb") as output:
            for path in paths:
                output.write(path.read_bytes())
        finished.touch()
        _log.info("Wrote %d results to %s", len(data), settings.output)

    failure = None
    os.environ.setdefault("PADDLE_CLOUD_CHECKPOINT_DIR", str(settings.checkpoint_dir))
    items = {settings.prediction_data: len(shards) + 1}
    with Queue(items, records=1, timeout=_SHARD_TIMEOUT_SECONDS) as queue:
        for item in queue:
            try:
                if finished.exists():
                    continue
                if item.start < len(shards):
                    ensure_part(item.start)
                else:
                    join_parts()
            except Exception as error:
                failure = error  # The queue would report it with the runner's frames.
                break
    # A trainer that was taken for dead may wake to find that the others have finished and cleared up.
    if failure and not finished.exists():
        raise failure
    shutil.rmtree(parts, ignore_errors=True)


def _check_data(folder: Path, data: Dataset) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    ours = folder / f"data-{data.fingerprint}"
    if any(path != ours for path in folder.glob("data-*")):
        raise ZooError("the prediction data has changed since this job began; submit it again")
    ours.touch()


def _write_part(part: Path, records: list[Record], predict: _Predict, settings: Settings) -> None:
    with write_atomically(part) as draft, draft.open("w") as file:
        for start in range(0, len(records), settings.minibatch_size):
            batch = records[start : start + settings.minibatch_size]
            results = feed_records(lambda some: list(predict(some)), batch)
            if len(results) != len(batch):
                raise ZooError(
                    f"the {len(batch)} records from {batch[0].place} gave {len(results)} results; "
                    "in prediction, feed must not drop or add records"
                )
            file.writelines(json.dumps(result, default=_to_json) + "\n" for result in results)


def _to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    for method in ("tolist", "numpy"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise ZooError(f"a prediction must be made of numbers, strings and tensors, not {type(value).__name__}")
