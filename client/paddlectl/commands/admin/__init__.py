"""`paddlectl admin`."""

import click

from paddlectl import options
from paddlectl.commands.admin import accounts, backups, doctor, policies, tokens, usage


@click.group(
    cls=options.Group,
    commands=[
        accounts.user,
        accounts.team,
        tokens.token,
        policies.policy,
        doctor.doctor,
        backups.backup,
        backups.restore,
        usage.usage,
        usage.top,
    ],
)
def admin() -> None:
    """Manage users, teams, tokens, the policy and the installation."""
