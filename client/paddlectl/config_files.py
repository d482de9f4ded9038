"""Changing a YAML file that holds secrets: privately, whole or not at all, and sparing what is not ours."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from paddle_core import yaml_writer
from paddle_core.problems import InputError
from paddlectl.errors import Failure

# Room for a kubeconfig of some thousand clusters.
MAX_BYTES = 16 * 2**20
_LOCK_SECONDS = 3
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    def scalar(self, node: Any) -> yaml_writer.Verbatim:
        """Read as a number, the password 0123 would be sent, and saved, as 83."""
        text = yaml_writer.Verbatim(node.value)
        text.node = node
        return text

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise Failure(f"{key.start_mark.line + 1}: this key is set twice")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


for _kind in ("str", "int", "float", "bool", "timestamp", "binary", "value"):
    _Loader.add_constructor(_TAG + _kind, _Loader.scalar)


def read(path: Path, what: str) -> dict[str, Any]:
    """Every scalar but null is text. A missing file is empty. No error quotes the file."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise Failure(f" it is larger than {MAX_BYTES // 2**20} MiB")
        found = [one for one in yaml.load_all(_decode(data), _Loader) if one is not None] or [{}]
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    except Failure as error:
        raise Failure(f"{path}:{error.message}") from None
    except InputError as error:
        raise Failure(error.problems[0].describe(str(path))) from None
    except (yaml.YAMLError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        advice = _advice(_decode(data))
        raise Failure(f"{path} is not {what}: its YAML is broken{where}; {advice}") from None
    if len(found) > 1 or not isinstance(found[0], dict):
        raise Failure(f"{path} is not {what}: it must hold one YAML mapping")
    return found[0]


def _decode(data: bytes) -> str:
    from paddle_core import documents

    return documents.decode(data)


def _advice(text: str) -> str:
    if "\N{NO-BREAK SPACE}" in text:
        return "it holds a no-break space, as text copied from a web page may; type a plain one"
    if re.search("^```", text, re.MULTILINE):
        return "take out the ``` lines"
    if re.search("^ *\t", text, re.MULTILINE):
        return "indent with spaces, not tabs"
    return "check the indents, and put quotes around a value with punctuation"


@contextlib.contextmanager
def editing(path: Path, what: str) -> Iterator[dict[str, Any]]:
    """Saves the mapping when the block ends without an error. Comments are lost."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(path):
            value = read(path, what)
            yield value
            # Through a link, which a dotfiles manager may have put there.
            _replace(path.resolve(), yaml_writer.dump(value))
    except OSError as error:
        raise Failure(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The lock file that kubectl takes too."""
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(0o600, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise Failure(f"another program is changing {path}; if none is, delete {lock}") from None
            time.sleep(0.02)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
