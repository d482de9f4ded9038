"""`paddlectl submit`."""

import posixpath
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from paddle_core import names, summaries
from paddlectl import files, options, printing
from paddlectl.connecting import Connection, Object
from paddlectl.errors import Failure, NotSignedIn, Unreachable
from paddlectl.jobs import arguments, drafts, flags, following, foreseeing, packing, waiting
from paddlectl.jobs.drafts import Draft
from paddlectl.jobs.flags import Flags
from paddlectl.jobs.handles import Handle
from paddlectl.jobs.tailing import Archive
from paddlectl.options import option

JOB_FILE = "job.yaml"

_SOME, _ANY = click.IntRange(1, 2**31 - 1), click.IntRange(0, 2**31 - 1)


@click.command(cls=options.Command, context_settings={"allow_extra_args": True})
@click.argument("package", required=False, type=click.Path(readable=False))
@option("-e", "--entry", metavar="COMMAND", help="The shell line that each worker runs in the package.")
@option("-t", "--topology", metavar="SCRIPT", help="A script in the package, to run with python.")
@arguments.files(required=False)
@option("--name", old=("--jobname",), help="Default: the package's name and five random characters.")
@option("-p", "--parallelism", type=_SOME, metavar="N", help="How many trainers. Default: 1.")
@option("-c", "--cpu", metavar="CORES", help="For each trainer. Default: 1.")
@option("-g", "--gpu", type=_ANY, metavar="N", help="For each trainer. Default: 0.")
@option("-m", "--memory", metavar="SIZE", help="For each trainer. Default: 1Gi.")
@option(
    "-s",
    "--pservers",
    type=_ANY,
    metavar="N",
    help="How many parameter servers; give 0 if your code has no such role. Default: as the job file says."
    " With no file: as -p, but 0 for PyTorch.",
)
@option("-u", "--pscpu", metavar="CORES", help="For each parameter server. Default: 1.")
@option("-y", "--psmemory", metavar="SIZE", help="For each parameter server. Default: 1Gi.")
@option("--min-instance", old=("--min_instance",), type=_SOME, metavar="N", help="The fewest trainers.")
@option("--max-instance", old=("--max_instance",), type=_SOME, metavar="N", help="The most trainers.")
@option(
    "--fault-tolerant", old=("--faulttolerant",), is_flag=True, default=None, help="Retry after a failure."
)
@option("--passes", type=_SOME, metavar="N", help="Given to your code as $PADDLE_INIT_NUM_PASSES.")
@option("--framework", type=click.Choice(["paddle", "pytorch", "tensorflow"]), help="Default: paddle.")
@option("--image", help="The container image that holds your libraries.")
@option("--registry", metavar="NAME", help="Pull the image with this `paddlectl registry` entry.")
@option("--env", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable.")
@option("--secret", multiple=True, metavar="[NAME=]SECRET/KEY", help="Set one from a `paddlectl secret`.")
@option("--dry-run", is_flag=True, help="Check the job and print its YAML, and do nothing else.")
@option("--wait", is_flag=True, help="Wait for the job to end, and exit with its outcome.")
@option("--follow", is_flag=True, help="As --wait, and show the job's output.")
@options.namespace
def submit(
    package: str | None,
    paths: tuple[Path, ...],
    dry_run: bool,
    wait: bool,
    follow: bool,
    namespace: str | None,
    **given: Any,
) -> None:
    """Upload a folder of code, and run it as a job.

    The job runs in its own copy of PACKAGE, less what .paddleignore lists. A PACKAGE that starts with /pfs/
    or pfs: is in cloud storage already, and is used in place. Flags replace the fields of the job file, which
    is PACKAGE/job.yaml unless you give -f.

    \b
      paddlectl submit ./my_job -p 4 -s 0 -e "python train.py" --follow
      paddlectl submit ./my_job --follow     # as my_job/job.yaml says
      paddlectl submit -f sweep/             # all are checked first
    """
    chosen = Flags(**given)
    if click.get_current_context().args:
        raise click.UsageError('give one folder, and quote a command of several words: -e "python train.py"')
    stored = package if package and package.startswith(("/pfs/", "pfs:")) else None
    local = _folder(package) if package is not None and not stored else None
    label = local.resolve().name if local else posixpath.basename((stored or "").removeprefix("pfs:"))
    paths = paths or _own_job_file(chosen, local)
    written = drafts.read(paths, namespace=namespace) if paths else [flags.blank(chosen, label)]
    jobs = [flags.apply(chosen, draft) for draft in written]
    if len(jobs) > 1 and (follow or chosen.name):
        raise click.UsageError(
            f"{'--follow' if follow else '--name'} is for one job, and these are {len(jobs)}"
        )
    ignore = packing.ignoring(local) if local else None
    asked = paths or any(one is not None for one in (chosen.pservers, chosen.pscpu, chosen.psmemory))
    unasked_servers = not asked and jobs[0].at("spec", "pserver") is not None
    if local and ignore:
        if chosen.topology and (fault := packing.script_fault(local, chosen.topology, ignore)):
            raise Failure(f"--topology: {fault}")
        for draft in jobs:
            foreseeing.require_entry(draft, local, ignore)
        if unasked_servers and not dry_run:
            foreseeing.warn_of_idle_servers(jobs[0], local, ignore)
    elif stored:
        jobs = [_in_place(draft, stored, namespace) for draft in jobs]
    else:
        foreseeing.warn_if_left_behind(jobs[0])
    if unasked_servers:
        printing.note("Parameter servers run your command too. If your code has no such role, give `-s 0`.")
    if dry_run:
        _rehearse(jobs, namespace)
        return
    connection = options.connect()
    namespace = namespace or connection.settings.namespace
    if local and ignore:
        created = packing.submit(connection, jobs, namespace, local, ignore)
    else:
        created = drafts.send(connection, jobs, namespace, dry_run=False)
    sys.exit(_attend(connection, created, wait=wait, follow=follow))


def _folder(package: str) -> Path:
    folder = Path(package)
    try:
        if package and folder.is_dir():
            return folder
        exists = package and folder.exists()
    except OSError as error:
        raise Failure(f"cannot read {package}: {error.strerror}") from None
    if not exists:
        raise Failure(f"there is no folder {package}")
    is_job = folder.suffix in (".yaml", ".yml", ".json")
    meant = shlex.join([str(folder.parent), *(("-f", package) if is_job else ("-t", folder.name))])
    raise Failure(f"a package is a folder, and {package} is a file; did you mean `paddlectl submit {meant}`?")


def _own_job_file(chosen: Flags, local: Path | None) -> tuple[Path, ...]:
    """The package's, if any. Where the flags say enough, a job.yaml of another program's is passed over."""
    enough = chosen.entry is not None or chosen.topology
    if local and (file := local / JOB_FILE).is_file() and (not enough or names.KIND in files.read(file).text):
        printing.note(f"Using {file}")
        return (file,)
    if not enough:
        raise click.UsageError('say what to run, with -e "python train.py", -t train.py or -f job.yaml')
    return ()


def _in_place(draft: Draft, package: str, namespace: str | None) -> Draft:
    if package.startswith("pfs:"):
        connection = options.connect()
        owner = draft.namespace(namespace or connection.settings.namespace)
        package = posixpath.join(names.home_path(connection.me["datacenter"], owner), package[len("pfs:") :])
    return draft.set(packing.WORKSPACE, posixpath.normpath(package), "PACKAGE")


def _rehearse(jobs: list[Draft], namespace: str | None) -> None:
    """Prints no workspace for a package, so that `submit PACKAGE -f` on the output does the same."""
    try:
        connection = options.connect()
        drafts.send(connection, jobs, namespace or connection.settings.namespace, dry_run=True)
    except (NotSignedIn, Unreachable) as failure:
        drafts.check(jobs, drafts.NOTHING)
        printing.warn(f"not checked against your admin's limits: {failure.message}")
    for index, draft in enumerate(jobs):
        if index:
            click.echo("---")
        printing.data(draft.value, "yaml")


def _attend(connection: Connection, created: list[Object], *, wait: bool, follow: bool) -> int:
    jobs = [(Handle.of(connection, job), job) for job in created]
    for handle, job in jobs:
        click.echo(printing.plain(f"job {handle.name} submitted to {handle.namespace}"))
        shape = " and ".join(filter(None, (summaries.shape(job, "trainer"), summaries.shape(job, "pserver"))))
        printing.note(f"  {shape}, to run: {job['spec']['trainer']['entrypoint'].strip()}")
    foreseeing.warn_of_missing_secrets(connection, created)
    handle, job = jobs[0]
    if follow:
        return following.follow(Archive(handle, summaries.logs_folder(job)), job, following.Choice())
    if wait:
        return waiting.wait_for_all(jobs)
    if len(jobs) == 1:
        printing.note(f"`paddlectl logs -f {handle.typed}` follows it.")
    return 0
