"""Joins start.sh and the shell files beside it into the one script that a pod runs."""

import shlex
from importlib import resources

_MAIN = "start.sh"


def _join_files() -> str:
    """The other files only define functions, so they come first. Unindented comments are left out."""
    files = [file for file in resources.files(__package__).iterdir() if file.name.endswith(".sh")]
    files.sort(key=lambda file: (file.name == _MAIN, file.name))
    lines = (line for file in files for line in file.read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))


SCRIPT = _join_files()


def for_pod(samples_folder: str, worker: str, attempt: int, memory_limit: int, stall_seconds: int) -> str:
    """Put the settings of sampler.sh and stall.sh before the script. The job's processes inherit none."""
    settings = {
        "_samples": samples_folder,
        "_worker": worker,
        "_attempt": attempt,
        "_memory_limit": memory_limit,
        "_stall": stall_seconds or "",
    }
    return " ".join(f"{name}={shlex.quote(str(value))}" for name, value in settings.items()) + "\n" + SCRIPT
