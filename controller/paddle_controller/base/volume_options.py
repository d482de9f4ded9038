"""The command-line options that name the shared volume."""

import click

from paddle_controller.base.volumes import FORMS, Volume

volume_option = click.option(
    "--volume",
    type=Volume.read,
    metavar="URL",
    required=True,
    help=f"How the nodes reach the shared volume: {', '.join(FORMS.values())}.",
)
mount_option = click.option(
    "--mount-option",
    metavar="OPTION",
    multiple=True,
    help="An option with which the nodes mount the shared volume, such as nconnect=8. Repeatable.",
)


def combine(volume: Volume, mount_options: tuple[str, ...]) -> Volume:
    try:
        return volume.with_mount_options(mount_options)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--mount-option") from None
