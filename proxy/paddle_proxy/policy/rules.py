"""Parses policy.csv into rules and role links, each with its line number."""

import csv
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from paddle_core import names
from paddle_core.problems import InputError, Problem, quote, suggest
from paddle_proxy.base import identities
from paddle_proxy.base.calls import CLUSTER, OWN_RESOURCES, VERBS

MAX_RULES = 10_000
# Casbin follows at most nine links, and the first may be from a user. It would miss a deny rule beyond that.
MAX_NESTING = 8
_MAX_PROBLEMS = 100
# An edit leaves most lines as they were, so parsed lines up to this length are cached.
_MAX_CACHED_LENGTH = 200

_SUBJECT = re.compile(r"(role|group):[A-Za-z0-9][-A-Za-z0-9_.:@/]{0,199}")
_RESOURCE = re.compile(r"[a-z][a-z0-9]*(\.[a-z0-9][-a-z0-9]*)*(/[a-z]+)?")
USUAL_RESOURCES = (
    names.JOBS, f"{names.JOBS}/status", "pods", "pods/log", "pods/exec", "pods/portforward", "events",
    "resourcequotas", "limitranges", "namespaces", *map(str, OWN_RESOURCES),
)  # fmt: skip
# A rule that names one of these would match nothing, so a deny rule would fail silently.
MISNOMERS = {
    **dict.fromkeys(("tj", "trainingjob", "trainingjobs", "jobs", "job"), names.JOBS),
    "pod": "pods",
    "po": "pods",
    "logs": "pods/log",
    "exec": "pods/exec",
    **dict.fromkeys(("port-forward", "portforward"), "pods/portforward"),
    "ns": "namespaces",
    "quota": "resourcequotas",
}
_FORMS = {"p": "p, SUBJECT, NAMESPACE, RESOURCE, VERB, allow|deny", "g": "g, SUBJECT, ROLE, NAMESPACE"}


@dataclass(frozen=True)
class Rule:
    """A `p` line, which allows or denies a verb on a resource."""

    line: int
    subject: str
    namespace: str
    resource: str
    verb: str
    effect: str

    @property
    def fields(self) -> tuple[str, ...]:
        return self.subject, self.namespace, self.resource, self.verb, self.effect

    def __str__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        return f"line {self.line}: p, {', '.join(self.fields)}"


@dataclass(frozen=True)
class Link:
    """A `g` line, which gives a subject a role in a namespace."""

    line: int
    subject: str
    role: str
    namespace: str

    @property
    def fields(self) -> tuple[str, ...]:
        return self.subject, self.role, self.namespace


def parse(text: str) -> list[Rule | Link]:
    """Parse the file, or raise InputError with every broken line."""
    entries: list[Rule | Link] = []
    problems: list[Problem] = []
    for number, line in enumerate(split_lines(text), 1):
        try:
            fields, faults = (_read_line_cached if len(line) <= _MAX_CACHED_LENGTH else _read_line)(line)
        except csv.Error:
            problems.append(Problem((), "this line cannot be read as comma-separated values", number, 1))
            continue
        if not fields:
            continue
        for index, message in faults:
            problems.append(Problem((), message, number, _column_of(line, index)))
        if not faults:
            entries.append((Rule if fields[0] == "p" else Link)(number, *fields[1:]))
        if len(entries) > MAX_RULES:
            problems.append(Problem((), f"a policy holds at most {MAX_RULES} rules", number, 1))
        if len(entries) > MAX_RULES or len(problems) >= _MAX_PROBLEMS:
            break
    if problems := problems or _check_nesting([entry for entry in entries if isinstance(entry, Link)]):
        raise InputError(*problems)
    return entries


def _read_line(line: str) -> tuple[Sequence[str], Sequence[tuple[int, str]]]:
    fields = _split_fields(line)
    return tuple(fields), tuple(_check_fields(fields)) if fields else ()


_read_line_cached = functools.lru_cache(2 * MAX_RULES)(_read_line)


def _check_nesting(links: list[Link]) -> list[Problem]:
    """Report roles that nest too deeply or form a cycle.

    Each round keeps only the links that follow a link kept in the round before. In a cycle some always
    remain.
    """
    nested = [link for link in links if link.subject.startswith(("role:", "group:"))]
    if len({link.subject for link in nested}) <= MAX_NESTING:
        return []
    for _ in range(MAX_NESTING):
        reached = {link.role for link in nested}
        nested = [link for link in nested if link.subject in reached]
    message = f"roles and groups nest more than {MAX_NESTING} deep here, or go round in a circle"
    return [Problem((), message, link.line, 1) for link in nested[:1]]


def split_lines(text: str) -> list[str]:
    """Split at LF, CRLF or a lone CR. Otherwise the first comment of a CR file would hide every rule."""
    return re.split(r"\r\n?|\n", text)


def lines_naming(text: str, account: str) -> list[int]:
    """Find a removed name's lines. An external user can still sign in, so their denies are left out."""
    found = [entry for entry in parse(text) if account in (entry.subject, entry.namespace)]
    if identities.is_external(account):
        return [entry.line for entry in found if isinstance(entry, Link) or entry.effect == "allow"]
    return [entry.line for entry in found]


def expand_short_name(resource: str) -> str:
    """Spell a resource of a question, such as tj or po/log, as the policy does."""
    plural, slash, subresource = resource.partition("/")
    return MISNOMERS.get(plural, plural) + slash + subresource


def resource_fault(resource: str) -> str | None:
    if resource in USUAL_RESOURCES or resource == "*":
        return None
    whole, slash, subresource = resource.lower().partition("/")
    if whole in MISNOMERS:
        return f'{quote(resource)} is not a resource; did you mean "{MISNOMERS[whole]}{slash}{subresource}"?'
    if not _RESOURCE.fullmatch(resource):
        hint = suggest(resource, USUAL_RESOURCES) or "; write PLURAL.GROUP/SUBRESOURCE, or * alone for all"
        return f"{quote(resource)} is not a resource{hint}"
    return None


def verb_fault(verb: str) -> str | None:
    if verb in VERBS:
        return None
    hint = suggest(verb, VERBS) or f"; the verbs are {', '.join(VERBS)}"
    return f"{quote(verb)} is not a verb{hint}"


def usual_resource_like(resource: str) -> str:
    return suggest(resource, USUAL_RESOURCES)


def _find_separator(line: str) -> str:
    """Return the line's separator.

    Spreadsheets also save with semicolons or tabs. No field can hold either, so this is never a guess.
    """
    content = line.partition("#")[0]
    return next((mark for mark in ",;\t" if mark in content), ",")


def _split_fields(line: str) -> list[str]:
    """Return the line's fields, without its comment or the quotes and empty cells of a spreadsheet."""
    # Files joined with `cat` have a byte order mark in the middle.
    content = line.partition("#")[0].removeprefix("\ufeff").strip().rstrip(";")
    fields = [] if re.fullmatch("sep=,?", content) else _split_cells(content)
    # A spreadsheet that expects semicolons puts a whole line into one cell.
    return _split_cells(fields[0]) if len(fields) == 1 else fields


def _split_cells(content: str) -> list[str]:
    separator = _find_separator(re.sub(r'"[^"]*"', "", content))
    if separator != "\t":
        content = content.replace("\t", " ")
    row = next(csv.reader([content.strip()], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _column_of(line: str, index: int) -> int:
    rest = line.split(_find_separator(line), index)[-1]
    return len(line) - len(rest.lstrip()) + 1


def _check_fields(fields: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the index of each faulty field, and what is wrong with it."""
    kind = fields[0]
    if kind not in _FORMS:
        yield 0, f"a line is `{_FORMS['p']}` or `{_FORMS['g']}`, with commas, and not {quote(kind)}"
        return
    if len(fields) != (wanted := _FORMS[kind].count(",") + 1):
        yield 0, f"this line has {len(fields)} fields, and needs {wanted}: {_FORMS[kind]}"
        return
    subject = fields[1]
    if identities.is_external(subject):
        if fault := identities.external_name_fault(subject):
            yield 1, f"{quote(subject)} {fault}"
    elif not (names.is_dns_label(subject) or _SUBJECT.fullmatch(subject) or (kind, subject) == ("p", "*")):
        forms = "a user's name, group:NAME or role:NAME, or oidc:NAME or cert:NAME"
        yield 1, f"{quote(subject)} is not a subject; use {forms}"
    index = 2 if kind == "p" else 3
    if not (names.is_dns_label(fields[index]) or fields[index] in ("*", CLUSTER)):
        yield (
            index,
            f"{quote(fields[index])} is not a namespace; use its name, {CLUSTER}, or * alone for all",
        )
    if kind == "g":
        if not _SUBJECT.fullmatch(fields[2]):
            yield 2, f"{quote(fields[2])} is not a role; write it as role:NAME or group:NAME"
        return
    if fault := resource_fault(fields[3]):
        yield 3, fault
    if fields[4] != "*" and (fault := verb_fault(fields[4])):
        yield 4, fault
    if fields[5] not in ("allow", "deny"):
        yield 5, f'the effect must be "allow" or "deny", not {quote(fields[5])}'
