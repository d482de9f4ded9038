"""The policy's files: compiling them, warnings, and removing an account."""

import asyncio
import functools
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from paddle_core import documents, limits, revisions, yaml_editor
from paddle_core.problems import InputError, Problem, suggest
from paddle_core.revisions import LIMITS, POLICY, TESTS
from paddle_proxy.base import identities, refusals
from paddle_proxy.base.calls import (
    CLUSTER,
    CLUSTER_RESOURCES,
    DEBUGGING,
    JOB_SCALE,
    JOBS,
    TENANT_RESOURCES,
    VERBS,
    Resource,
)
from paddle_proxy.base.request_parser import TUNNELS
from paddle_proxy.policy import cases, rules
from paddle_proxy.policy.cases import Case
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.policy.rbac_ceiling import Ceiling
from paddle_proxy.policy.rules import Link, Rule

MAX_BYTES = {POLICY: 700 * 1024, LIMITS: 300 * 1024, TESTS: 300 * 1024}
# The files go into one ConfigMap, which holds 1 MiB.
MAX_TOTAL_BYTES = 1020 * 1024
# Compiling has its own thread, so that a revocation never waits behind the parsing of users' large bodies.
_COMPILER = ThreadPoolExecutor(1, "policy")


@dataclass(frozen=True)
class CompiledPolicy:
    files: Mapping[str, str]
    policy: Policy
    limits: limits.Limits
    cases: tuple[Case, ...]

    @functools.cached_property
    def named(self) -> frozenset[str]:
        """Return every user, team and role that either file mentions."""
        in_rules = (name for entry in self.policy.entries for name in (entry.subject, entry.namespace))
        return frozenset((*in_rules, *self.limits.namespaces))


def check_draft(draft: Mapping[str, object], *, may_be_empty: bool = True) -> None:
    """Refuse a request's `files` unless each is the text of one of the policy's files."""
    is_valid = all(name in revisions.FILES and isinstance(text, str) for name, text in draft.items())
    if not is_valid or not (draft or may_be_empty):
        raise refusals.Refusal(400, f"files must hold the text of {' or '.join(revisions.FILES)}")


def compile_files(files: Mapping[str, str]) -> CompiledPolicy:
    """Parse the files, or raise a Refusal with the file and line of every fault."""
    if isinstance(outcome := _compile(*_texts(files)), CompiledPolicy):
        return outcome
    message = "; ".join(problem.describe(name) for name, problem in outcome)
    causes = [refusals.cause(problem, name) for name, problem in outcome]
    summary = "the policy is not valid"
    raise refusals.Refusal(422, f"{summary}: {message}", details={"causes": causes}, summary=summary)


async def compile_ahead(files: Mapping[str, str]) -> None:
    """Compile in a thread and cache the result, so that `compile_files` then blocks no request."""
    await asyncio.get_running_loop().run_in_executor(_COMPILER, _compile, *_texts(files))


def _texts(files: Mapping[str, str]) -> tuple[str, str, str]:
    return files[POLICY], files[LIMITS], files.get(TESTS, "")


# One edit is compiled three times: to check it, to find its warnings, and when the watch brings it back.
@functools.lru_cache(maxsize=3)
def _compile(
    policy_text: str, limits_text: str, tests_text: str
) -> CompiledPolicy | list[tuple[str, Problem]]:
    files = {POLICY: policy_text, LIMITS: limits_text, TESTS: tests_text}
    faults: list[tuple[str, Problem]] = []
    for name in revisions.FILES:
        try:
            if len(data := files[name].encode()) > MAX_BYTES[name]:
                raise InputError(Problem((), f"is larger than {MAX_BYTES[name] // 1024} KiB"))
            text = documents.decode(data)
            if name == POLICY:
                entries = rules.parse(text)
            elif name == LIMITS:
                parsed_limits = limits.parse(text)
            else:
                parsed_cases = cases.parse(text)
        except InputError as error:
            faults += [(name, problem) for problem in error.problems]
    if not faults and sum(len(text.encode()) for text in files.values()) > MAX_TOTAL_BYTES:
        message = f"makes the three files larger than {MAX_TOTAL_BYTES // 1024} KiB together"
        faults.append((TESTS, Problem((), message)))
    return faults or CompiledPolicy(files, Policy(entries), parsed_limits, parsed_cases)


def find_warnings(policy: Policy, ceiling: Ceiling, accounts: Container[str]) -> Iterator[Problem]:
    """Yield a problem for each line that is valid but will not do what its author expects."""
    roles = {entry.subject for entry in policy.entries if ":" in entry.subject}
    granted_roles = {entry.role for entry in policy.entries if isinstance(entry, Link)}
    granted_roles |= {"role:member", "role:viewer", "role:admin"}
    # Most rules differ only in their subject and namespace, so they share their notes.
    notes_by_kind: dict[tuple[str, ...], list[str]] = {}
    for entry in policy.entries:
        notes = [
            f'there is no user or team "{name}"; one made later under that name gets this line'
            for name in dict.fromkeys((entry.subject, entry.namespace))
            if name not in ("*", CLUSTER) and ":" not in name and name not in accounts
        ]
        if isinstance(entry, Link):
            if entry.role not in roles:
                notes.append(f'no rule is about "{entry.role}"{suggest(entry.role, roles)}')
        else:
            if (
                ":" in entry.subject
                and not identities.is_external(entry.subject)
                and entry.subject not in granted_roles
            ):
                notes.append(f'nobody has "{entry.subject}"{suggest(entry.subject, granted_roles)}')
            kind = (entry.namespace if entry.namespace in ("*", CLUSTER) else "", *entry.fields[2:])
            if kind not in notes_by_kind:
                notes_by_kind[kind] = list(_explain_ineffective_rule(entry, ceiling))
            notes += notes_by_kind[kind]
        yield from (Problem((), note, entry.line, 1) for note in notes)


def _explain_ineffective_rule(rule: Rule, ceiling: Ceiling) -> Iterator[str]:
    resource = Resource.read(rule.resource)
    verbs = VERBS if rule.verb == "*" else (rule.verb,)
    if resource in CLUSTER_RESOURCES:
        if rule.namespace not in ("*", CLUSTER):
            yield f"this rule has no effect: {resource} is checked in the namespace {CLUSTER}"
    elif rule.resource == "*":
        if rule.effect == "allow" and rule.namespace != CLUSTER:
            shells = "; that includes exec and port-forward" if "create" in verbs else ""
            yield f"* grants no more than the cluster's RBAC ceiling, the ClusterRole paddle-tenant{shells}"
    elif rule.namespace == CLUSTER:
        listed = ", ".join(map(str, CLUSTER_RESOURCES))
        yield f"this rule has no effect: only {listed} are checked in {CLUSTER}; * means every namespace"
    elif resource in TENANT_RESOURCES:
        return
    elif resource in DEBUGGING and "create" not in verbs:
        yield f"this rule has no effect: {resource} is decided by the verb create, whatever the method"
    elif resource == JOB_SCALE and rule.effect == "allow":
        yield f"this rule has no effect: the rules for {JOBS} say who may scale a job"
    elif resource == JOB_SCALE:
        yield "this rule stops only `kubectl scale`: an edit can still resize the job"
    elif rule.effect == "deny":
        if not any(ceiling.allows(resource, verb) for verb in VERBS):
            hint = rules.usual_resource_like(rule.resource)
            yield f'this rule has no effect: nobody can use "{resource}"{hint}'
    elif resource.subresource in TUNNELS and resource not in DEBUGGING:
        yield "this rule has no effect: the proxy opens no tunnels but pods/exec and pods/portforward"
    elif not any(ceiling.allows(resource, verb) for verb in verbs):
        known = any(ceiling.allows(resource, verb) for verb in VERBS)
        yield (
            "this rule has no effect: the cluster's RBAC ceiling, the ClusterRole paddle-tenant, does not"
            f' allow {rule.verb} on "{resource}"{"" if known else rules.usual_resource_like(rule.resource)}'
        )


def without_account(files: Mapping[str, str], name: str) -> dict[str, str]:
    """Return the files without their lines about one account. Other comments and lines stay."""
    policy, limits_text = (documents.decode(files[file].encode()) for file in (POLICY, LIMITS))
    return {
        **files,
        POLICY: without_lines(policy, set(rules.lines_naming(policy, name))),
        LIMITS: without_namespace(limits_text, name),
    }


def without_lines(text: str, numbers: Container[int]) -> str:
    return "\n".join(line for number, line in enumerate(rules.split_lines(text), 1) if number not in numbers)


def without_namespace(text: str, name: str) -> str:
    """Return limits.yaml without the namespace's entry and the comments inside that entry."""
    value = documents.read_yaml(text.encode())[0].value
    if name not in (namespaces := value.get("namespaces") or {}):
        return text
    del namespaces[name]
    value["namespaces"] = namespaces or None
    return yaml_editor.rewrite(text, value, drop_comments_in=("namespaces", name))
