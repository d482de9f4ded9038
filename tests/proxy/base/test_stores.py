"""The read-change-retry loop that the stores share."""

import pytest

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import ConflictError, retry_on_conflict


def attempts(*outcomes):
    remaining = list(outcomes)

    async def attempt():
        if isinstance(outcome := remaining.pop(0), Exception):
            raise outcome
        return outcome

    return attempt


async def test_a_change_is_tried_again_after_a_conflict():
    assert await retry_on_conflict(attempts(ConflictError(), "stored"), Refusal(409, "busy")) == "stored"


async def test_a_change_that_keeps_conflicting_is_refused():
    with pytest.raises(Refusal, match="busy"):
        await retry_on_conflict(
            attempts(ConflictError(), ConflictError(), "late"), Refusal(409, "busy"), (0, 0)
        )


async def test_a_refusal_by_the_change_itself_is_not_retried():
    with pytest.raises(Refusal, match="own"):
        await retry_on_conflict(attempts(Refusal(409, "own"), "stored"), Refusal(409, "busy"))
