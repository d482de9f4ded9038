"""Refuses a change after which nobody could mend the policy or the accounts."""

from collections.abc import Iterable

from paddle_core.accounts import Account
from paddle_proxy.accounts import tokens
from paddle_proxy.base.calls import CLUSTER
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.policy.enforcer import Policy


def is_admin(policy: Policy, name: str) -> bool:
    """Whoever can read and change the policy can give themselves the rest."""
    return all(policy.decide(name, CLUSTER, "policy", verb).allowed for verb in ("get", "update"))


def require_an_admin(policy: Policy, accounts: Iterable[Account]) -> None:
    for account in accounts:
        # A link may never be opened.
        keys = (token for token in tokens.unexpired(account) if token.note not in tokens.LINK_NOTES)
        can_sign_in = account.state == "active" and (account.password or any(keys))
        if can_sign_in and is_admin(policy, account.name):
            return
    raise Refusal(
        409,
        "this would lock out every admin: nobody who can sign in could read and change the policy;"
        " first add another, with a line such as `g, NAME, role:admin, *`",
    )
