"""`paddlectl admin`."""

import click

from paddlectl import options
from paddlectl.commands.admin import accounts, policies, tokens, usage


@click.group(
    cls=options.Group,
    commands=[accounts.user, accounts.team, tokens.token, policies.policy, usage.usage, usage.top],
)
def admin() -> None:
    """Manage users, teams, tokens and the policy, and see usage."""
