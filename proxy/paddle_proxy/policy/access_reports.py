"""Who may do something, and who gains or loses what between two policies. This module does no I/O.

Casbin makes every decision. Its enforcer is not thread-safe, so each report builds its own, and may run
beside the event loop.
"""

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from paddle_core.access_descriptions import EVERY_NAMESPACE, OWN_NAMESPACE
from paddle_proxy.base import identities
from paddle_proxy.base.calls import CLUSTER, CLUSTER_RESOURCES, VERBS, Resource, granted_by
from paddle_proxy.base.identities import ExternalUser, Subject
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.enforcer import Decision, Policy
from paddle_proxy.policy.rule_index import RuleIndex
from paddle_proxy.policy.rules import Link, Rule

MAX_CPU_SECONDS = 10.0

Kind = Literal["user", "group", "external", "everyone"]
Entries = Sequence[Rule | Link]
# A resource and a verb.
Action = tuple[str, str]
# The resource, verb and effect of each of some rules.
_Clauses = frozenset[tuple[str, ...]]

_KINDS: tuple[Kind, ...] = ("user", "group", "external", "everyone")
_CLUSTER_RESOURCES = frozenset(map(str, CLUSTER_RESOURCES))
# No policy can mention a name with this character, so it stands for all that a policy does not mention.
_UNNAMED = "~"


@dataclass(frozen=True)
class Principal:
    name: str
    kind: Kind
    # "disabled" marks a user who cannot sign in, and "missing" a name that no account has.
    state: Literal["", "disabled", "missing"] = ""


@dataclass(frozen=True)
class Population:
    """What the proxy knows beside the policy."""

    # Everyone who has an account or a sign-in, and whom the policy is asked about for each.
    people: Mapping[Principal, Subject]
    # The namespaces of users and teams.
    tenants: frozenset[str]
    # The names of all accounts. Those that are not among the people, such as teams, cannot sign in.
    accounts: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Access:
    """Where one line of the policy lets someone do what was asked."""

    name: str
    kind: Kind
    state: str
    namespaces: tuple[str, ...]
    # The exceptions, if `namespaces` is every namespace.
    excluded: tuple[str, ...]
    rule: str
    # The `g` line through which the rule applies, if it takes one.
    grant: str


@dataclass(frozen=True)
class AccessChange:
    """Each subject gains, or loses, each of the verbs on each of the resources in each of the namespaces."""

    # This is "gains", "loses", "is denied" or "is no longer denied". The last two are for a group or an
    # external user, and change only what other groups give them.
    change: str
    subjects: tuple[Principal, ...]
    verbs: tuple[str, ...]
    resources: tuple[str, ...]
    namespaces: tuple[str, ...]
    excluded: tuple[str, ...]


@dataclass(frozen=True)
class CpuBudget:
    """Bounds the work of the thread that creates it."""

    start: float = field(default_factory=time.thread_time)

    def check(self) -> None:
        if time.thread_time() - self.start > MAX_CPU_SECONDS:
            raise Refusal(
                422,
                f"the answer takes more than {MAX_CPU_SECONDS:g} s to work out; ask about a smaller change,"
                " or about one namespace",
                reason="TooComplex",
            )


@dataclass(frozen=True)
class _Candidate:
    principal: Principal
    subject: Subject

    @functools.cached_property
    def names(self) -> list[str]:
        """The names through which the policy can give the subject a right."""
        return identities.granting_names(self.subject)

    @property
    def deny_only(self) -> tuple[str, ...]:
        return () if isinstance(self.subject, str) else self.subject.deny_only

    @property
    def may_have_other_groups(self) -> bool:
        return self.principal.kind in ("group", "external")

    @functools.cached_property
    def all_names(self) -> list[str]:
        return [*self.names, *self.deny_only]


@dataclass(frozen=True)
class _Grant:
    """An AccessChange without its subjects."""

    change: str
    namespaces: tuple[str, ...]
    excluded: tuple[str, ...]
    resources: tuple[str, ...]
    verbs: tuple[str, ...]


def who_can(entries: Entries, population: Population, action: Action, namespace: str = "") -> list[Access]:
    """List those whom the policy allows the action, in one namespace or else in any."""
    budget, patterns = CpuBudget(), _list_patterns(action)
    candidates, stand_ins = _list_candidates(population, entries)
    lines = [*entries, *stand_ins]
    policy = Policy(lines)
    index = RuleIndex(line for line in lines if isinstance(line, Link) or line.fields[2:4] in patterns)
    mentioned = set(filter(identities.is_external, {line.subject for line in entries}))
    decisions: dict[object, Decision] = {}

    def explain(candidate: _Candidate, place: str) -> tuple[str, str] | None:
        """Return the rule and the grant that allow it, or None."""
        budget.check()
        # Which of several allowing rules is named depends on the order of the mentioned names.
        granting = tuple((name in mentioned, index.find_scopes([name], place)) for name in candidate.names)
        key = (granting, index.find_scopes(candidate.deny_only, place))
        if key not in decisions:
            decisions[key] = _decide(policy, candidate.subject, place, action)
        if not ((decision := decisions[key]).allowed and decision.rule):
            return None
        link = index.find_roles(candidate.names, place)[decision.rule.subject]
        if link and not link.line:
            link = index.find_roles([link.role], place)[decision.rule.subject]
        return str(decision.rule), f"line {link.line}: g, {', '.join(link.fields)}" if link else ""

    found = []
    for candidate in candidates:
        elsewhere = None if namespace else explain(candidate, _UNNAMED)
        places = {namespace} if namespace else index.find_special_namespaces(candidate.all_names)
        by_reason: dict[tuple[str, str] | None, list[str]] = defaultdict(list)
        for place in sorted(places if namespace else places & population.tenants):
            by_reason[explain(candidate, place)].append(place)
        denied = tuple(by_reason.pop(None, ()))
        if elsewhere:
            by_reason[elsewhere] = [EVERY_NAMESPACE]
        who = candidate.principal
        found += [
            Access(
                who.name, who.kind, who.state, tuple(where), denied if reason == elsewhere else (), *reason
            )
            for reason, where in by_reason.items()
            if reason
        ]
    return found


def compare(
    before: Entries, after: Entries, population: Population, actions: Collection[Action]
) -> list[AccessChange]:
    """List who gains and who loses which of the actions. Those with the same change share an entry."""
    old, new = ({(line.namespace, line.fields) for line in entries} for entries in (before, after))
    if not (touched := {namespace for namespace, _ in old ^ new}):
        return []
    candidates, stand_ins = _list_candidates(population, [*before, *after])
    comparison = _Comparison([*before, *stand_ins], [*after, *stand_ins], actions)
    places = population.tenants if "*" in touched else population.tenants & touched
    subjects: dict[_Grant, list[Principal]] = defaultdict(list)
    for candidate in candidates:
        for grant in comparison.find_grants(candidate, places):
            subjects[grant].append(candidate.principal)
    changes = [_add_subjects(grant, principals) for grant, principals in subjects.items()]
    return sorted(changes, key=lambda each: ([*map(_order, each.subjects)], each.change, each.namespaces))


class _Version:
    """One of the two policies that are compared."""

    def __init__(self, entries: Entries) -> None:
        self.policy, self.index = Policy(entries), RuleIndex(entries)
        self._clauses = {
            scope: frozenset(rule.fields[2:] for rule in rules) for scope, rules in self.index.rules.items()
        }

    def find_clauses(self, candidate: _Candidate, namespace: str) -> frozenset[_Clauses]:
        """Return all that the candidate's decisions in the namespace depend on."""
        found = [self._clauses[scope] for scope in self.index.find_scopes(candidate.names, namespace)]
        for scope in self.index.find_scopes(candidate.deny_only, namespace) if candidate.deny_only else ():
            found.append(frozenset(clause for clause in self._clauses[scope] if clause[2] == "deny"))
        return frozenset(found)


# Pairs of a change, such as "gains", and an action.
_Difference = frozenset[tuple[str, Action]]


class _Comparison:
    def __init__(self, before: Entries, after: Entries, actions: Collection[Action]) -> None:
        self._budget = CpuBudget()
        self._versions = _Version(before), _Version(after)
        self._patterns = {action: _list_patterns(action) for action in actions}
        self._differences: dict[tuple[object, ...], _Difference] = {}
        self._group = functools.cache(_group_differences)

    def find_grants(self, candidate: _Candidate, tenants: frozenset[str]) -> list[_Grant]:
        old, new = (version.index.find_special_namespaces(candidate.all_names) for version in self._versions)
        elsewhere = self._find_difference(candidate, _UNNAMED)
        special = frozenset(
            (OWN_NAMESPACE if place in candidate.names else place, difference)
            for place in (old | new) & tenants
            if (difference := self._find_difference(candidate, place)) != elsewhere
        )
        return self._group(elsewhere, special, self._find_difference(candidate, CLUSTER))

    def _find_difference(self, candidate: _Candidate, namespace: str) -> _Difference:
        self._budget.check()
        old, new = (version.find_clauses(candidate, namespace) for version in self._versions)
        key = (old, new, namespace == CLUSTER, candidate.may_have_other_groups)
        if key not in self._differences:
            # Only a rule that applies on one side alone can change a decision.
            changed = {clause[:2] for clause in frozenset().union(*old) ^ frozenset().union(*new)}
            self._differences[key] = frozenset(
                (change, action)
                for action, patterns in self._patterns.items()
                if (action[0] in _CLUSTER_RESOURCES) == (namespace == CLUSTER)
                and not changed.isdisjoint(patterns)
                and (change := self._ask(candidate, namespace, action))
            )
        return self._differences[key]

    def _ask(self, candidate: _Candidate, namespace: str, action: Action) -> str:
        self._budget.check()
        old, new = (_decide(side.policy, candidate.subject, namespace, action) for side in self._versions)
        if old.allowed != new.allowed:
            return "gains" if new.allowed else "loses"
        if candidate.may_have_other_groups and bool(old.rule) != bool(new.rule):
            return "is denied" if new.rule else "is no longer denied"
        return ""


def _group_differences(
    elsewhere: _Difference, special: frozenset[tuple[str, _Difference]], in_cluster: _Difference
) -> list[_Grant]:
    """Join the verbs that change in the same namespaces, and then the resources that have the same verbs."""
    named: dict[tuple[str, Action], list[str]] = defaultdict(list, {item: [] for item in elsewhere})
    for namespace, difference in (*special, (CLUSTER, elsewhere | in_cluster)):
        for item in difference ^ elsewhere:
            named[item].append(namespace)
    verbs: dict[tuple[str, tuple[str, ...], tuple[str, ...], str], list[str]] = defaultdict(list)
    for (change, (resource, verb)), places in named.items():
        listed = tuple(sorted(places))
        if (change, (resource, verb)) in elsewhere:
            verbs[change, (EVERY_NAMESPACE,), listed, resource].append(verb)
        else:
            verbs[change, listed, (), resource].append(verb)
    resources: dict[tuple[str, tuple[str, ...], tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for (change, namespaces, excluded, resource), found in sorted(verbs.items()):
        key = (change, namespaces, excluded, tuple(sorted(found, key=VERBS.index)))
        resources.setdefault(key, []).append(resource)
    return [_Grant(*key[:3], tuple(found), key[3]) for key, found in resources.items()]


def _add_subjects(grant: _Grant, subjects: Sequence[Principal]) -> AccessChange:
    """A change of one user names their own namespace, as a change of several cannot."""
    own = {} if subjects[1:] else {OWN_NAMESPACE: subjects[0].name}
    namespaces, excluded = (
        tuple(sorted(own.get(name, name) for name in part)) for part in (grant.namespaces, grant.excluded)
    )
    return AccessChange(grant.change, tuple(subjects), grant.verbs, grant.resources, namespaces, excluded)


def _list_candidates(population: Population, entries: Entries) -> tuple[list[_Candidate], list[Link]]:
    """List the known people, the other subjects that the lines name, and anyone else who signs in.

    Casbin is asked about a group through a stand-in user who is in that group alone. The links that make
    them members are returned too.
    """
    candidates = [_Candidate(principal, subject) for principal, subject in population.people.items()]
    known = population.accounts.union(*(each.all_names for each in candidates))
    stand_ins = []
    for name in {entry.subject for entry in entries} - {"*"}:
        if name.startswith("group:"):
            member = _UNNAMED + name.encode().hex()
            stand_ins.append(Link(0, member, name, "*"))
            candidates.append(_Candidate(Principal(name, "group"), member))
        elif name in known or name.startswith("role:"):
            continue
        elif identities.is_external(name):
            candidates.append(_Candidate(Principal(name, "external"), ExternalUser(name)))
        else:
            candidates.append(_Candidate(Principal(name, "user", "missing"), name))
    candidates.append(_Candidate(Principal("*", "everyone"), f"{_UNNAMED}stranger"))
    return sorted(candidates, key=lambda candidate: _order(candidate.principal)), stand_ins


def _decide(policy: Policy, subject: Subject, namespace: str, action: Action) -> Decision:
    """Ask Casbin. A rule about a subresource that another resource grants can only deny it."""
    resource, verb = action
    decision = policy.decide(subject, namespace, resource, verb)
    if (granting := _granted_by(resource)) == resource or (decision.rule and not decision.allowed):
        return decision
    return policy.decide(subject, namespace, granting, verb)


@functools.lru_cache(256)
def _granted_by(resource: str) -> str:
    return str(granted_by(Resource.read(resource)))


def _list_patterns(action: Action) -> set[tuple[str, str]]:
    """List each resource and verb that a rule about the action can have."""
    resource, verb = action
    return {(name, each) for name in (resource, _granted_by(resource), "*") for each in (verb, "*")}


def _order(principal: Principal) -> tuple[int, str]:
    return _KINDS.index(principal.kind), principal.name
