"""The cache's key: a digest of the image, its Python, and the requirements file with all that it names."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import platform
import re
import site
import sys
from pathlib import Path
from typing import Iterator
from urllib.parse import unquote

# A change to what a folder of the cache holds needs a new number here.
_FORMAT = 1
MAX_FILE_BYTES = 2**20
MAX_FILES = 100

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement\b|--constraint\b)[\s=]*(.+)")
_FIND_LINKS = re.compile(r"(?:^|\s)(?:-f|--find-links)[\s=]*(\S+)")
# This captures the path in a line that may install from the file system, without its extras and markers.
_LOCAL = re.compile(
    r"(?:(?:-e|--editable)[\s=]*|[^@\s]+\s*@\s*(?=file:))?([^-\[;#][^\[;#]*?)\s*(?:[\[;#]|\s--|$)"
)
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")


class InstallError(Exception):
    """The requirements cannot be installed, for the reason in the message."""


def compute(file: Path, image: str, job_id: str) -> str:
    # A tag can move to another image, so the packages that the image has are part of the key too.
    installed = [entry.name for folder in image_site_folders() for entry in sorted(folder.glob("*-info"))]
    python = [sys.version, sys.prefix, platform.machine(), platform.libc_ver()]
    parts = [_FORMAT, image, python, installed, list(_describe(file, job_id, []))]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def image_site_folders() -> list[Path]:
    """The folders of the image's packages. The user's own site folder is in the home, and is not one."""
    return [Path(folder) for folder in site.getsitepackages() if folder in sys.path]


def _describe(file: Path, job_id: str, visited: list[Path]) -> Iterator[str]:
    """Yield each line that counts, and after it whatever identifies the local files that it names."""
    visited.append(file)
    if len(visited) > MAX_FILES:
        raise InstallError(f"{visited[0]} includes itself, or more than {MAX_FILES} files")
    for line in _read_lines(file):
        yield line
        if include := _INCLUDE.fullmatch(line):
            if "://" not in (name := _to_path(include[1])):
                yield from _describe(file.parent / name, job_id, visited)
        elif links := _FIND_LINKS.search(line):
            # A folder outside the workspace is an index like any other, and may be huge.
            if not Path(name := _to_path(links[1])).is_absolute():
                for folder in dict.fromkeys((file.parent / name, Path(name))):
                    yield from (_digest(path) for path in sorted(folder.glob("*")) if _is_archive(path))
        elif local := _LOCAL.match(line):
            name = _to_path(local[1])
            if _is_archive(Path(name)):
                yield _digest(Path(name))
            elif (line.startswith(("-", ".")) or "/" in name) and os.path.isdir(name):  # noqa: PTH112
                # The job and pip both write in such a folder, so its content would differ from pod to pod.
                yield job_id


def _read_lines(file: Path) -> list[str]:
    """Read the file as pip does, so that its encoding, its line endings and its comments change no key."""
    if not file.is_file():
        raise InstallError(f"there is no file {file} in {Path.cwd()}")
    with file.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise InstallError(f"{file} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    try:
        text = data.decode(
            "utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        )
    except UnicodeDecodeError:
        raise InstallError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    joined = "\n".join(_COMMENT.sub("", line) for line in text.splitlines()).replace("\\\n", "")
    return [os.path.expandvars(line.strip()) for line in joined.split("\n") if line.strip()]


def _to_path(text: str) -> str:
    text = text.strip("'\"")
    return unquote(re.sub("^file:(//)?", "", text)) if text.startswith("file:") else text


def _is_archive(path: Path) -> bool:
    # Unlike pathlib's is_file, this answers a name that is too long with False.
    return path.name.endswith(_ARCHIVES) and os.path.isfile(path)  # noqa: PTH113


def _digest(path: Path) -> str:
    digest = hashlib.sha256(os.fsencode(path.name))
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.hexdigest()
