"""The fields of a request that applies files."""

import pytest

from paddle_core.revisions import POLICY
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import policy_updates


@pytest.mark.parametrize(
    "ancestry",
    [
        {"model.conf": {}},
        {POLICY: []},
        {POLICY: {"other": 1}},
        {POLICY: {"copied": None}},
        {POLICY: {"copied": {"revision": "1", "digest": ""}}},
        {POLICY: {"committed": [[]]}},
        {POLICY: {"committed": [""] * (policy_updates.MAX_COMMITTED + 1)}},
    ],
)
def test_a_malformed_ancestry_is_refused(ancestry):
    with pytest.raises(Refusal, match="ancestry must hold"):
        policy_updates.read_ancestry(ancestry)
