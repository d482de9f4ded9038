"""Reads and changes YAML files that hold secrets. A change is private and atomic, and keeps unknown keys."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from paddle_core import yaml_writer
from paddle_core.problems import InputError, Problem
from paddlecloud.errors import Error

# This leaves room for a kubeconfig of some thousand clusters.
MAX_BYTES = 16 * 2**20
_LOCK_SECONDS = 3
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    def scalar(self, node: Any) -> yaml_writer.Verbatim:
        """Keep a scalar as text. Read as a number, the password 0123 would be sent and saved as 83."""
        text = yaml_writer.Verbatim(node.value)
        text.node = node
        return text

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise InputError(Problem((), "this key is set twice", key.start_mark.line + 1))
            seen.add(key.value)
        return super().construct_mapping(node, deep)


for _kind in ("str", "int", "float", "bool", "timestamp", "binary", "value"):
    _Loader.add_constructor(_TAG + _kind, _Loader.scalar)


def read(path: Path, what: str) -> dict[str, Any]:
    """Read a mapping in which every scalar but null is text. `what` names the kind of file, for errors.

    A missing file is an empty mapping. No error quotes the file, since it holds secrets.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Error(f"{path}: it is larger than {MAX_BYTES // 2**20} MiB")
        mappings = [
            document for document in yaml.load_all(_decode(data), _Loader) if document is not None
        ] or [{}]
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise Error(error.problems[0].describe(str(path))) from None
    except (yaml.YAMLError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        advice = _advice_for_broken_yaml(_decode(data))
        raise Error(f"{path} is not {what}: its YAML is broken{where}; {advice}") from None
    if len(mappings) > 1 or not isinstance(mappings[0], dict):
        raise Error(f"{path} is not {what}: it must hold one YAML mapping")
    return mappings[0]


def _decode(data: bytes) -> str:
    from paddle_core import documents

    return documents.decode(data)


def _advice_for_broken_yaml(text: str) -> str:
    if "\N{NO-BREAK SPACE}" in text:
        return "it holds a no-break space, as text copied from a web page may; type a plain one"
    if re.search("^```", text, re.MULTILINE):
        return "take out the ``` lines"
    if re.search("^ *\t", text, re.MULTILINE):
        return "indent with spaces, not tabs"
    return "check the indents, and put quotes around a value with punctuation"


@contextlib.contextmanager
def edit(path: Path, what: str) -> Iterator[dict[str, Any]]:
    """Give the file's mapping, and save it when the block ends without an error."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock(path):
            value = read(path, what)
            yield value
            # The write goes through a symbolic link, since a dotfiles manager may have put one there.
            _replace_atomically(path.resolve(), _dump_with_comments(path, value))
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _dump_with_comments(path: Path, value: dict[str, Any]) -> str:
    """Write `value` with the comments that the file has, unless keeping them would respell a value."""
    plain = yaml_writer.dump(value)
    with contextlib.suppress(FileNotFoundError, InputError, yaml.YAMLError, IndexError):
        if "#" in (text := _decode(path.read_bytes())):
            from paddle_core import documents, yaml_editor

            edited = yaml_editor.rewrite(text, documents.read_yaml(plain.encode())[0].value)
            if yaml.load(edited, _Loader) == yaml.load(plain, _Loader):
                return edited
    return plain


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    """Take the same lock file that kubectl takes."""
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(0o600, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise Error(f"another program is changing {path}; if none is, delete {lock}") from None
            time.sleep(0.02)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _replace_atomically(path: Path, text: str) -> None:
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
