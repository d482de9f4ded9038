"""Finds the rules that apply to a subject in a namespace, whatever their resource and verb.

It decides nothing. Requests to which the same rules apply get the same answer, so Casbin is asked about only
one of them. The walk follows the matcher in model.conf.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from paddle_proxy.policy.rules import Link, Rule

# The subject and the namespace that some rules share.
Scope = tuple[str, str]


class RuleIndex:
    def __init__(self, entries: Iterable[Rule | Link]) -> None:
        self.rules: dict[Scope, list[Rule]] = defaultdict(list)
        self._links: dict[Scope, list[Link]] = defaultdict(list)
        self._namespaces: dict[str, set[str]] = defaultdict(set)
        for entry in entries:
            self._namespaces[entry.subject].add(entry.namespace)
            if isinstance(entry, Rule):
                self.rules[entry.subject, entry.namespace].append(entry)
            else:
                self._links[entry.subject, entry.namespace].append(entry)

    def find_roles(self, names: Sequence[str], namespace: str) -> dict[str, Link | None]:
        """Map the names, and each role that they have in the namespace, to the first link towards it."""
        found: dict[str, Link | None] = dict.fromkeys(("*", *names))
        if namespace in names:
            found["role:member"] = None
        unvisited = list(found)
        for subject in unvisited:
            for scope in (namespace, "*"):
                for link in self._links.get((subject, scope), ()):
                    if link.role not in found:
                        found[link.role] = found[subject] or link
                        unvisited.append(link.role)
        return found

    def find_scopes(self, names: Sequence[str], namespace: str) -> frozenset[Scope]:
        """Return the keys of `rules` that apply to someone with these names."""
        roles = self.find_roles(names, namespace)
        scopes = ((role, scope) for role in roles for scope in (namespace, "*"))
        return frozenset(scope for scope in scopes if scope in self.rules)

    def find_special_namespaces(self, names: Sequence[str]) -> set[str]:
        """Return the namespaces in which other rules may apply than in one that the policy never names."""
        roles = self.find_roles(names, "*")
        return set(names).union(*(self._namespaces.get(role, ()) for role in roles)) - {"*"}
