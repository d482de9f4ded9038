"""The stored names of an account's jobs and sweeps that have succeeded.

The controller writes them and the proxy reads them, so that `spec.after` may name a job that has been
deleted since. A file is named after the account's id, so a new account of an old name inherits nothing.
"""

import json
from collections.abc import Mapping
from pathlib import Path

from paddle_core import homes
from paddle_core.stored_formats import NewerFormatError

FOLDER = ("cluster", "successes")
# Past this many names, those that succeeded first are forgotten.
MAX_NAMES = 10_000

_FORMAT = 1


def load(storage: Path, account_id: str) -> dict[str, int]:
    """Return when each name succeeded. This blocks, and raises ValueError for a damaged file."""
    try:
        fields = json.loads(storage.joinpath(*FOLDER, _file_name(account_id)).read_bytes())
        if fields["format"] > _FORMAT:
            raise NewerFormatError("a later release wrote the record")
        return {name: int(time) for name, time in fields["names"].items()}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise ValueError("the record is damaged") from None


def keep_latest(times: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(times.items(), key=lambda item: item[1])[-MAX_NAMES:])


def store(storage: Path, account_id: str, times: Mapping[str, int]) -> None:
    """Replace the account's record. This blocks."""
    with homes.folder(storage, FOLDER, create=True) as folder:
        homes.write(folder, _file_name(account_id), json.dumps({"format": _FORMAT, "names": times}).encode())


def _file_name(account_id: str) -> str:
    return f"{account_id}.json"
