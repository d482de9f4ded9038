"""`paddlectl admin`."""

import click

from paddlectl import options
from paddlectl.commands.admin import backup_restore, doctor, policies, usage, user_tokens, users_teams


@click.group(
    cls=options.Group,
    commands=[
        users_teams.user,
        users_teams.team,
        user_tokens.token,
        policies.policy,
        doctor.doctor,
        backup_restore.backup,
        backup_restore.restore,
        usage.usage,
        usage.top,
    ],
)
def admin() -> None:
    """Manage users, teams, tokens, the policy and the installation."""
