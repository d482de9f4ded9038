"""Starts the runner under torchrun, in a way that leaves a fault's cause as the log's last line.

Left alone, torchrun restarts a worker whatever its fault, and ends with a traceback of its own. So a worker
whose fault no retry would mend saves its report in a file, and stops torchrun, which this module has called.
"""

from __future__ import annotations

import importlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Sequence

from paddle_zoo.atomic_files import write_atomically
from paddle_zoo.errors import ZooError

_REPORT_VARIABLE = "PADDLE_ZOO_REPORT"
_STOP_SECONDS = 30


def launch(arguments: Sequence[str]) -> int:
    """Runs `torchrun -m paddle_zoo ARGUMENTS`, which the PET_* variables set up, and returns its status."""
    try:
        torchrun = importlib.import_module("torch.distributed.run")
    except ModuleNotFoundError as error:
        raise ZooError(f"this image has no {error.name}; use one with PyTorch, or --requirements") from None
    processes = importlib.import_module("torch.distributed.elastic.multiprocessing.api")
    errors = importlib.import_module("torch.distributed.elastic.multiprocessing.errors")
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report")
        os.environ[_REPORT_VARIABLE] = str(report)
        try:
            torchrun.main(["-m", "--", "paddle_zoo", *arguments])
            code = 0
        except processes.SignalException as stop:
            code = 128 + int(stop.sigval)
        except errors.ChildFailedError as failure:
            code = failure.get_first_failure()[1].exitcode
            code = code if code > 0 else 128 - code
        finally:
            if report.exists():
                sys.stderr.write(report.read_text(errors="replace"))
                raise SystemExit(1)
    return code


def is_worker() -> bool:
    """Whether `launch` started this process."""
    return _REPORT_VARIABLE in os.environ


def stop_launcher(report: str) -> None:
    """Has the launcher print `report` last, once it has stopped every worker of this pod."""
    with write_atomically(Path(os.environ[_REPORT_VARIABLE])) as draft:
        draft.write_text(report, errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)  # If this process ended first, torchrun would report that, and start another.
