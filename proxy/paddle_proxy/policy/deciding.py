"""Asks Casbin, and remembers its answers for as long as one policy is in force."""

import functools
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import casbin

from paddle_proxy.calls import CLUSTER, VERBS
from paddle_proxy.policy import subjects
from paddle_proxy.policy.rules import Link, Rule
from paddle_proxy.policy.subjects import Outsider, Subject

MODEL = resources.files("paddle_policies").joinpath("model.conf").read_text("utf-8")

# Casbin would log its whole model each time that it reads it.
logging.getLogger("casbin").setLevel(logging.ERROR)

# Stand-ins for names that the policy never mentions, which Casbin cannot tell apart anyway. Casbin
# keeps state for each name that it is asked about, so callers' own inventions must not reach it.
_SOMEONE, _SOMEWHERE, _SOMETHING = "~someone", "~somewhere", "~something"
_REMEMBERED = 65_536


@dataclass(frozen=True)
class Decision:
    allowed: bool
    rule: Rule | None


@dataclass(frozen=True)
class Reach:
    """A set of namespaces: `named` alone, or with `everywhere` all but those."""

    everywhere: bool
    named: frozenset[str]

    def __contains__(self, namespace: str) -> bool:
        return self.everywhere != (namespace in self.named)

    def __bool__(self) -> bool:
        return self.everywhere or bool(self.named)

    def covers(self, other: "Reach") -> bool:
        if other.everywhere:
            return self.everywhere and self.named <= other.named
        return all(namespace in self for namespace in other.named)


class Policy:
    def __init__(self, entries: Sequence[Rule | Link]) -> None:
        self.entries = entries
        self._rules = {entry.fields: entry for entry in reversed(entries) if isinstance(entry, Rule)}
        self._names = {name for entry in entries for name in (entry.subject, entry.namespace)}
        self._outside = set(filter(subjects.is_outside, self._names))
        self._resources = {rule.resource for rule in self._rules.values()}
        self._by_subject: dict[str, list[Rule | Link]] = defaultdict(list)
        for entry in entries:
            self._by_subject[entry.subject].append(entry)
        self._places = functools.cache(self._places_of)
        self._ask = functools.lru_cache(_REMEMBERED)(functools.partial(_ask, enforcer(entries), self._rules))

    def decide(self, user: Subject, namespace: str, resource: str, verb: str) -> Decision:
        if isinstance(user, Outsider):
            return self._decide_for_outsider(user, namespace, resource, verb)
        assert ":" not in user, "an outsider's name alone would leave out their groups"
        subject = user if user in self._names else _SOMEONE
        if namespace == user:
            namespace = subject
        elif namespace not in self._names:
            namespace = _SOMEWHERE
        resource = resource if resource in self._resources else _SOMETHING
        return self._ask(subject, namespace, resource, verb if verb in VERBS else _SOMETHING)

    def reach(self, user: Subject, resource: str, verb: str) -> Reach:
        """The namespaces in which `user` may do this."""
        everywhere = self.decide(user, _SOMEWHERE, resource, verb).allowed
        differing = (
            namespace
            for namespace in self._notable(user)
            if self.decide(user, namespace, resource, verb).allowed != everywhere
        )
        return Reach(everywhere, frozenset(differing))

    def links_of(self, subject: str) -> list[Link]:
        return [entry for entry in self._by_subject.get(subject, ()) if isinstance(entry, Link)]

    def links_in(self, namespace: str) -> list[Link]:
        return [entry for entry in self.entries if isinstance(entry, Link) and entry.namespace == namespace]

    def _decide_for_outsider(self, user: Outsider, namespace: str, resource: str, verb: str) -> Decision:
        """As if `g, USER, GROUP, *` stood in the file for each group, without adding a link to Casbin.

        The rules that would match the user are those that match their name or a group. So Casbin is asked
        about each of these, and the answers combine as its own do: a deny wins, and else any allow.
        """
        resource = resource if resource in self._resources else _SOMETHING
        verb = verb if verb in VERBS else _SOMETHING
        found = Decision(False, None)
        for name in self._known(user):
            one = self._ask(
                name, namespace if namespace in self._places(name) else _SOMEWHERE, resource, verb
            )
            if one.rule and not one.allowed:
                return one
            found = found if found.allowed else one
        return found

    def _known(self, user: Outsider) -> list[str]:
        return [name for name in (user.name, *user.groups) if name in self._outside] or [_SOMEONE]

    def _notable(self, user: Subject) -> set[str]:
        """The user's own namespace, and those on any line that could bear on them. All others are alike."""
        if isinstance(user, Outsider):
            return {place for name in self._known(user) for place in self._places(name)} - {CLUSTER}
        return (self._places_of(user) | {user}) - {CLUSTER}

    def _places_of(self, name: str) -> set[str]:
        namespaces = set()
        reached = [name, "*"]
        for subject in reached:
            for entry in self._by_subject.get(subject, ()):
                namespaces.add(entry.namespace)
                if isinstance(entry, Link) and entry.role not in reached:
                    reached.append(entry.role)
        return namespaces - {"*"}


def enforcer(entries: Sequence[Rule | Link]) -> Any:
    model = casbin.Model()
    model.load_model_from_text(MODEL)
    made = casbin.Enforcer(model)
    made.add_named_domain_matching_func("g", lambda asked, written: written in ("*", asked))
    # Names are never patterns. By default each link is compared with every name, in every namespace.
    made.add_named_matching_func("g", None)
    # Set whole: add_policy searches the list for each rule that it adds.
    model["p"]["p"].policy = [list(entry.fields) for entry in entries if isinstance(entry, Rule)]
    model["g"]["g"].policy = [list(entry.fields) for entry in entries if isinstance(entry, Link)]
    made.build_role_links()
    return made


def _ask(made: Any, rules: dict[tuple[str, ...], Rule], *request: str) -> Decision:
    allowed, fields = made.enforce_ex(*request)
    return Decision(allowed, rules.get(tuple(fields)))
