"""Builds plain values from YAML's events, expanding anchors, aliases and merges within the limits.

A document is first held as it is written, with aliases sharing nodes, and is then copied out path by path. So
the limits and the rules for keys apply wherever a value lands, and no two fields share a mutable value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import yaml

from paddle_core import document_rules as rules
from paddle_core import yaml_parser, yaml_scalars
from paddle_core.problems import FieldPath, InputError, Problem, quote

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class _Node:
    """A scalar, or a collection with its children. A mapping's keys and values alternate."""

    event: Any
    position: tuple[int, int]
    children: list["_Node"] = field(default_factory=list)
    is_alias: bool = False

    @property
    def is_merge_key(self) -> bool:
        return (
            isinstance(self.event, yaml.ScalarEvent)
            and not self.is_alias
            and self.event.value == "<<"
            and (self.event.implicit[0] or self.event.tag == yaml_scalars.TAG_PREFIX + "merge")
        )

    def refusal(self, message: str, path: FieldPath = ()) -> InputError:
        return InputError(Problem(path, message, *self.position))


@dataclass(frozen=True, slots=True)
class _Entry:
    """One key of a mapping, and the depth that its value is read at."""

    key: _Node
    value: _Node
    depth: int


def read_all(text: str, *, as_typed: bool = False) -> list[tuple[Any, rules.Positions]]:
    """Return the value and the positions of every document that is not empty.

    With `as_typed`, every key and scalar stays the text that was written, and only a missing value is None.
    """
    documents: list[tuple[Any, rules.Positions]] = []
    expander = _Expander(text_allowed=max(rules.MAX_TEXT, len(text.encode())), as_typed=as_typed)
    for root in _build_trees(text):
        value, positions = expander.expand(root)
        if value is None:
            continue
        if len(documents) == rules.MAX_DOCUMENTS:
            raise root.refusal(rules.TOO_MANY_DOCUMENTS)
        documents.append((value, positions))
    if expander.problems:
        raise InputError(*sorted(expander.problems, key=lambda problem: (problem.line, problem.column)))
    return documents


def _build_trees(text: str) -> Iterator[_Node]:
    """Yield the root of each document as it is written. This uses no recursion."""
    anchors: dict[str, _Node] = {}
    unclosed: list[_Node] = []
    top: list[_Node] = []
    count = 0
    for event in yaml_parser.events(text):
        if isinstance(event, yaml.CollectionEndEvent):
            unclosed.pop()
        elif isinstance(event, yaml.DocumentEndEvent):
            anchors.clear()
            yield top.pop()
        elif isinstance(event, yaml.NodeEvent):
            mark: Any = event.start_mark
            node = _Node(event, (mark.line + 1, mark.column + 1))
            if isinstance(event, yaml.AliasEvent):
                node = _resolve_alias(node, anchors, unclosed)
            elif event.anchor:
                anchors[event.anchor] = node
            (unclosed[-1].children if unclosed else top).append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed.append(node)
            if len(unclosed) > rules.MAX_DEPTH:
                raise node.refusal(rules.TOO_DEEP)
            # Keys are nodes here too, and a value has at most one.
            if (count := count + 1) > 2 * rules.MAX_NODES:
                raise node.refusal(rules.TOO_MANY_NODES)


def _resolve_alias(alias: _Node, anchors: dict[str, _Node], unclosed: list[_Node]) -> _Node:
    name = alias.event.anchor
    if name not in anchors:
        raise alias.refusal(
            f"the alias {quote(name)} has no anchor above it in this document; add one, or put text in quotes"
        )
    if any(node is anchors[name] for node in unclosed):
        raise alias.refusal(f"the alias {quote(name)} is inside its own anchor, so it never ends; remove it")
    return replace(anchors[name], position=alias.position, is_alias=True)


def _as_typed_key(text: str, _tag: str | None, _is_plain: bool) -> str:
    return text


def _as_typed_value(text: str, _tag: str | None, is_plain: bool) -> str | None:
    return text if text or not is_plain else None


class _Expander:
    """Copies out the documents of one input, which share one allowance of nodes and of text."""

    def __init__(self, text_allowed: int, as_typed: bool) -> None:
        self._read_key = _as_typed_key if as_typed else yaml_scalars.as_key
        self._read_value = _as_typed_value if as_typed else yaml_scalars.as_value
        self.problems: list[Problem] = []
        self._nodes_left = rules.MAX_NODES
        self._text_left = text_allowed
        self._positions: rules.Positions = {}

    def expand(self, root: _Node) -> tuple[Any, rules.Positions]:
        self._positions = {(): root.position}
        self._count_nodes(1, root, ())
        return self._expand_node(root, (), 0), self._positions

    def _expand_node(self, node: _Node, path: FieldPath, depth: int) -> Any:
        if isinstance(node.event, yaml.ScalarEvent):
            return self._read_scalar(self._read_value, node, path)
        if isinstance(node.event, yaml.SequenceStartEvent):
            self._enter_collection(node, len(node.children), path, depth)
            self._positions.update({(*path, i): item.position for i, item in enumerate(node.children)})
            return [self._expand_node(item, (*path, i), depth + 1) for i, item in enumerate(node.children)]
        entries = self._merge_entries(node, path, depth)
        self._check_keys([(key, entry.key) for key, entry in entries.items()], path)
        self._positions.update({(*path, key): entry.key.position for key, entry in entries.items()})
        return {
            key: self._expand_node(entry.value, (*path, key), entry.depth) for key, entry in entries.items()
        }

    def _merge_entries(self, node: _Node, path: FieldPath, depth: int) -> dict[str, _Entry]:
        """Return a mapping's entries with its merges applied.

        go-yaml v2 goes from top to bottom, so `<<` overrides the keys above it, whatever the YAML
        specification says. A merge counts as a level of nesting, which bounds a chain of merges.
        """
        self._enter_collection(node, len(node.children) // 2, path, depth)
        entries: dict[str, _Entry] = {}
        written: list[tuple[str, _Node]] = []
        for key, value in zip(node.children[::2], node.children[1::2], strict=True):
            if key.is_merge_key:
                is_list = isinstance(value.event, yaml.SequenceStartEvent) and not value.is_alias
                sources = value.children if is_list else [value]
                self._count_nodes(len(sources), key, path)
                for source in reversed(sources):
                    if not isinstance(source.event, yaml.MappingStartEvent):
                        raise source.refusal('"<<" merges only mappings; write *a or [*a, *b]', path)
                    entries.update(self._merge_entries(source, path, depth + 1))
            elif isinstance(key.event, yaml.ScalarEvent):
                name = self._read_scalar(self._read_key, key, path)
                written.append((name, key))
                entries[name] = _Entry(key, value, depth + 1)
            else:
                raise key.refusal("a key cannot be a list or a mapping; fill in or quote any {{ }}", path)
        self._check_keys(written, path)
        return entries

    def _read_scalar(self, read: Callable[[str, str | None, bool], _T], node: _Node, path: FieldPath) -> _T:
        event = node.event
        if rules.has_surrogate(event.value):
            raise node.refusal(rules.LONE_SURROGATE, path)
        self._text_left -= len(event.value.encode())
        if self._text_left < 0:
            raise node.refusal(f"aliases expand to more than {rules.MAX_TEXT:,} bytes; use fewer", path)
        try:
            return read(event.value, event.tag, not event.style)
        except ValueError as error:
            raise node.refusal(str(error), path) from None

    def _check_keys(self, keys: list[tuple[str, _Node]], path: FieldPath) -> None:
        for index, clash in rules.key_clashes(path, (name for name, _ in keys)):
            if len(self.problems) == rules.MAX_PROBLEMS:
                return
            problem = Problem(clash.path, clash.message, *keys[index][1].position)
            if problem not in self.problems:
                self.problems.append(problem)

    def _enter_collection(self, node: _Node, size: int, path: FieldPath, depth: int) -> None:
        if depth >= rules.MAX_DEPTH:
            raise node.refusal(rules.TOO_DEEP, path)
        self._count_nodes(size, node, path)

    def _count_nodes(self, nodes: int, node: _Node, path: FieldPath) -> None:
        self._nodes_left -= nodes
        if self._nodes_left < 0:
            raise node.refusal(f"with aliases expanded, {rules.TOO_MANY_NODES}", path)
