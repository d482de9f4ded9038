"""The records of a file, folder or pattern, with an index on disk that finds each of them.

The first process scans the files and saves the index. Later ones, such as after a resize, only open it.
An index holds each record's offset and number, then a JSON summary of the files, then the summary's offset.
"""

from __future__ import annotations

import bisect
import codecs
import contextlib
import glob
import hashlib
import itertools
import json
import logging
import os
import struct
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, Iterable, Mapping

from paddle_zoo.atomic_files import write_atomically
from paddle_zoo.dataset import CSV, TEXT, TFRECORD, Dataset, Metadata, Record, split_into_runs
from paddle_zoo.errors import RetryableError, ZooError
from paddle_zoo.file_formats import Layout, detect_layout, read_entries

MAX_FILES = 100_000
_INDEX_FORMAT = 1
_ENTRY, _FOOTER = struct.Struct("<QQ"), struct.Struct("<Q")
_log = logging.getLogger(__name__)


class FileDataset(Dataset):
    def __init__(self, origin: str, params: Mapping[str, Any], index_dir: Path) -> None:
        params = _check_params(params)
        self._paths = _list_files(origin)
        self._versions = [_file_version(path.stat()) for path in self._paths]
        key = repr([_INDEX_FORMAT, list(map(str, self._paths)), self._versions, sorted(params.items())])
        self._index = index_dir / f"index-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        if not self._index.exists():
            _log.info("Indexing %s", origin)
            with write_atomically(self._index) as draft, draft.open("wb") as index:
                _write_index(index, self._paths, params)
        with self._index.open("rb") as index:
            end = index.seek(-_FOOTER.size, os.SEEK_END)
            start = index.seek(_FOOTER.unpack(index.read())[0])
            summary = json.loads(index.read(end - start))
        self._layouts = [Layout(**layout) for layout in summary["layouts"]]
        self._starts = [0, *itertools.accumulate(summary["counts"])]
        self.fingerprint = summary["fingerprint"]
        first = self._layouts[self._find_file(0) if len(self) else 0]
        self.format, self.metadata = first.format, Metadata(first.columns)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, indices: Iterable[int]) -> list[Record]:
        wanted, records = list(map(int, indices)), {}
        with self._index.open("rb", buffering=0) as index:
            for file_number, in_file in itertools.groupby(sorted(set(wanted)), self._find_file):
                path, layout = self._paths[file_number], self._layouts[file_number]
                unit = "record" if layout.format == TFRECORD else "line"
                with path.open("rb") as file:
                    # The next attempt scans the file again, and goes on if its records are the same.
                    if _file_version(os.fstat(file.fileno())) != self._versions[file_number]:
                        raise RetryableError(f"{path} changed while the job was reading it")
                    for run in split_into_runs(in_file):
                        index.seek(run.start * _ENTRY.size)
                        entries = read_entries(file, layout, *_ENTRY.unpack(index.read(_ENTRY.size)))
                        with contextlib.closing(entries):
                            for number, entry in zip(run, entries):
                                records[number] = Record(entry.value, str(path), f"{unit} {entry.number}")
        return [records[number] for number in wanted]

    def _find_file(self, number: int) -> int:
        if not 0 <= number < len(self):
            raise IndexError(f"there is no record {number} among {len(self)}")
        return bisect.bisect_right(self._starts, number) - 1


def _check_params(given: Mapping[str, Any]) -> dict[str, Any]:
    params = dict(given)
    if params.get("sep") in ("tab", "\\t"):
        params["sep"] = "\t"
    for name, value in params.items():
        is_valid = {
            "format": value in (CSV, TEXT, TFRECORD),
            "header": isinstance(value, bool),
            "sep": isinstance(value, str) and len(value) == 1 and value not in '" \r\n',
            "decimal": value in (".", ","),
            "skip_rows": type(value) is int and value >= 0,
            "encoding": name == "encoding" and _is_encoding(value),
        }
        if not is_valid.get(name):
            raise ZooError(
                f"--data_reader_params cannot have {name}={value}; it takes format=csv, text or tfrecord, "
                "header=true or false, sep=CHARACTER, decimal=MARK, skip_rows=N and encoding=NAME"
            )
    if "encoding" in params:
        # These two write a byte order mark with every line. A file's own mark is found without them.
        name = codecs.lookup(params["encoding"]).name
        params["encoding"] = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le"}.get(name, name)
    return params


def _is_encoding(name: Any) -> bool:
    try:
        return bool("a".encode(name))
    except (LookupError, TypeError, ValueError):
        return False


def _list_files(origin: str) -> list[Path]:
    """Lists the files in the order of their names. A folder's hidden files and markers are left out."""
    root = Path(origin).absolute()
    names = [origin] if root.exists() else glob.glob(origin, recursive=True)  # noqa: PTH207
    matches = [Path(name).absolute() for name in names]
    if not matches:
        raise ZooError(f"there is no file or folder {root}")
    found: set[Path] = set()
    for match in matches:
        for path in match.rglob("*") if match.is_dir() else [match]:
            is_hidden = any(part.startswith((".", "_", "~$")) for part in path.relative_to(match).parts)
            if is_hidden or path.is_dir():
                continue
            if not path.is_file():
                raise ZooError(f"{path} is a broken link, or is not an ordinary file")
            found.add(path)
            if len(found) > MAX_FILES:
                raise ZooError(f"{root} has over {MAX_FILES:,} files; join them into fewer")
    if not found:
        raise ZooError(f"{root} has no files")
    return sorted(found)


def _file_version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _write_index(index: BinaryIO, paths: list[Path], params: Mapping[str, Any]) -> None:
    digest, layouts, counts = hashlib.sha256(), [], []
    first: tuple[Path, Layout] | None = None
    for path in paths:
        layout, count = detect_layout(path, params), 0
        with path.open("rb") as file:
            for offset, number, value in read_entries(file, layout, layout.offset, layout.number):
                index.write(_ENTRY.pack(offset, number))
                joined = "\0".join(value) if layout.format == CSV else value
                content = joined if isinstance(joined, bytes) else joined.encode()
                digest.update(_FOOTER.pack(len(content)) + content)
                count += 1
        if count:
            first = first or (path, layout)
            _check_alike(*first, path, layout)
        layouts.append(asdict(layout))
        counts.append(count)
    summary = {"layouts": layouts, "counts": counts, "fingerprint": digest.hexdigest()}
    footer = _FOOTER.pack(index.tell())
    index.write(json.dumps(summary).encode() + footer)


def _check_alike(first_path: Path, first: Layout, path: Path, layout: Layout) -> None:
    if layout.format != first.format:
        raise ZooError(
            f"{path} is {layout.format}, and {first_path} is {first.format}; "
            "choose one kind with a pattern such as *.csv"
        )
    names = [[name.lower() for name in each.columns or ()] for each in (first, layout)]
    if layout.width != first.width or names[0] != names[1]:
        raise ZooError(f"{path} does not have the columns of {first_path}, in the same order")
