"""Asks Casbin, and remembers its answers for as long as one policy is in force."""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import casbin

from paddle_proxy.base import subjects
from paddle_proxy.base.calls import CLUSTER, VERBS
from paddle_proxy.base.subjects import ExternalUser, Subject
from paddle_proxy.policy.rules import Link, Rule

MODEL = resources.files("paddle_policies").joinpath("model.conf").read_text("utf-8")

# Casbin would log its whole model each time that it reads it.
logging.getLogger("casbin").setLevel(logging.ERROR)

# Stand-ins for names that the policy never mentions, which Casbin cannot tell apart anyway. So all
# who go unmentioned share their answers, and callers' own inventions crowd out no remembered one.
_SOMEONE, _SOMEWHERE, _SOMETHING = "~someone", "~somewhere", "~something"
_REMEMBERED = 65_536


@dataclass(frozen=True)
class Decision:
    allowed: bool
    rule: Rule | None


@dataclass(frozen=True)
class NamespaceSet:
    """A set of namespaces: `named` alone, or with `everywhere` all but those."""

    everywhere: bool
    named: frozenset[str]

    def __contains__(self, namespace: str) -> bool:
        return self.everywhere != (namespace in self.named)

    def __bool__(self) -> bool:
        return self.everywhere or bool(self.named)

    def covers(self, other: "NamespaceSet") -> bool:
        if other.everywhere:
            return self.everywhere and self.named <= other.named
        return all(namespace in self for namespace in other.named)


class Policy:
    def __init__(self, entries: Sequence[Rule | Link]) -> None:
        self.entries = entries
        self._names = {name for entry in entries for name in (entry.subject, entry.namespace)}
        self._outside = set(filter(subjects.is_outside, self._names))
        self._resources = {entry.resource for entry in entries if isinstance(entry, Rule)}
        self._by_subject: dict[str, list[Rule | Link]] = defaultdict(list)
        for entry in entries:
            self._by_subject[entry.subject].append(entry)
        self._places = functools.cache(self._places_of)
        self._ask = functools.lru_cache(_REMEMBERED)(_Judge(entries).ask)

    def decide(self, user: Subject, namespace: str, resource: str, verb: str) -> Decision:
        if isinstance(user, ExternalUser):
            return self._decide_for_outsider(user, namespace, resource, verb)
        assert ":" not in user, "an outsider's name alone would leave out their groups"
        subject = user if user in self._names else _SOMEONE
        if namespace == user:
            namespace = subject
        elif namespace not in self._names:
            namespace = _SOMEWHERE
        resource = resource if resource in self._resources else _SOMETHING
        return self._ask(subject, namespace, resource, verb if verb in VERBS else _SOMETHING)

    def allowed_namespaces(self, user: Subject, resource: str, verb: str) -> NamespaceSet:
        """The namespaces in which `user` may do this."""
        everywhere = self.decide(user, _SOMEWHERE, resource, verb).allowed
        differing = (
            namespace
            for namespace in self._notable(user)
            if self.decide(user, namespace, resource, verb).allowed != everywhere
        )
        return NamespaceSet(everywhere, frozenset(differing))

    def links_of(self, subject: str) -> list[Link]:
        return [entry for entry in self._by_subject.get(subject, ()) if isinstance(entry, Link)]

    def links_in(self, namespace: str) -> list[Link]:
        return [entry for entry in self.entries if isinstance(entry, Link) and entry.namespace == namespace]

    def _decide_for_outsider(self, user: ExternalUser, namespace: str, resource: str, verb: str) -> Decision:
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

    def _known(self, user: ExternalUser) -> list[str]:
        return [name for name in (user.name, *user.groups) if name in self._outside] or [_SOMEONE]

    def _notable(self, user: Subject) -> set[str]:
        """The user's own namespace, and those on any line that could bear on them. All others are alike."""
        if isinstance(user, ExternalUser):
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


class _Judge:
    """Casbin reads every line for each question. So it is shown only the lines that could match.

    Leaving out a line that cannot match changes no answer. Which those are follows from the model's matcher.
    """

    def __init__(self, entries: Sequence[Rule | Link]) -> None:
        self._lines: dict[tuple[str, str], list[Rule | Link]] = defaultdict(list)
        for entry in entries:
            self._lines[entry.subject, entry.namespace].append(entry)
        self._model = casbin.Model()
        self._model.load_model_from_text(MODEL)
        self._enforcer = casbin.Enforcer(self._model)
        self._enforcer.add_named_domain_matching_func("g", lambda asked, written: written in ("*", asked))
        # Names are never patterns. By default each link is compared with every name, in every namespace.
        self._enforcer.add_named_matching_func("g", None)

    def ask(self, subject: str, namespace: str, resource: str, verb: str) -> Decision:
        near = sorted(self._near(subject, namespace), key=lambda entry: entry.line)
        rules = [
            entry
            for entry in near
            if isinstance(entry, Rule) and entry.resource in ("*", resource) and entry.verb in ("*", verb)
        ]
        self._model["p"]["p"].policy = [list(rule.fields) for rule in rules]
        self._model["g"]["g"].policy = [list(entry.fields) for entry in near if isinstance(entry, Link)]
        self._enforcer.build_role_links()
        allowed, fields = self._enforcer.enforce_ex(subject, namespace, resource, verb)
        return Decision(allowed, next((rule for rule in rules if list(rule.fields) == fields), None))

    def _near(self, subject: str, namespace: str) -> Iterator[Rule | Link]:
        """The lines that hold in the namespace, about anyone whom the subject might count as."""
        waiting = {subject, "*", "role:member"}
        seen = set(waiting)
        while waiting:
            name = waiting.pop()
            for place in {namespace, "*"}:
                for entry in self._lines.get((name, place), ()):
                    yield entry
                    if isinstance(entry, Link) and entry.role not in seen:
                        seen.add(entry.role)
                        waiting.add(entry.role)
