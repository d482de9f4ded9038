"""Access decisions. Casbin makes each one, and it is cached for as long as the policy is in force."""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import casbin
from casbin import persist

from paddle_proxy.base import identities
from paddle_proxy.base.calls import CLUSTER, VERBS
from paddle_proxy.base.identities import ExternalUser, Subject
from paddle_proxy.policy.rules import Link, Rule

MODEL = resources.files("paddle_policies").joinpath("model.conf").read_text("utf-8")

# Casbin would log its whole model each time that it reads it.
logging.getLogger("casbin").setLevel(logging.ERROR)

# These replace names that the policy never mentions, which Casbin cannot tell apart anyway. All such names
# then share their cached decisions, so a caller cannot fill the cache by inventing names.
_SOMEONE, _SOMEWHERE, _SOMETHING = "~someone", "~somewhere", "~something"
_CACHED_DECISIONS = 65_536


@dataclass(frozen=True)
class Decision:
    allowed: bool
    # The line that decided, or None if no rule matched.
    rule: Rule | None


@dataclass(frozen=True)
class NamespaceSet:
    """The namespaces in `named` or, if `everywhere` is set, all namespaces except those."""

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
        self._external_names = set(filter(identities.is_external, self._names))
        self._resources = {entry.resource for entry in entries if isinstance(entry, Rule)}
        self._by_subject: dict[str, list[Rule | Link]] = defaultdict(list)
        for entry in entries:
            self._by_subject[entry.subject].append(entry)
        self._cached_namespaces_of = functools.cache(self._namespaces_of)
        self._enforce = functools.lru_cache(_CACHED_DECISIONS)(_FilteredEnforcer(entries).enforce)

    def decide(self, user: Subject, namespace: str, resource: str, verb: str) -> Decision:
        if isinstance(user, ExternalUser):
            return self._decide_for_external_user(user, namespace, resource, verb)
        assert ":" not in user, "an external user's name alone would leave out their groups"
        subject = user if user in self._names else _SOMEONE
        if namespace == user:
            namespace = subject
        elif namespace not in self._names:
            namespace = _SOMEWHERE
        resource = resource if resource in self._resources else _SOMETHING
        return self._enforce(subject, namespace, resource, verb if verb in VERBS else _SOMETHING)

    def allowed_namespaces(self, user: Subject, resource: str, verb: str) -> NamespaceSet:
        """Return the namespaces in which `user` may use `verb` on `resource`."""
        everywhere = self.decide(user, _SOMEWHERE, resource, verb).allowed
        differing = (
            namespace
            for namespace in self._relevant_namespaces(user)
            if self.decide(user, namespace, resource, verb).allowed != everywhere
        )
        return NamespaceSet(everywhere, frozenset(differing))

    @functools.cached_property
    def denies_an_oidc_group(self) -> bool:
        """Whether a deny rule names an OIDC group, or a role or group that one of those has."""
        reached = [name for name in self._external_names if name.startswith("group:oidc:")]
        seen = set(reached)
        for subject in reached:
            for entry in self._by_subject.get(subject, ()):
                if isinstance(entry, Rule):
                    if entry.effect == "deny":
                        return True
                elif entry.role not in seen:
                    seen.add(entry.role)
                    reached.append(entry.role)
        return False

    def links_of(self, subject: str) -> list[Link]:
        return [entry for entry in self._by_subject.get(subject, ()) if isinstance(entry, Link)]

    def links_in(self, namespace: str) -> list[Link]:
        return [entry for entry in self.entries if isinstance(entry, Link) and entry.namespace == namespace]

    def _decide_for_external_user(
        self, user: ExternalUser, namespace: str, resource: str, verb: str
    ) -> Decision:
        """Decide as if the file held `g, USER, GROUP, *` for each group, without adding those links.

        The rules that would match the user are those that match their name or a group. So Casbin is asked
        about each of these, and the answers combine as its own do: a deny wins, and otherwise any allow.
        Their account, if they have one, is one more such name.
        """
        combined = (
            self.decide(user.account, namespace, resource, verb) if user.account else Decision(False, None)
        )
        if combined.rule and not combined.allowed:
            return combined
        resource = resource if resource in self._resources else _SOMETHING
        verb = verb if verb in VERBS else _SOMETHING
        for name in self._mentioned_names(user):
            decision = self._enforce(
                name,
                namespace if namespace in self._cached_namespaces_of(name) else _SOMEWHERE,
                resource,
                verb,
            )
            if decision.rule and not decision.allowed:
                return decision
            if not (combined.allowed or name in user.deny_only):
                combined = decision
        return combined

    def _mentioned_names(self, user: ExternalUser) -> list[str]:
        """Return the user's names that the policy knows. Rules for * need one name that can grant."""
        known = [name for name in (user.name, *user.groups, *user.deny_only) if name in self._external_names]
        return known if any(name not in user.deny_only for name in known) else [*known, _SOMEONE]

    def _relevant_namespaces(self, user: Subject) -> set[str]:
        """Return the user's own namespace, and those on lines that could apply to the user.

        The decisions for all other namespaces are the same.
        """
        if isinstance(user, ExternalUser):
            scopes = {
                scope for name in self._mentioned_names(user) for scope in self._cached_namespaces_of(name)
            }
            return (scopes | self._relevant_namespaces(user.account) if user.account else scopes) - {CLUSTER}
        return (self._namespaces_of(user) | {user}) - {CLUSTER}

    def _namespaces_of(self, name: str) -> set[str]:
        namespaces = set()
        reached = [name, "*"]
        for subject in reached:
            for entry in self._by_subject.get(subject, ()):
                namespaces.add(entry.namespace)
                if isinstance(entry, Link) and entry.role not in reached:
                    reached.append(entry.role)
        return namespaces - {"*"}


class _LineAdapter(persist.Adapter):  # type: ignore[misc]
    """A Casbin adapter whose filter is the lines to load."""

    def is_filtered(self) -> bool:
        return True

    def load_filtered_policy(self, model: casbin.Model, filter: Sequence[Rule | Link]) -> None:
        # The parser has refused any field with a comma or a bracket, so Casbin splits these as we did.
        for entry in filter:
            persist.load_policy_line(
                ",".join(("p" if isinstance(entry, Rule) else "g", *entry.fields)), model
            )


class _FilteredEnforcer:
    """Loads into Casbin only the lines that could match a request, since Casbin reads every loaded line.

    Leaving out a line that cannot match changes no answer. The filter follows the matcher in model.conf.
    """

    def __init__(self, entries: Sequence[Rule | Link]) -> None:
        self._lines: dict[tuple[str, str], list[Rule | Link]] = defaultdict(list)
        for entry in entries:
            self._lines[entry.subject, entry.namespace].append(entry)
        self._enforcer = casbin.Enforcer(casbin.Enforcer.new_model(text=MODEL), _LineAdapter())
        self._enforcer.add_named_domain_matching_func("g", lambda asked, written: written in ("*", asked))
        # Names are never patterns. Casbin's default function would compare each link with every name.
        self._enforcer.add_named_matching_func("g", None)

    def enforce(self, subject: str, namespace: str, resource: str, verb: str) -> Decision:
        lines = sorted(self._relevant_lines(subject, namespace), key=lambda entry: entry.line)
        rules = [
            entry
            for entry in lines
            if isinstance(entry, Rule) and entry.resource in ("*", resource) and entry.verb in ("*", verb)
        ]
        links = [entry for entry in lines if isinstance(entry, Link)]
        self._enforcer.load_filtered_policy([*rules, *links])
        allowed, fields = self._enforcer.enforce_ex(subject, namespace, resource, verb)
        return Decision(allowed, next((rule for rule in rules if list(rule.fields) == fields), None))

    def _relevant_lines(self, subject: str, namespace: str) -> Iterator[Rule | Link]:
        """Yield the lines that apply in the namespace to the subject, or to any role that it may have."""
        unvisited = {subject, "*", "role:member"}
        seen = set(unvisited)
        while unvisited:
            name = unvisited.pop()
            for scope in {namespace, "*"}:
                for entry in self._lines.get((name, scope), ()):
                    yield entry
                    if isinstance(entry, Link) and entry.role not in seen:
                        seen.add(entry.role)
                        unvisited.add(entry.role)
