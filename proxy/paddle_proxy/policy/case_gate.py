"""Decides whether a change of the policy passes the cases of tests.yaml.

Removing an account is never refused, and may leave a case failing. So a case that already fails under the
files in force stops no change, and it counts again from the first revision that passes it.
"""

import asyncio
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from paddle_core import revisions
from paddle_core.problems import Problem
from paddle_core.revisions import TESTS
from paddle_core.schemas import MAX_PROBLEMS
from paddle_proxy.base import refusals
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy import policy_files
from paddle_proxy.policy.cases import Case
from paddle_proxy.policy.policy_files import CompiledPolicy

Files = Mapping[str, str]

TESTS_FAILED = "TestsFailed"
# Changes have a thread of their own, so that none waits behind somebody's `policy test`.
_RUNNER = ThreadPoolExecutor(1, "policy-cases")


@dataclass(frozen=True)
class Outcome:
    case: Case
    passed: bool
    # What happened to the request or the job, and why.
    text: str

    @property
    def failure(self) -> Problem:
        return Problem((), f"expected that {self.case}, but it is {self.text}", self.case.line)


# It runs every case, and its outcomes depend on the files alone, so that all replicas agree.
CaseRunner = Callable[[CompiledPolicy], Sequence[Outcome]]


class CaseGate:
    def __init__(self, run: CaseRunner) -> None:
        self._run = run
        # A change needs the outcomes before it and after it, and may be tried again after a conflict.
        self._find_cached = functools.lru_cache(maxsize=4)(self._find_failures)

    async def run_ahead(self, files: Files, in_force: Files | None = None) -> None:
        """Run the cases in a thread and cache the outcomes, so that the other methods block no request."""

        def run() -> None:
            if self._run_cached(files) and in_force:
                self._run_cached(in_force)

        if files.get(TESTS):
            await asyncio.get_running_loop().run_in_executor(_RUNNER, run)

    def failures(self, files: Files) -> Sequence[Outcome]:
        """List the cases that fail. There are none if the cases cannot be run."""
        return () if isinstance(found := self._run_cached(files), Refusal) else found

    def require(self, files: Files, in_force: Files | None, *, is_rollback: bool = False) -> None:
        """Refuse the files if a case fails that does not fail under those in force."""
        if isinstance(failures := self._run_cached(files), Refusal):
            raise Refusal(failures.code, failures.message)
        if failures and in_force:
            known = {outcome.case for outcome in self.failures(in_force)}
            failures = [outcome for outcome in failures if outcome.case not in known]
            if is_rollback:
                # A case that comes back with its revision may be about someone who has left since.
                present = set(policy_files.compile_files(in_force).cases)
                failures = [outcome for outcome in failures if outcome.case in present]
        if failures:
            summary = f"the change fails {len(failures)} case{'s' if failures[1:] else ''} of {TESTS}"
            problems = [outcome.failure for outcome in failures[:MAX_PROBLEMS]]
            raise Refusal(
                422,
                f"{summary}: {'; '.join(problem.describe(TESTS) for problem in problems)}",
                reason=TESTS_FAILED,
                details={"causes": [refusals.cause(problem, TESTS) for problem in problems]},
                summary=summary,
            )

    def _run_cached(self, files: Files) -> Sequence[Outcome] | Refusal:
        return self._find_cached(*(files[name] for name in revisions.FILES)) if files.get(TESTS) else ()

    def _find_failures(self, *texts: str) -> Sequence[Outcome] | Refusal:
        try:
            compiled = policy_files.compile_files(dict(zip(revisions.FILES, texts, strict=True)))
            return [outcome for outcome in self._run(compiled) if not outcome.passed]
        except Refusal as refusal:
            return refusal
