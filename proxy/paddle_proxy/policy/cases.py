"""Parses tests.yaml into cases, each with its line number. Nothing here does I/O."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from paddle_core import documents, manifests, names, policy_tests, schemas
from paddle_core.manifests import Item
from paddle_core.problems import InputError, Problem, quote, suggest
from paddle_proxy.base import identities
from paddle_proxy.base.calls import CLUSTER, CLUSTER_RESOURCES, Resource
from paddle_proxy.policy import rules

# Every change runs all cases, and checking a job takes far longer than deciding a request.
MAX_JOB_CHECKS = 200

_EXAMPLE = "- {user: carol, verb: create, resource: tj, namespace: team-vision, expect: allow}"
_PASSES = ("allow", "allowed", "accept", "accepted")
_FAILS = ("deny", "denied", "refuse", "refused")


@dataclass(frozen=True)
class Case:
    """A request, or with `job` a submission. Cases that ask and expect the same are equal."""

    line: int = field(compare=False)
    name: str = field(compare=False)
    # Only a case about a job may name no user.
    user: str
    # These are spelled as in the policy.
    groups: tuple[str, ...]
    verb: str
    resource: str
    namespace: str
    expects_allow: bool
    job: str = ""
    message: str = ""
    job_text: str = field(default="", repr=False)
    items: tuple[Item, ...] = field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        """Say what the case expects, as a sentence."""
        groups = f" (with {', '.join(self.groups)})" if self.groups else ""
        place = f" in {self.namespace}" if self.namespace not in ("", CLUSTER) else ""
        if self.job:
            sender = f" from {self.user}{groups}" if self.user else ""
            verdict = "accepted" if self.expects_allow else "refused"
            message = f" with {quote(self.message)}" if self.message else ""
            text = f"{self.job}{sender} is {verdict}{place}{message}"
        else:
            may = "may" if self.expects_allow else "may not"
            text = f"{self.user}{groups} {may} {self.verb} {self.resource}{place}"
        return f"{self.name}: {text}" if self.name else text

    def namespace_of(self, item: Item) -> str:
        """Return where a job is submitted. With no namespace at all, the default limits apply."""
        own = "" if ":" in self.user else self.user
        return self.namespace or str(item.metadata.get("namespace") or own)

    def mentions(self, account: str) -> bool:
        return account in (self.user, self.namespace, *map(self.namespace_of, self.items))


# Most changes leave the tests as they are.
@functools.lru_cache(maxsize=2)
def parse(text: str) -> tuple[Case, ...]:
    """Parse the stored text, or raise InputError with every fault. An empty text has no cases."""
    cases_text, job_texts = policy_tests.split(text)
    parsed = documents.read_yaml(cases_text.encode())
    if len(parsed) > 1:
        raise InputError(parsed[1].locate(Problem((), "must hold one list of cases; remove the ---")))
    document = parsed[0] if parsed else documents.Document([])
    if not isinstance(entries := schemas.without_nulls(document.value), list):
        raise InputError(document.locate(Problem((), f"must be a list of cases, such as `{_EXAMPLE}`")))
    problems = schemas.check("policy-tests", entries)
    # A list that is too long is not read any further.
    if all(problem.path for problem in problems):
        faulty = {problem.path[0] for problem in problems}
        for index, entry in enumerate(entries):
            if index not in faulty and len(problems) < schemas.MAX_PROBLEMS:
                problems += (Problem((index, key), fault) for key, fault in _check_case(entry, job_texts))
    problems = [_without_index(document.locate(problem)) for problem in problems]
    named = {
        policy_tests.normalize_path(entry["job"]) for entry in entries if not problems and "job" in entry
    }
    items: dict[str, tuple[Item, ...]] = {}
    for path, job_text in job_texts.items():
        header_line = text.count("\n", 0, policy_tests.find_section(text, path)) + 1
        try:
            items[path] = tuple(manifests.read(job_text.encode()))
        except InputError as error:
            problems += (
                Problem((), problem.describe(path), header_line + problem.line, problem.column)
                for problem in error.problems
            )
        if not problems and path not in named:
            problems.append(Problem((), f"no case names {quote(path)}; remove its section", header_line, 1))
    if problems:
        raise InputError(*sorted(problems, key=lambda each: (each.line, each.column))[: schemas.MAX_PROBLEMS])
    cases = tuple(
        _read_case(entry, document.locate(Problem((index,), "")).line, job_texts, items)
        for index, entry in enumerate(entries)
    )
    if problems := list(_check_submissions(cases)):
        raise InputError(*problems[: schemas.MAX_PROBLEMS])
    return cases


def _without_index(problem: Problem) -> Problem:
    """The line says which case it is, and a person does not count cases from 0."""
    return Problem(problem.path[1:], problem.message, problem.line, problem.column)


def _check_case(entry: dict[str, Any], job_texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each faulty key of a case that fits the schema, and what is wrong with it."""
    if (expected := entry["expect"]).lower() not in (*_PASSES, *_FAILS):
        words = ("accepted", "refused") if "job" in entry else ("allow", "deny")
        yield (
            "expect",
            f'must be "{words[0]}" or "{words[1]}", not {quote(expected)}{suggest(expected, words)}',
        )
    for key in ("name", "message"):
        if not entry.get(key, "").isprintable():
            yield key, "must be one line of text"
    if (namespace := entry.get("namespace", CLUSTER)) != CLUSTER and not names.is_dns_label(namespace):
        yield "namespace", f"{quote(namespace)} is not the name of one namespace"
    yield from _check_subject(entry)
    yield from _check_job(entry, job_texts) if "job" in entry else _check_request(entry)


def _check_subject(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if not (user := entry.get("user")):
        if entry.get("groups"):
            yield "groups", "needs a user, such as oidc:anyone"
        return
    if user.partition(":")[0] in identities.SOURCES and ":" in user:
        if fault := identities.external_name_fault(user):
            yield "user", f"{quote(user)} {fault}"
    elif not names.is_dns_label(user):
        yield "user", f"{quote(user)} is not a user; write an account's name, oidc:NAME or cert:NAME"
    for group in _spell_groups(entry):
        if fault := identities.external_name_fault(group):
            yield "groups", f"{quote(group)} {fault}"
    for group in entry.get("groups", ()):
        if group.startswith(("group:", "role:")) and not group.startswith(_group_prefix(user)):
            yield (
                "groups",
                f"{quote(group)} cannot come with this user's credential; use {_group_prefix(user)}NAME",
            )


def _check_job(entry: dict[str, Any], job_texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for key in ("verb", "resource"):
        if key in entry:
            yield key, "does not go with job: a case names a job file, or a verb and a resource"
    if entry.get("namespace") == CLUSTER:
        yield "namespace", f"no job runs in {CLUSTER}"
    if fault := policy_tests.path_fault(path := policy_tests.normalize_path(entry["job"])):
        yield "job", fault
    elif path not in job_texts:
        header = policy_tests.HEADER + path
        yield "job", f"the text of this file is missing; apply its folder, or add it below a line `{header}`"


def _check_request(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "message" in entry:
        yield "message", "is only for a case that names a job file"
    if missing := [key for key in ("user", "verb", "resource") if key not in entry]:
        yield from ((key, "is required, unless the case names a job file") for key in missing)
        return
    if fault := rules.verb_fault(entry["verb"]):
        yield "verb", fault
    resource = rules.expand_short_name(entry["resource"])
    if fault := "name one resource" if resource == "*" else rules.resource_fault(resource):
        yield "resource", fault
    elif Resource.read(resource) in CLUSTER_RESOURCES:
        if entry.get("namespace", CLUSTER) != CLUSTER:
            yield "namespace", f"{resource} belongs to no namespace; leave this out"
    elif entry.get("namespace") == CLUSTER:
        yield "namespace", f"{resource} is not checked in {CLUSTER}; name a user's or a team's namespace"
    elif ":" in entry["user"] and "namespace" not in entry:
        yield "namespace", "is required, because an external identity has no namespace of its own"


def _check_submissions(cases: tuple[Case, ...]) -> Iterator[Problem]:
    count = 0
    for case in cases:
        if (count := count + len(case.items)) > MAX_JOB_CHECKS:
            yield Problem(("job",), f"the cases can check at most {MAX_JOB_CHECKS} jobs in all", case.line, 1)
            return
        for namespace in dict.fromkeys(map(case.namespace_of, case.items)):
            if case.user and not namespace:
                message = "is required, because an external identity has no namespace of its own"
                yield Problem(("namespace",), message, case.line, 1)


def _read_case(
    entry: dict[str, Any], line: int, job_texts: Mapping[str, str], items: Mapping[str, tuple[Item, ...]]
) -> Case:
    user, path = entry.get("user", ""), policy_tests.normalize_path(entry.get("job", ""))
    resource, namespace = (
        rules.expand_short_name(entry.get("resource", names.JOBS)),
        entry.get("namespace", ""),
    )
    if not path:
        namespace = CLUSTER if Resource.read(resource) in CLUSTER_RESOURCES else namespace or user
    return Case(
        line=line,
        name=entry.get("name", ""),
        user=user,
        groups=_spell_groups(entry),
        verb=entry.get("verb", "create"),
        resource=resource,
        namespace=namespace,
        expects_allow=entry["expect"].lower() in _PASSES,
        job=path,
        message=entry.get("message", ""),
        job_text=job_texts.get(path, "").rstrip("\n"),
        items=items.get(path, ()),
    )


def _group_prefix(user: str) -> str:
    """An account has groups only if it signs in through OIDC."""
    return "group:cert:" if user.startswith("cert:") else "group:oidc:"


def _spell_groups(entry: dict[str, Any]) -> tuple[str, ...]:
    prefix = _group_prefix(entry.get("user", ""))
    return tuple(sorted({prefix + group.removeprefix(prefix) for group in entry.get("groups", ())}))
