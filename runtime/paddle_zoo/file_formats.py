"""Reads the records of one CSV, text or TFRecord file, from its start or from any record's offset."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
import itertools
import os
import re
import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Generator, Iterator, Mapping, NamedTuple

from paddle_zoo.dataset import CSV, TEXT, TFRECORD
from paddle_zoo.errors import ZooError

MAX_RECORD_CHARACTERS = 64 << 20
_SAMPLE_ROWS = 20
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ARCHIVES = {b"\x1f\x8b\x08": "gzip", b"PK\x03\x04": "zip or Excel", b"PAR1\x15": "Parquet"}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|\d{1,3}([. \xa0\u202f]\d{3})+),\d+([eE][-+]?\d+)?")
_TO_DECIMAL_POINT = str.maketrans(",", ".", ". \xa0\u202f")
# A TFRecord is a length and its checksum, the bytes, and their checksum.
_FRAME, _CHECKSUM_SIZE = struct.Struct("<QI"), 4


@dataclass(frozen=True)
class Layout:
    """How a file is written. Its records start at the byte `offset`, with the line or record `number`."""

    format: str
    encoding: str = "utf-8"
    offset: int = 0
    number: int = 1
    separator: str = ","
    decimal: str = "."
    width: int = 0
    columns: list[str] | None = None


class Entry(NamedTuple):
    offset: int
    number: int
    value: Any


_Entries = Generator[Entry, None, None]


def detect_layout(path: Path, params: Mapping[str, Any]) -> Layout:
    """Works out a file's layout from its name and its start, wherever `params` does not state it."""
    with path.open("rb") as file:
        start = file.read(_FRAME.size)
        name = path.name.lower()
        by_name = CSV if name.endswith((".csv", ".tsv")) else TFRECORD if ".tfrec" in name else TEXT
        is_framed = _frame_length(start) is not None
        by_params = CSV if set(params) - {"encoding", "format"} else by_name
        layout = Layout(params.get("format", TFRECORD if is_framed else by_params))
        for magic, kind in _ARCHIVES.items():
            if start.startswith(magic) and not is_framed:
                raise ZooError(f"{path} is a {kind} file; save it as plain CSV, text or TFRecord")
        if layout.format == TFRECORD:
            return layout
        bom = next(filter(start.startswith, _BOMS), b"")
        layout = replace(layout, encoding=_BOMS.get(bom, params.get("encoding", "utf-8")), offset=len(bom))
        return _detect_table(file, layout, params) if layout.format == CSV else layout


def read_entries(file: BinaryIO, layout: Layout, offset: int, number: int) -> _Entries:
    """Yields the records from `offset` on. Close the generator before using `file` again."""
    if layout.format == TFRECORD:
        yield from _read_frames(file, offset, number)
    elif layout.format == TEXT:
        for line in _read_lines(file, layout, offset, number):
            if line.value.strip():
                yield line._replace(value=line.value.rstrip("\r\n"))
    else:
        for row in _read_rows(file, layout, offset, number):
            if len(row.value) < layout.width or any(row.value[layout.width :]):
                raise ZooError(
                    f"{file.name}, line {row.number}: this row has {len(row.value)} fields, "
                    f"and the first has {layout.width}"
                )
            yield row._replace(value=row.value[: layout.width])


def _read_lines(file: BinaryIO, layout: Layout, offset: int, number: int) -> _Entries:
    file.seek(offset)
    # Bytes that cannot be decoded fail below, where their line is known.
    text = io.TextIOWrapper(file, layout.encoding, "surrogateescape", newline="")
    try:
        for line in iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 1), ""):
            if len(line) > MAX_RECORD_CHARACTERS:
                raise ZooError(f"{file.name}, line {number}: over {MAX_RECORD_CHARACTERS:,} characters")
            if "\0" in line:
                raise ZooError(f"{file.name}, line {number}: this has a NUL byte, so it is not UTF-8 text")
            size = len(line.encode(layout.encoding))
            yield Entry(offset, number, line)
            offset, number = offset + size, number + 1
    except UnicodeError:
        raise ZooError(
            f"{file.name}, line {number}: this is not {layout.encoding} text; save the file as UTF-8, "
            "or name its encoding, as in --data_reader_params encoding=cp1252"
        ) from None
    finally:
        if not file.closed:
            text.detach()


def _read_rows(file: BinaryIO, layout: Layout, offset: int, number: int) -> _Entries:
    """Yields the rows that are not blank, without the spaces around each field."""
    row_lines: list[Entry] = []

    def note_line(line: Entry) -> str:
        row_lines.append(line)
        return str(line.value)

    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    source = _read_lines(file, layout, offset, number)
    lines = map(note_line, source)
    try:
        for row in csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True):
            cells = [cell.strip().replace("\r\n", "\n") for cell in row]
            if layout.decimal == ",":
                cells = list(map(_use_decimal_point, cells))
            if any(cells):
                yield row_lines[0]._replace(value=cells)
            row_lines.clear()
    except csv.Error as error:
        raise ZooError(f"{file.name}, line {row_lines[0].number}: check this row's quotes: {error}") from None
    finally:
        source.close()


def _use_decimal_point(cell: str) -> str:
    return cell.translate(_TO_DECIMAL_POINT) if _DECIMAL_COMMA.fullmatch(cell) else cell


def _detect_table(file: BinaryIO, layout: Layout, params: Mapping[str, Any]) -> Layout:
    with contextlib.closing(_read_lines(file, layout, layout.offset, 1)) as lines:
        wanted = (line for line in lines if line.number > params.get("skip_rows", 0) and line.value.strip())
        sample = list(itertools.islice(wanted, _SAMPLE_ROWS))
    hint = re.fullmatch(r"sep=(.)\s*", sample[0].value) if sample else None  # Excel's first line.
    sample = sample[1:] if hint else sample
    at_end = replace(layout, offset=file.seek(0, os.SEEK_END))
    if not sample:
        return at_end
    separator = params.get("sep") or (hint[1] if hint else _detect_separator(sample))
    # Spreadsheets use semicolons where the comma is the decimal mark.
    decimal = params.get("decimal", "," if separator == ";" else ".")
    offset, number, _ = sample[0]
    layout = replace(layout, separator=separator, decimal=decimal, offset=offset, number=number)
    with contextlib.closing(_read_rows(file, layout, offset, number)) as every_row:
        rows = list(itertools.islice(every_row, _SAMPLE_ROWS))
        if not rows:
            return at_end
        first, width = rows[0].value, len(rows[0].value)
        if not first[-1]:  # Spreadsheets save the empty columns that were once used.
            width = min(width, max(_count_used(row.value) for row in itertools.chain(rows, every_row)))
    has_header = params["header"] if "header" in params else _has_header(file.name, rows)
    if not has_header:
        return replace(layout, width=width)
    offset, number = rows[1][:2] if len(rows) > 1 else (at_end.offset, 0)
    return replace(layout, offset=offset, number=number, width=width, columns=first[:width])


def _count_used(cells: list[str]) -> int:
    return next(count for count in range(len(cells), 0, -1) if cells[count - 1])


def _detect_separator(sample: list[Entry]) -> str:
    """Prefers a separator that every row has equally often. A comma may also be in a number."""
    rows = re.sub(r'"[^"]*("|$)', "", "".join(line.value for line in sample)).splitlines()
    rows = list(filter(str.strip, rows)) or [""]
    found = [separator for separator in "\t;,|" if separator in rows[0]]
    even = (separator for separator in found if len({row.count(separator) for row in rows}) == 1)
    return next(even, max(found, key=rows[0].count, default=","))


def _has_header(name: str, rows: list[Entry]) -> bool:
    """Takes a row without numbers for a header, and one like the next rows for a record. Refuses to guess."""
    first, place = rows[0].value, f"{name}, line {rows[0].number}"
    has_numbers = any(map(_NUMBER.fullmatch, first))
    if not has_numbers and _count_used(first) == 1 and any(_count_used(row.value) > 1 for row in rows):
        raise ZooError(
            f"{place}: this has one field, and later rows have more; if it is a title, "
            "leave it out with --data_reader_params skip_rows=N"
        )
    columns = [(top, below) for top, *below in zip(*(row.value for row in rows)) if top and below]
    if has_numbers:
        # pandas numbers the columns that have no name.
        is_unclear = (len(first) > 1 and first == [str(column) for column in range(len(first))]) or any(
            not _NUMBER.fullmatch(top) and all(map(_NUMBER.fullmatch, below)) for top, below in columns
        )
    else:
        is_unclear = any(top in below for top, below in columns)
    if is_unclear:
        raise ZooError(
            f"{place}: this may be a header or a record; "
            "say which with --data_reader_params header=true or header=false"
        )
    return not has_numbers


def _read_frames(file: BinaryIO, offset: int, number: int) -> Iterator[Entry]:
    size = os.fstat(file.fileno()).st_size
    while offset < size:
        file.seek(offset)
        frame, place = file.read(_FRAME.size), f"{file.name}, record {number} at byte {offset}"
        length = _frame_length(frame)
        if length is None and len(frame) == _FRAME.size:
            raise ZooError(f"{place}: the file is damaged, or is not an uncompressed TFRecord file")
        end = offset + _FRAME.size + (length or 0) + _CHECKSUM_SIZE
        if length is None or end > size:
            raise ZooError(f"{place}: the file ends inside this record; was it copied whole?")
        yield Entry(offset, number, file.read(length))
        offset, number = end, number + 1


def _frame_length(frame: bytes) -> int | None:
    """Returns the length in a TFRecord's frame, or None unless its masked CRC-32C is right."""
    if len(frame) < _FRAME.size:
        return None
    length, checksum = _FRAME.unpack(frame)
    crc = 0xFFFFFFFF
    for byte in frame[:8]:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return int(length) if ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF == checksum else None


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]
