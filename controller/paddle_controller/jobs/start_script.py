"""Joins start.sh and the shell files beside it into the one script that a pod runs."""

from importlib import resources

_MAIN = "start.sh"


def _join_files() -> str:
    """The other files only define functions, so they come first. Unindented comments are left out."""
    files = [file for file in resources.files(__package__).iterdir() if file.name.endswith(".sh")]
    files.sort(key=lambda file: (file.name == _MAIN, file.name))
    lines = (line for file in files for line in file.read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))


SCRIPT = _join_files()
