"""Gives a trial's parameters to its pods, as variables and in place of `{name}` in its shell line. No I/O.

A value is never written into the line. `{name}` becomes a reference to the parameter's variable, quoted to
suit its place, so the shell cannot read a value as code.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto

from paddle_core import sweep_parameters
from paddle_core.job_spec import EnvVar, JobSpec


class _Context(Enum):
    """A part of a shell line that has its own rules for quoting."""

    LINE = auto()
    PARENTHESES = auto()
    BACKTICKS = auto()
    # In a `case` command, ")" ends a pattern and closes nothing.
    CASE = auto()
    SINGLE_QUOTES = auto()
    DOLLAR_QUOTES = auto()
    DOUBLE_QUOTES = auto()
    ARITHMETIC = auto()
    HERE_DOCUMENT = auto()


_COMMANDS = (_Context.LINE, _Context.PARENTHESES, _Context.BACKTICKS, _Context.CASE)
# What stands before and after a reference, so that it expands to exactly its value.
_QUOTING = dict.fromkeys(_COMMANDS, ('"', '"')) | {
    _Context.SINGLE_QUOTES: ("'\"", "\"'"),
    _Context.DOLLAR_QUOTES: ("'\"", "\"$'"),
}
_EXPANSIONS = {"$(": _Context.PARENTHESES, "`": _Context.BACKTICKS}
_OPENERS = _EXPANSIONS | {
    "(": _Context.PARENTHESES,
    "'": _Context.SINGLE_QUOTES,
    "$'": _Context.DOLLAR_QUOTES,
    '"': _Context.DOUBLE_QUOTES,
}
_CLOSERS = {
    _Context.PARENTHESES: ")",
    _Context.BACKTICKS: "`",
    _Context.SINGLE_QUOTES: "'",
    _Context.DOLLAR_QUOTES: "'",
    _Context.DOUBLE_QUOTES: '"',
    _Context.ARITHMETIC: ")",
}
_WORD_START = r"(?<![^\s;&|(])"
_COMMENT = re.compile(rf"{_WORD_START}#.*")
_CASE = re.compile(rf"{_WORD_START}case\s+(?:\"[^\"]{{0,200}}\"|\S{{1,200}})\s+in\s")
_ESAC = re.compile(rf"{_WORD_START}esac\b")
_HERE_OPERATOR = re.compile(r"(?<!<)(<<-?)[ \t]*(?:'([^'\n]+)'|\"([^\"\n]+)\"|\\([\w.-]+)|([\w.-]+))")
# Contexts nest on a stack, but here-documents by recursion, which this bounds.
_MAX_HERE_DEPTH = 8


def apply(spec: JobSpec) -> JobSpec:
    """Return the spec as the pods run it. A job with no parameters is returned as it is."""
    if not (parameters := dict(spec.sweep.parameters) if spec.sweep else {}):
        return spec
    variables = (EnvVar(sweep_parameters.variable_name(name), value) for name, value in parameters.items())
    return replace(
        spec,
        trainer=replace(spec.trainer, entrypoint=substitute(spec.trainer.entrypoint, parameters)),
        pserver=replace(spec.pserver, entrypoint=substitute(spec.pserver.entrypoint, parameters)),
        env=(*spec.env, *variables),
    )


def substitute(line: str, names: Collection[str]) -> str:
    """Replace each `{name}` in a shell line. `${name}` and braces that name no parameter stay."""
    return _Scanner(line, names, _Context.LINE).rewrite()


@dataclass(frozen=True)
class _HereDocument:
    """A here-document whose text starts on the next line."""

    operator: str
    delimiter: str
    is_quoted: bool
    # The index of its operator among the scanner's pieces.
    piece: int


class _Scanner:
    """Follows the shell's quoting through a line, and copies the line with its placeholders replaced."""

    def __init__(self, text: str, names: Collection[str], context: _Context, depth: int = 0) -> None:
        self._text, self._names, self._depth = text, names, depth
        self._contexts = [context]
        self._position = 0
        self._pieces: list[str] = []
        self._here_documents: list[_HereDocument] = []

    def rewrite(self) -> str:
        while self._position < len(self._text):
            self._scan(self._contexts[-1])
        return "".join(self._pieces)

    def _scan(self, context: _Context) -> None:
        character = self._text[self._position]
        if name := self._parameter_at(self._position):
            before, after = _QUOTING.get(context, ("", ""))
            self._emit(f"{before}${{{sweep_parameters.variable_name(name)}}}{after}", len(name) + 2)
        elif character == _CLOSERS.get(context):
            self._contexts.pop()
            self._copy(1)
        elif character == "\\" and context is not _Context.SINGLE_QUOTES:
            if context not in _COMMANDS and self._parameter_at(self._position + 1):
                # This backslash escapes nothing, and must not escape the reference.
                self._emit("\\\\", 1)
            else:
                self._copy(2)
        elif context in (_Context.SINGLE_QUOTES, _Context.DOLLAR_QUOTES):
            self._copy(1)
        elif self._is_at("$((") or (context is _Context.ARITHMETIC and character == "("):
            # The second parenthesis of "$((" counts as a nested one, so that each ")" closes one context.
            self._open(_Context.ARITHMETIC, 2 if character == "$" else 1)
        elif context not in _COMMANDS or not self._scan_command_syntax(context):
            openers = _OPENERS if context in _COMMANDS else _EXPANSIONS
            if opener := next(filter(self._is_at, openers), None):
                self._open(openers[opener], len(opener))
            else:
                self._copy(1)

    def _scan_command_syntax(self, context: _Context) -> bool:
        """Pass a comment, a keyword of `case` or a here-document, and say whether there was one."""
        if match := _COMMENT.match(self._text, self._position):
            self._copy(len(match[0]))
        elif _CASE.match(self._text, self._position):
            self._open(_Context.CASE, len("case"))
        elif context is _Context.CASE and _ESAC.match(self._text, self._position):
            self._contexts.pop()
            self._copy(len("esac"))
        elif self._depth < _MAX_HERE_DEPTH and (match := _HERE_OPERATOR.match(self._text, self._position)):
            delimiter = match[match.lastindex or 0]
            self._here_documents.append(_HereDocument(match[1], delimiter, not match[5], len(self._pieces)))
            self._copy(len(match[0]))
        elif self._here_documents and self._is_at("\n"):
            self._copy(1)
            for document in self._here_documents:
                self._scan_here_document(document)
            self._here_documents.clear()
        else:
            return False
        return True

    def _scan_here_document(self, document: _HereDocument) -> None:
        start, delimiter = self._position, document.delimiter
        indent = r"\t*" if document.operator == "<<-" else ""
        last_line = re.compile(rf"^{indent}{re.escape(delimiter)}$\n?|\Z", re.MULTILINE)
        end = last_line.search(self._text, start)
        assert end
        body, closing = self._text[start : end.start()], end[0]
        if not any(name in self._names for name in sweep_parameters.PLACEHOLDER.findall(body)):
            self._copy(end.end() - start)
            return
        if document.is_quoted:
            # Nothing expands after a quoted delimiter, so the text is escaped and gets an unquoted one.
            body = re.sub(r"[\\$`]", r"\\\g<0>", body)
            delimiter = "PADDLE_CLOUD_END_OF_TEXT"
            self._pieces[document.piece], closing = (
                document.operator + delimiter,
                closing and f"{delimiter}\n",
            )
        body = _Scanner(body, self._names, _Context.HERE_DOCUMENT, self._depth + 1).rewrite()
        self._emit(body + closing, end.end() - start)

    def _parameter_at(self, position: int) -> str:
        match = sweep_parameters.PLACEHOLDER.match(self._text, position)
        return match[1] if match and match[1] in self._names else ""

    def _is_at(self, text: str) -> bool:
        return self._text.startswith(text, self._position)

    def _open(self, context: _Context, length: int) -> None:
        self._contexts.append(context)
        self._copy(length)

    def _copy(self, length: int) -> None:
        self._emit(self._text[self._position : self._position + length], length)

    def _emit(self, piece: str, length: int) -> None:
        """Write `piece` in place of the next `length` characters."""
        self._pieces.append(piece)
        self._position += length
