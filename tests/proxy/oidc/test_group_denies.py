"""Which policies could lose a deny if a person's OIDC groups were not known."""

import pytest

from paddle_proxy.base import identities
from paddle_proxy.policy import rules
from paddle_proxy.policy.enforcer import Policy

DENY = "*, pods, get, deny"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([f"p, group:oidc:interns, {DENY}"], True),
        (["g, group:oidc:interns, group:a, lab", "g, group:a, role:b, *", f"p, role:b, {DENY}"], True),
        (["g, group:oidc:ml, role:a, *", "g, role:a, role:a, *", "p, role:a, *, pods, get, allow"], False),
        (["g, group:oidc:ml, role:a, *", f"p, role:b, {DENY}", f"p, *, {DENY}"], False),
        ([f"p, oidc:ada@example.com, {DENY}", f"p, group:cert:interns, {DENY}"], False),
    ],
)
def test_a_deny_counts_if_an_oidc_group_leads_to_it(lines, expected):
    assert Policy(rules.parse("\n".join(lines))).denies_an_oidc_group is expected


def test_no_real_group_can_pass_for_unknown_groups():
    name = identities.UNKNOWN_GROUPS.removeprefix("group:oidc:")
    assert not identities.has_unknown_groups(identities.identity("oidc", "ada", [name], 0).user)
    assert identities.external_name_fault(identities.UNKNOWN_GROUPS)
