"""`paddlectl admin`."""

import click

from paddlectl import options
from paddlectl.commands import tokens
from paddlectl.commands.admin import accounts, backup_restore, doctor, policies, usage


@click.group(
    cls=options.Group,
    commands=[
        accounts.user,
        accounts.team,
        accounts.signup,
        tokens.user_token,
        policies.policy,
        usage.quota,
        usage.usage,
        usage.top,
        doctor.doctor,
        backup_restore.backup,
        backup_restore.restore,
    ],
)
def admin() -> None:
    """Manage users, teams, quotas, the policy and the installation."""
