"""The thread on which reports about the policy are worked out, so that they hold up no other request."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from paddle_proxy.base.refusals import Refusal

MAX_REPORTS = 4

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class ReportThread:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "policy-reports")
        self._under_way = 0

    @contextlib.contextmanager
    def admit(self) -> Iterator[None]:
        """Hold a place for one report, or refuse if there is none."""
        if self._under_way >= MAX_REPORTS:
            message = f"{MAX_REPORTS} reports about the policy are under way; try again shortly"
            raise Refusal(429, message, retry_after=2)
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    async def run(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, work, *arguments)
