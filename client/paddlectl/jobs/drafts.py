"""Jobs that are not yet sent, each able to show a fault where the user made it: in a file or in a flag."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from paddle_core import manifests
from paddle_core.documents import Document
from paddle_core.manifests import Item
from paddle_core.problems import FieldPath, InputError, Problem, quote
from paddlectl import local_files
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object, path
from paddlectl.local_files import Source

NOTHING = "nothing was submitted"
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Draft:
    item: Item
    source: Source
    # The flag that set each field.
    flags: Mapping[FieldPath, str] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Object) -> "Draft":
        return cls(Item(job, Document(job)), Source("flags", ""))

    @property
    def value(self) -> Any:
        return self.item.value

    def at(self, *steps: str) -> Any:
        value = self.value
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return value

    def set(self, steps: tuple[str, ...], value: Any, flag: str = "") -> "Draft":
        """None removes the field. A part of the wrong type is left alone, for the checks to name."""
        flags = {**self.flags, steps: flag} if flag else self.flags
        return replace(self, item=replace(self.item, value=_with(self.value, steps, value)), flags=flags)

    def namespace(self, default: str) -> str:
        return str(self.at("metadata", "namespace") or default)

    def show(self, name: str, message: str, *, warning: bool = False) -> None:
        """`name` is a field as Kubernetes spells it."""
        if (steps := _nearest(name, self.flags)) is not None:
            local_files.show([{"file": self.flags[steps], "message": message}], {}, warning=warning)
            return
        prefix, positions = self.item.prefix, self.item.document.positions
        own = (one[len(prefix) :] for one in positions if one[: len(prefix)] == prefix)
        place = self.item.locate(Problem(_nearest(name, own) or (), message))
        cause = {"field": name, "message": message, "line": place.line, "column": place.column}
        local_files.show([cause], {"": self.source}, warning=warning)


def _with(value: Any, steps: tuple[str, ...], leaf: Any) -> Any:
    if not steps:
        return leaf
    if not isinstance(value, dict) and (value is not None or leaf is None):
        return value
    changed = {**(value or {}), steps[0]: _with((value or {}).get(steps[0]), steps[1:], leaf)}
    return {key: one for key, one in changed.items() if key != steps[0] or one is not None}


def _nearest(name: str, paths: Iterable[FieldPath]) -> FieldPath | None:
    def leads_there(steps: FieldPath) -> bool:
        spelt = Problem(steps, "").field
        return name == spelt or name.startswith((f"{spelt}.", f"{spelt}["))

    return max(filter(leads_there, paths), key=len, default=None)


def _expand(given: Path) -> list[Path]:
    if str(given) == "-" or not given.is_dir():
        return [given]
    try:
        inside = sorted(given.iterdir())
    except OSError as error:
        raise Failure(f"cannot read {given}: {error.strerror}") from None
    found = [
        one for one in inside if one.suffix.lower() in _SUFFIXES and one.name[0] != "." and one.is_file()
    ]
    if not found:
        raise Failure(f"{given} holds no .yaml, .yml or .json file")
    return found


def read(paths: Sequence[Path], headline: str = NOTHING, namespace: str | None = None) -> list[Draft]:
    """Of files, the files directly in folders, and `-`. `namespace` is one that the user asked for."""
    drafts, sound = [], True
    for source in map(local_files.read, dict.fromkeys(one for given in paths for one in _expand(given))):
        try:
            drafts += [Draft(item, source) for item in manifests.read(source.text.encode())]
        except InputError as error:
            sound = False
            local_files.show(({**vars(one), "field": one.field} for one in error.problems), {"": source})
    for draft in drafts:
        if namespace and (own := draft.namespace(namespace)) != namespace:
            sound = False
            draft.show("metadata.namespace", f'is {quote(own)}, but the command line says "{namespace}"')
    if not sound:
        raise Failure(headline)
    if len(drafts) > manifests.MAX_ITEMS:
        raise Failure(f"one command takes at most {manifests.MAX_ITEMS} jobs, and these are {len(drafts)}")
    return drafts


def check(drafts: Sequence[Draft], headline: str, *, warn: bool = True) -> None:
    """All that can be known with no server, which leaves out the admin's limits."""
    from paddle_core import validation

    sound, seen = True, set()
    for draft in drafts:
        item = draft.item
        problems = validation.check(item.value) if item.is_job else [item.wrong_kind()]
        if isinstance(name := draft.at("metadata", "name"), str):
            if (draft.namespace(""), name) in seen:
                problems.append(Problem(("metadata", "name"), f"{quote(name)} is used twice"))
            seen.add((draft.namespace(""), name))
        for problem in sorted(map(item.locate, problems), key=lambda one: (one.line, one.column)):
            sound = False
            draft.show(problem.field, problem.message)
        for problem in validation.warnings(item.value) if warn else ():
            draft.show(problem.field, problem.message, warning=True)
    if not sound:
        raise Failure(headline)


def send(
    connection: Connection,
    drafts: Sequence[Draft],
    namespace: str,
    *,
    dry_run: bool,
    warn: bool = True,
    workspaces: str = "",
) -> list[Object]:
    """One request, so that the proxy checks all before it creates any.

    `workspaces` is "warn" or "require", to have the proxy look for each job's working folder.
    """
    # A line for each job, so that the line of a fault says whose it is.
    rows = ",\n".join(json.dumps(draft.value, separators=(",", ":")) for draft in drafts)
    body = f'{{"kind":"List","items":[\n{rows}\n]}}'.encode()
    query = {"namespace": namespace} | ({"dryRun": "All"} if dry_run else {})
    query |= {"workspaces": workspaces} if workspaces else {}

    def show(causes: list[Object], *, warning: bool) -> None:
        for cause in causes:
            draft = drafts[min(max(cause.get("line", 0) - 2, 0), len(drafts) - 1)]
            draft.show(cause.get("field", ""), cause.get("message", ""), warning=warning)

    try:
        answer = connection.call("POST", path("jobs"), body, query=query)
    except Refused as refusal:
        if not refusal.causes:
            raise
        show(refusal.causes, warning=False)
        raise Failure(refusal.message.partition(": ")[0]) from None
    show(answer["warnings"] if warn else [], warning=True)
    created: list[Object] = answer["items"]
    return created
