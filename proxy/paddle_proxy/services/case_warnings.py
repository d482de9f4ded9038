"""Warnings about cases. A case is judged by the files alone, and these say where the cluster differs."""

from collections.abc import Iterator, Mapping, Sequence

from paddle_core.accounts import Account, SsoProfile
from paddle_core.problems import Problem, quote
from paddle_core.revisions import TESTS, Revision
from paddle_proxy.base.calls import CLUSTER, OWN_RESOURCES, POLICY, Needs
from paddle_proxy.policy import policy_files
from paddle_proxy.policy.case_gate import Outcome
from paddle_proxy.policy.cases import Case
from paddle_proxy.policy.policy_files import CompiledPolicy
from paddle_proxy.services import authorization, case_runner
from paddle_proxy.services.context import Context
from paddle_proxy.services.replica_state import State

ALREADY_FAILS = "this case stops no change while it fails, so correct it or delete it"
# A warning for someone who has not seen the file names at most this many cases.
_NAMED_CASES = 5


def about_case(state: State, compiled: CompiledPolicy, case: Case) -> Iterator[str]:
    """Yield each reason why the case may pass without showing what its author meant it to."""
    accounts = state.accounts.all
    if case.user and ":" not in case.user:
        if (account := accounts.get(case.user)) is None or account.state == "removing":
            yield f'there is no user "{case.user}"'
        elif account.kind != "user":
            yield f'"{case.user}" is a team, and nobody signs in as a team'
        elif account.state != "active" and case.expects_allow:
            yield f'"{case.user}" is disabled, and can do nothing whatever the policy says'
        elif case.groups and not account.sso:
            yield f'"{case.user}" is a local account, which has no groups from a provider'
        elif account.sso and (left_out := _find_left_out(compiled, case, account.sso)):
            yield f'"{case.user}" also signs in as {" and ".join(left_out)}, which this case leaves out'
    for namespace in dict.fromkeys((case.namespace, *map(case.namespace_of, case.items))):
        if namespace not in ("", CLUSTER, case.user) and namespace not in accounts:
            yield f"no user or team has the namespace {quote(namespace)}"
    if case.groups and compiled.named.isdisjoint(case.groups):
        yield f"the policy does not mention {' or '.join(case.groups[:_NAMED_CASES])}"
    call = case_runner.call_of(case, case.namespace)
    is_forwarded = call.resource not in OWN_RESOURCES and call.needs is not Needs.SIGN_IN
    ceiling = state.ceiling.current
    if case.expects_allow and is_forwarded and call.resource and not ceiling.allows(call.resource, call.verb):
        yield f"the cluster's RBAC ceiling does not allow {call.verb} on {call.resource}"


def about_cases(state: State, compiled: CompiledPolicy) -> Iterator[Problem]:
    """Yield each doubt once, at the first case that raises it."""
    seen = set()
    for case in compiled.cases:
        for message in about_case(state, compiled, case):
            if message not in seen:
                seen.add(message)
                yield Problem((), message, case.line)


def about_failures(failures: Sequence[Outcome]) -> list[Problem]:
    """Warn of the failures that did not stop a change."""
    return [Problem((), f"{each.failure.message}; {ALREADY_FAILS}", each.case.line) for each in failures]


def about_rollback(target: Revision, before: Mapping[str, str]) -> list[Problem]:
    """Say what a rollback does to the tests that were in force."""
    if not target.files[TESTS]:
        kept = f"stays as it is, because revision {target.number} has no tests"
        return [Problem((), kept)] if before[TESTS] else []
    restored, present = (set(policy_files.compile_files(files).cases) for files in (target.files, before))
    if not (dropped := sorted(present - restored, key=lambda case: case.line)):
        return []
    more = f", and {len(dropped) - 1} more" if dropped[1:] else ""
    return [Problem((), f"goes back too, and loses the case that {dropped[0]}{more}")]


def summarize_failures(failures: Sequence[Outcome]) -> list[str]:
    """Do `about_failures` in one line, for someone who changed a member or a quota."""
    if not failures:
        return []
    lines = _list_lines([outcome.case for outcome in failures])
    return [f"{TESTS} was already failing, on {lines}; `paddlectl admin policy test` says why"]


def about_disabled(context: Context, account: Account) -> list[str]:
    """Warn of the cases that expect access for a user who was just disabled."""
    name, own = account.name, _names_of(account)
    cases = [case for case in context.state.policy.current.cases if case.user in own and case.expects_allow]
    if not cases:
        return []
    summary = f"{TESTS} still expects access for {name}, on {_list_lines(cases)}; update it if they have left"
    return [summary, *_detail(context, [Problem((), f"expects that {case}", case.line) for case in cases])]


async def about_removed(context: Context, account: Account) -> list[str]:
    """Warn of the cases about an account that was just removed, which stay in the file."""
    store, name, own = context.state.policy, account.name, _names_of(account)
    compiled = store.current
    if not (cases := [case for case in compiled.cases if any(map(case.mentions, own))]):
        return []
    await store.cases.run_ahead(compiled.files)
    broken = [each for each in store.cases.failures(compiled.files) if any(map(each.case.mentions, own))]
    summary = f"{TESTS} still names {name}, on {_list_lines(cases)}"
    if broken:
        summary += f", and now fails on {_list_lines([each.case for each in broken])}, which stops no change"
    return [f"{summary}; delete those cases", *_detail(context, [outcome.failure for outcome in broken])]


def _names_of(account: Account) -> tuple[str, ...]:
    return account.name, *(account.sso.held_names if account.sso else ())


def _find_left_out(compiled: CompiledPolicy, case: Case, sso: SsoProfile) -> list[str]:
    """List the person's other names and groups that the policy mentions, and that the case does not."""
    others = (name for name in (sso.name, *sso.groups) if name in compiled.named and name not in case.groups)
    return list(others)[:_NAMED_CASES]


def _detail(context: Context, problems: Sequence[Problem]) -> list[str]:
    """Someone who may manage accounts need not be allowed to read the policy."""
    if not authorization.review(context, "get", POLICY).allowed:
        return []
    return [problem.describe(TESTS) for problem in problems[:_NAMED_CASES]]


def _list_lines(cases: Sequence[Case]) -> str:
    numbers, rest = ", ".join(str(case.line) for case in cases[:_NAMED_CASES]), len(cases) - _NAMED_CASES
    return f"line{'s' if cases[1:] else ''} {numbers}" + (f" and {rest} more" if rest > 0 else "")
