"""Changes the value of a YAML file with ruamel.yaml, so that its comments, quotes and anchors survive.

ruamel.yaml reads YAML 1.2, while Kubernetes and our reader follow go-yaml. So our reader checks each result.
"""

import contextlib
import io
import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import ReusedAnchorWarning, YAMLError

from paddle_core import documents, yaml_parser, yaml_writer
from paddle_core.document_rules import MAX_DEPTH
from paddle_core.documents import Document
from paddle_core.problems import FieldPath, InputError

# A line that holds no part of the value: a blank line, a comment or a document marker.
_COMMENT_LINE = re.compile(r"(---|\.\.\.)?\s*(#.*)?")
_TRAILING_COMMENT = re.compile(r"\s(#.*)")

# An anchor may be defined twice. The warning about it would quote lines of the file, which may hold a token.
warnings.filterwarnings("ignore", category=ReusedAnchorWarning)


def rewrite(text: str, value: dict[str, Any], *, drop_comments_in: FieldPath | None = None) -> str:
    """Return `text`, which holds one mapping, with the changes that make it mean `value`.

    A comment at the end of a removed line goes with that line. Comments on lines of their own all stay,
    except those inside the field `drop_comments_in`. The result has LF line ends and no byte order mark.
    """
    text = documents.decode(text.encode()).replace("\r", "\n")
    old = _read(text)
    if old.value == value:
        return text
    content, comments = _split_comments(text)
    for candidate in _edit(content, old, value):
        with contextlib.suppress(InputError):
            if (new := _read(candidate)).value == value:
                result = _restore_comments(candidate, comments, old, new, drop_comments_in)
                if result == candidate or _read(result).value == value:
                    return result
    return yaml_writer.dump(value)


def _read(text: str) -> Document:
    return documents.read_yaml(text.encode())[0]


def _edit(text: str, old: Document, value: dict[str, Any]) -> Iterator[str]:
    """Yield edited texts, the least invasive first.

    A change to a mapping that an alias or a merge key shares would reach its other users too. So each later
    text writes the changed part anew from one level higher, and the last writes the whole file anew.
    """
    for depth in (MAX_DEPTH, 3, 2, 1):
        editor, output = _make_editor(text, old), io.StringIO()
        try:
            root = editor.load(text)
            _update(editor, root, old.value, value, depth)
            editor.dump(root, output)
        except (YAMLError, ValueError):
            # ruamel.yaml refuses some of what go-yaml reads, such as two merge keys in one mapping.
            break
        yield output.getvalue()
    yield yaml_writer.dump(value)


def _make_editor(text: str, old: Document) -> YAML:
    """Return an editor that indents as the file's first nested mapping and first list do."""
    lines = text.split("\n")
    nested = (path for path in old.positions if len(path) == 2 and isinstance(path[1], str))
    indents = (old.positions[path][1] - old.positions[path[:1]][1] for path in nested)
    mapping = next((indent for indent in indents if 0 < indent <= 8), 2)
    # How far the dashes stand to the right of their key.
    offsets = (
        _indent_of(line) - _indent_of(above)
        for above, line in itertools.pairwise(lines)
        if line.lstrip().startswith("- ")
    )
    offset = max(next(offsets, 2), 0)
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 2**30
    editor.indent(mapping=mapping, sequence=offset + 2, offset=offset)
    return editor


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def _update(editor: YAML, node: Any, old: dict[str, Any], new: dict[str, Any], depth: int) -> None:
    """Change ruamel.yaml's `node` from `old` to `new`. Changed mappings below `depth` are replaced whole."""
    keys = {str(key): key for key in node}
    for name in old.keys() - new.keys():
        node.pop(keys.get(name), None)
    for name, value in new.items():
        if name in old and old[name] == value:
            continue
        child = node.get(keys.get(name))
        if depth > 1 and all(isinstance(part, dict) for part in (child, old.get(name), value)):
            _update(editor, child, old[name], value, depth - 1)
        else:
            # Our writer knows which texts Kubernetes would take for a number or a boolean, and quotes them.
            ((key, quoted),) = editor.load(yaml_writer.dump({name: value})).items()
            node[keys.get(name, key)] = quoted


def _split_comments(text: str) -> tuple[str, dict[int, str]]:
    """Return the text without its comment lines, and those lines by their numbers.

    ruamel.yaml ties such a line to the value above it. It would delete the comment about one key along with
    the key before it, and would add a new key between a comment and its subject. It also joins what is in
    brackets into one line and drops the comments there, so those become comment lines too.
    """
    inside_scalars: set[int] = set()
    # For each line that ends inside brackets, the column at which its last value or bracket ends.
    flow_ends: dict[int, int] = {}
    is_flow = [False]
    for event in yaml_parser.events(text):
        start: Any = event.start_mark
        end: Any = event.end_mark
        if isinstance(event, yaml.ScalarEvent):
            inside_scalars.update(range(start.line + 2, end.line + 1 + bool(end.column)))
        elif isinstance(event, yaml.CollectionStartEvent):
            is_flow.append(bool(event.flow_style))
        elif isinstance(event, yaml.CollectionEndEvent):
            is_flow.pop()
        if is_flow[-1]:
            flow_ends[end.line + 1] = end.column
        else:
            flow_ends.pop(end.line + 1, None)
    content, comments = [], {}
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        if _COMMENT_LINE.fullmatch(line) and number not in inside_scalars:
            comments[number] = line + "\n"
        elif (
            number in flow_ends
            and number + 1 not in inside_scalars
            and (match := _TRAILING_COMMENT.search(line, flow_ends[number]))
        ):
            content.append(line[: match.start()] + "\n")
            comments[number] = " " * _indent_of(line) + match[1] + "\n"
        else:
            content.append(line + "\n")
    return "".join(content), comments


def _restore_comments(
    text: str, comments: dict[int, str], old: Document, new: Document, dropped: FieldPath | None
) -> str:
    """Put each comment line back above the field that followed it, or the next one that still exists."""
    lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
    moved: dict[int, int] = {}
    dropped_lines = set()
    for path, (line, _) in old.positions.items():
        if path in new.positions:
            moved[line] = min(moved.get(line, len(lines)), new.positions[path][0])
        elif dropped and path[:-1][: len(dropped)] == dropped:
            dropped_lines.add(line)
    # The comments that ended the file stay above any new top-level key.
    added = (
        line for path, (line, _) in new.positions.items() if len(path) == 1 and path not in old.positions
    )
    target, keep = min(added, default=len(lines) + 1), True
    above: dict[int, list[str]] = defaultdict(list)
    field_lines = {line for line, _ in old.positions.values()}
    for line in sorted({*comments, *field_lines}, reverse=True):
        if line in field_lines:
            target, keep = moved.get(line, target), line in moved or line not in dropped_lines
        if line in comments and keep:
            above[target].append(comments[line])
    return "".join("".join(reversed(above[number])) + line for number, line in enumerate([*lines, ""], 1))
