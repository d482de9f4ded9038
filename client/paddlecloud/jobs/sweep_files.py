"""Reads a sweep's trials from a CSV table or a YAML list. Every value stays as it was typed."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paddle_core import sweep_parameters, yaml_reader
from paddle_core.problems import InputError, quote
from paddlecloud import text_files
from paddlecloud.errors import Invalid, Problem
from paddlecloud.jobs.drafts import JOB_FILE_SUFFIXES, NOTHING_SUBMITTED
from paddlecloud.jobs.trials import MAX_TRIALS, Trial
from paddlecloud.text_files import TextFile

# No parameter's name holds one of these, so the header shows which of them the table uses.
_SEPARATORS = ",;\t|"
# Above its header, a table may have blank rows, comments, and Excel's line `sep=;`.
_PREAMBLE = re.compile(rf'(?:[ "{_SEPARATORS}]*\n|\s*#.*\n|"?sep=.*\n)*+')
# This leaves room for the empty columns that a spreadsheet may add.
_MAX_COLUMNS = 1024
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?", re.IGNORECASE)
_LIST_EXAMPLE = "write a list with one item for each trial, as in `- {lr: 0.1, seed: 1}`"


@dataclass(frozen=True)
class _Cell:
    text: str
    is_quoted: bool


def read(path: Path) -> list[Trial]:
    """A file whose name does not tell its format is YAML if it starts as a list does."""
    file = text_files.read(path)
    file = TextFile(file.name, file.text.replace("\r", "\n"))
    start = file.text[_header_offset(file) :].lstrip()
    is_yaml = path.suffix.lower() in JOB_FILE_SUFFIXES or start.startswith(("-", "["))
    trials = list(itertools.islice(_read_list(file) if is_yaml else _read_table(file), MAX_TRIALS + 1))
    if not trials:
        advice = _LIST_EXAMPLE if is_yaml else "write the parameters' names, then one row for each trial"
        raise _fault(file, 0, f"holds no trial; {advice}")
    return trials


def _fault(file: TextFile, line: int, message: str) -> Invalid:
    return Invalid(NOTHING_SUBMITTED, [file.problem(message, line=line, column=min(line, 1))])


def _place(file: TextFile, line: int) -> Problem:
    return Problem("", file=file.name, line=line)


def _read_list(file: TextFile) -> Iterator[Trial]:
    try:
        documents = yaml_reader.read_all(file.text, as_typed=True)
    except InputError as error:
        faults = (file.problem(fault.message, "", fault.line, fault.column) for fault in error.problems)
        raise Invalid(NOTHING_SUBMITTED, faults) from None
    for items, positions in documents:
        if not isinstance(items, list):
            raise _fault(file, positions[()][0], f"this is not a list; {_LIST_EXAMPLE}")
        for index, item in enumerate(items):
            line = positions[index,][0]
            if not isinstance(item, dict):
                raise _fault(file, line, f"this item has no names; {_LIST_EXAMPLE}")
            for name, value in item.items():
                if not isinstance(value, str):
                    fault = 'has no value; write "" for an empty one'
                    if value is not None:
                        fault = "holds several values; put them in quotes to pass them as one word"
                    raise _fault(file, positions[index, name][0], f"{quote(name)} {fault}")
            yield Trial(item, _place(file, line))


def _header_offset(file: TextFile) -> int:
    preamble = _PREAMBLE.match(file.text)
    assert preamble
    return preamble.end()


def _read_table(file: TextFile) -> Iterator[Trial]:
    header_text = file.text[_header_offset(file) :].partition("\n")[0].strip()
    separator = max(_SEPARATORS, key=header_text.count)
    rows = _read_rows(file, separator)
    header_line, header = next(rows, (0, []))
    names = [cell.text.strip() for cell in header]
    for name in filter(None, names):
        if not sweep_parameters.NAME.fullmatch(name):
            advice = f"the first row must hold the parameters' names, of {sweep_parameters.NAME_RULE}"
            raise _fault(file, header_line, f"{quote(name)} is not a valid name; {advice}")
        if names.count(name) > 1:
            raise _fault(file, header_line, f"two columns are named {quote(name)}")
    for line, cells in rows:
        if [cell.text for cell in cells] == names:
            raise _fault(file, line, "this row repeats the header; remove it")
        label = next(cell for cell in cells if cell.text.strip())
        if not label.is_quoted and _TOTAL.fullmatch(label.text):
            advice = f"remove it, or put {label.text} in quotes if it is a value"
            raise _fault(file, line, f"this row looks like a total and not a trial; {advice}")
        named = dict(_pair_cells(file, line, names, cells))
        blanks = frozenset(name for name, cell in named.items() if not (cell.text or cell.is_quoted))
        yield Trial({name: cell.text for name, cell in named.items()}, _place(file, line), blanks)


def _pair_cells(
    file: TextFile, line: int, names: list[str], cells: list[_Cell]
) -> Iterator[tuple[str, _Cell]]:
    for column, (name, cell) in enumerate(itertools.zip_longest(names, cells), 1):
        if not name:
            if cell and cell.text:
                advice = "name it in the first row, or put a value that holds the separator in quotes"
                raise _fault(file, line, f"column {column} has a value but no name; {advice}")
        elif cell is None:
            raise _fault(file, line, f"this row ends before the column {quote(name)}")
        elif not cell.is_quoted and _DECIMAL_COMMA.fullmatch(cell.text):
            advice = f"write {cell.text.replace(',', '.')}, or put it in quotes to keep the comma"
            raise _fault(file, line, f"{quote(cell.text)} may be a number with a decimal comma; {advice}")
        else:
            yield name, cell


def _read_rows(file: TextFile, separator: str) -> Iterator[tuple[int, list[_Cell]]]:
    """Yield each row that is not blank, with its line. Spaces around a cell count only inside quotes."""
    offset = _header_offset(file)
    skipped, lines = file.text.count("\n", 0, offset), io.StringIO(file.text[offset:]).readlines()
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for row in reader:
            source = "".join(lines[start : reader.line_num])
            if len(row) > _MAX_COLUMNS:
                raise csv.Error(f"it has more than {_MAX_COLUMNS:,} columns")
            if any(map(str.strip, row)):
                yield skipped + start + 1, [_read_cell(text, source) for text in row]
            start = reader.line_num
    except csv.Error as error:
        message = f"this row is not valid CSV ({error}); check its quotes"
        raise _fault(file, skipped + start + 1, message) from None


def _read_cell(text: str, row_source: str) -> _Cell:
    """The csv module does not say whether a cell was quoted, so this looks for it in the row's text."""
    is_quoted = '"' + text.replace('"', '""') + '"' in row_source
    return _Cell(text if is_quoted else text.strip(), is_quoted)
