"""The operation that runs the cases of tests.yaml, against the policy in force or a draft."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from paddle_proxy.base.calls import POLICY
from paddle_proxy.policy import policy_files
from paddle_proxy.services import case_runner, case_warnings
from paddle_proxy.services.context import Context
from paddle_proxy.services.operations import operation, rule

# Runs take turns, so that many of them cannot take the threads of other requests.
_RUNNER = ThreadPoolExecutor(1, "policy-tests")


@dataclass(frozen=True)
class CaseResult:
    line: int
    # What the case expects, as a sentence.
    case: str
    passed: bool
    # What happened to the request or the job, and why.
    outcome: str
    warnings: list[str]


@dataclass(frozen=True)
class TestReport:
    results: list[CaseResult]
    passed: int
    failed: int


@operation(rule("get", POLICY))
async def run_tests(context: Context, draft: Mapping[str, str] | None = None) -> TestReport:
    """Run every case. A file that the draft leaves out is the one in force."""
    state, draft = context.state, draft or {}
    policy_files.check_draft(draft)
    await state.policy.refresh()
    in_force = state.policy.current.files
    await policy_files.compile_ahead(files := {**in_force, **draft})
    compiled = policy_files.compile_files(files)
    outcomes = await asyncio.get_running_loop().run_in_executor(_RUNNER, case_runner.run, compiled)
    known = set()
    if failed := sum(not outcome.passed for outcome in outcomes):
        await state.policy.cases.run_ahead(in_force)
        known = {outcome.case for outcome in state.policy.cases.failures(in_force)}
    results = []
    for outcome in outcomes:
        warnings = list(case_warnings.about_case(state, compiled, outcome.case))
        if not outcome.passed and outcome.case in known:
            warnings.append(case_warnings.ALREADY_FAILS)
        results.append(
            CaseResult(outcome.case.line, str(outcome.case), outcome.passed, outcome.text, warnings)
        )
    return TestReport(results, len(outcomes) - failed, failed)
