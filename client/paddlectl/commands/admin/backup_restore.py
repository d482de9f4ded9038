"""`paddlectl admin backup` and `paddlectl admin restore`."""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import click

from paddle_core import accounts, revisions
from paddle_core.formatting import format_count
from paddlecloud.connection import Object
from paddlecloud.errors import Error
from paddlectl import options, terminal
from paddlectl.cluster import backup_format, kubectl, restore_plan


@click.command(cls=options.Command)
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path))
@kubectl.kubeconfig_option
@kubectl.context_option
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def backup(file: Path, cluster_kubeconfig: Path | None, context: str | None, force: bool) -> None:
    """Save the accounts, the policy and published links to FILE, or - for stdout.

    It needs kubectl and cluster credentials. The file holds the hashes of passwords and tokens.
    """
    piped = str(file) == "-"
    if piped and sys.stdout.isatty():
        raise click.UsageError("a backup is not for the terminal; name a file, or pipe it")
    if not piped and not force and os.path.lexists(file):
        raise Error(f"{file} exists; choose another name, or replace it with --force")
    cluster = _cluster(cluster_kubeconfig, context)
    objects = restore_plan.read_stored(cluster)
    data = backup_format.encode(objects, cluster.server, int(time.time()))
    if len(data) > backup_format.MAX_BYTES:
        raise Error(
            f"the backup would be over {backup_format.MAX_BYTES // 2**20} MiB, and could not be restored"
        )
    if piped:
        click.echo(data, nl=False)
    else:
        _save(file, data)
    terminal.note(f"saved {_summary(objects)} from {cluster.server}")


@click.command(cls=options.Command)
@click.argument("file", type=click.File("rb"))
@kubectl.kubeconfig_option
@kubectl.context_option
@click.option("--keep-existing", is_flag=True, help="In a cluster that is in use, add what is missing.")
@click.option("--overwrite", is_flag=True, help="Also replace what differs from the backup.")
@click.option("--dry-run", is_flag=True, help="Show the changes, but do not make them.")
def restore(
    file: BinaryIO,
    cluster_kubeconfig: Path | None,
    context: str | None,
    keep_existing: bool,
    overwrite: bool,
    dry_run: bool,
) -> None:
    """Put a backup into a new installation, before you make any account there.

    It needs kubectl and cluster credentials. It deletes no account and no file.
    """
    if keep_existing and overwrite:
        raise click.UsageError("give --keep-existing or --overwrite, not both")
    try:
        saved = backup_format.decode(file.read(backup_format.MAX_BYTES + 1))
    except ValueError as error:
        raise Error(f"{file.name} cannot be restored: {error}") from None
    cluster = _cluster(cluster_kubeconfig, context)
    mode: restore_plan.Mode = "overwrite" if overwrite else "keep-existing" if keep_existing else "careful"
    plan = restore_plan.plan(saved, restore_plan.read_stored(cluster), mode)
    changes = [
        *(("create", backup_format.key_of(item)) for item in (*plan.create, *plan.history)),
        *(("replace", backup_format.key_of(item)) for item in plan.replace),
        *(("keep", key) for key in plan.kept),
    ]
    if changes:
        terminal.table(("ACTION", "OBJECT"), changes)
    written = [*plan.create, *plan.replace, *plan.history]
    if dry_run or not written:
        click.echo(f"nothing was written to {cluster.server}")
        return
    try:
        restore_plan.execute(cluster, plan)
    except Error as error:
        raise Error(f"{error.message}\nOnly a part was restored; run it again with --overwrite") from None
    click.echo(f"restored {_summary(written)} to {cluster.server}; check with `paddlectl admin doctor`")
    if any(item.get("type") == accounts.LABEL for item in plan.create):
        terminal.note(
            "An account that had been removed gets its home back from archive/, if it is still there."
        )


def _cluster(kubeconfig: Path | None, context: str | None) -> kubectl.Cluster:
    """Choose the cluster.

    --datacenter is refused, since ignoring it could mean writing to the wrong cluster.
    """
    choice = options.settings_choice()
    if choice.datacenter:
        raise click.UsageError("this goes past the proxy; choose a cluster with --context, not --datacenter")
    cluster = kubectl.Cluster(kubeconfig or choice.kubeconfig, context)
    _ = cluster.server
    return cluster


def _save(file: Path, data: bytes) -> None:
    """Write the file privately and atomically, so that a full disk leaves an earlier backup whole."""
    try:
        descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
        try:
            with os.fdopen(descriptor, "wb") as temporary:
                temporary.write(data)
                temporary.flush()
                os.fsync(descriptor)
            Path(name).replace(file)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"cannot write {file}: {error.strerror}") from None


def _summary(objects: Sequence[Object]) -> str:
    account_count = sum(item.get("type") == accounts.LABEL for item in objects)
    policy_count = sum(item["metadata"]["name"].startswith(revisions.LIVE) for item in objects)
    other_count = len(objects) - account_count - policy_count
    counts = ((account_count, "account"), (policy_count, "policy record"), (other_count, "other record"))
    return ", ".join(format_count(count, noun) for count, noun in counts if count) or "nothing"
