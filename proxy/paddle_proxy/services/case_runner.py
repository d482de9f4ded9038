"""Runs the cases of tests.yaml through the checks that real requests and jobs pass. Nothing here does I/O."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from paddle_core import job_review, manifests
from paddle_core.limits import Limits
from paddle_core.manifests import Item
from paddle_core.problems import Problem
from paddle_core.revisions import TESTS
from paddle_proxy.base.calls import Call, Resource
from paddle_proxy.base.identities import ExternalUser, Subject
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.case_gate import Outcome
from paddle_proxy.policy.cases import Case
from paddle_proxy.policy.enforcer import Policy
from paddle_proxy.policy.policy_files import CompiledPolicy
from paddle_proxy.services import authorization
from paddle_proxy.services.authorization import DecidedBy
from paddle_proxy.services.kubernetes import admission

T = TypeVar("T")

# The most cases that a file may hold take about 2 s, unless job.rules are very slow.
MAX_CPU_SECONDS = 20
_SHOWN_PROBLEMS = 3


def run(compiled: CompiledPolicy) -> list[Outcome]:
    """Run every case. This is called in a thread."""
    # Casbin holds state while it decides, so the enforcer that serves requests cannot be shared.
    policy = Policy(compiled.policy.entries)
    deadline = time.thread_time() + MAX_CPU_SECONDS

    def in_time(parts: Iterable[T]) -> Iterator[T]:
        for part in parts:
            if time.thread_time() > deadline:
                advice = "use fewer job files, or simpler job.rules"
                raise Refusal(
                    422, f"the cases of {TESTS} take more than {MAX_CPU_SECONDS} s to run; {advice}"
                )
            yield part

    return [
        _run_job(case, in_time(case.items), policy, compiled.limits)
        if case.job
        else _run_request(case, policy)
        for case in in_time(compiled.cases)
    ]


def call_of(case: Case, namespace: str) -> Call:
    return authorization.call_for(case.verb, Resource.read(case.resource), namespace)


def _subject_of(case: Case) -> Subject:
    """An account has the groups that the case lists, and not those that its provider last sent."""
    if ":" in case.user:
        return ExternalUser(case.user, case.groups)
    return ExternalUser(case.user, case.groups, account=case.user) if case.groups else case.user


def _run_request(case: Case, policy: Policy) -> Outcome:
    allowed, text = _decide(case, policy, case.namespace)
    return Outcome(case, allowed == case.expects_allow, text)


def _decide(case: Case, policy: Policy, namespace: str) -> tuple[bool, str]:
    verdict = authorization.decide(policy, _subject_of(case), call_of(case, namespace))
    word = "allowed" if verdict.allowed else "denied"
    if verdict.decided_by is DecidedBy.POLICY_LINE:
        return verdict.allowed, f"{word} by {verdict.rule}"
    is_never_allowed = verdict.decided_by is DecidedBy.PROXY and not verdict.allowed
    return verdict.allowed, f"{word}: {verdict.reason if is_never_allowed else verdict.rule}"


def _run_job(case: Case, items: Iterable[Item], policy: Policy, limits: Limits) -> Outcome:
    """As in a submission, a file with several jobs is refused if one of them is."""
    repeats = manifests.repeats(case.items, [case.namespace_of(item) for item in case.items])
    problems = [Problem(problem.path, problem.message) for problem in repeats]
    warnings: list[Problem] = []
    for item in items:
        problems += _refuse(case, item, policy, limits)
        if case.message and not problems:
            namespace = case.namespace_of(item)
            warnings += job_review.review(item.value, limits.of(namespace).job, namespace).warnings
    accepted = not problems
    messages = [problem.describe() for problem in problems or warnings]
    matching = [message for message in messages if case.message in message]
    shown = _shorten(matching or messages)
    if not accepted:
        text = f"refused: {shown}"
    elif case.message:
        text = f"accepted with a warning: {shown}" if messages else "accepted with no warning"
    else:
        text = "accepted"
    return Outcome(case, accepted == case.expects_allow and bool(matching or not case.message), text)


def _refuse(case: Case, item: Item, policy: Policy, limits: Limits) -> Iterator[Problem]:
    if not item.is_job:
        yield Problem(("kind",), item.wrong_kind().message)
        return
    namespace = case.namespace_of(item)
    if case.user:
        allowed, text = _decide(case, policy, namespace)
        if not allowed:
            yield Problem((), f"creating a job in {namespace} is {text}")
    yield from admission.violations(item.value, None, limits.of(namespace).job, namespace)


def _shorten(messages: Sequence[str]) -> str:
    rest = len(messages) - _SHOWN_PROBLEMS
    return "; ".join(messages[:_SHOWN_PROBLEMS]) + (f"; and {rest} more" if rest > 0 else "")
