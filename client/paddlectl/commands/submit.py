"""`paddlectl submit`."""

import os
import posixpath
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from paddle_core import job_summary, launchers, log_layout, names
from paddlectl import local_files, options, terminal
from paddlectl.errors import Failure, NotSignedIn, Unreachable
from paddlectl.http_client import Connection, Object
from paddlectl.jobs import (
    arguments,
    drafts,
    flags,
    job_log_reader,
    job_wait,
    package_upload,
    packages,
    parameter_servers,
    preflight,
)
from paddlectl.jobs.drafts import Draft
from paddlectl.jobs.flags import Flags
from paddlectl.jobs.handles import Handle
from paddlectl.jobs.packages import Package
from paddlectl.jobs.parameter_servers import Mention
from paddlectl.jobs.pod_log_reader import Archive
from paddlectl.options import option
from paddlectl.storage import places

JOB_FILE = "job.yaml"

_SOME, _ANY = click.IntRange(1, 2**31 - 1), click.IntRange(0, 2**31 - 1)


class _Submit(options.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The words after `--` are the job's command, unless they are just the package."""
        at = next(
            (at for at, word in enumerate(args) if word == "--" and args[at - 1 : at] != ["-e"]), len(args)
        )
        words = args[at + 1 :]
        if not words or (len(words) == 1 and (places.is_remote(words[0]) or os.path.isdir(words[0]))):  # noqa: PTH112
            return super().parse_args(ctx, args)
        rest = super().parse_args(ctx, args[:at])
        if ctx.params.get("entry") is not None or ctx.params.get("topology"):
            ctx.fail("give the command once: after --, or with -e or -t")
        # One word is a shell line already, as with -e.
        ctx.params["entry"] = shlex.join(words) if words[1:] else words[0]
        return rest


@click.command(cls=_Submit, context_settings={"allow_extra_args": True})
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
    " With no file: as -p if the code mentions Paddle, TensorFlow or that role, and else 0.",
)
@option("-u", "--pscpu", metavar="CORES", help="For each parameter server. Default: 1.")
@option("-y", "--psmemory", metavar="SIZE", help="For each parameter server. Default: 1Gi.")
@option("--min-instance", old=("--min_instance",), type=_SOME, metavar="N", help="The fewest trainers.")
@option("--max-instance", old=("--max_instance",), type=_SOME, metavar="N", help="The most trainers.")
@option(
    "--fault-tolerant", old=("--faulttolerant",), is_flag=True, default=None, help="Retry after a failure."
)
@option("--passes", type=_SOME, metavar="N", help="Given to your code as $PADDLE_INIT_NUM_PASSES.")
@option(
    "--framework",
    type=click.Choice(["paddle", "pytorch", "tensorflow"]),
    help="Default: that of the line's launcher, or paddle.",
)
@option("--image", help="The container image that holds your libraries.")
@option("--registry", metavar="NAME", help="Pull the image with this `paddlectl registry` entry.")
@option("--env", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable.")
@option("--secret", multiple=True, metavar="[NAME=]SECRET/KEY", help="Set one from a `paddlectl secret`.")
@option("--gitignore", is_flag=True, help="Leave out of the upload what git ignores.")
@option("--dry-run", is_flag=True, help="Check the job and print its YAML, and do nothing else.")
@option("--wait", is_flag=True, help="Wait for the job to end, and exit with its outcome.")
@option("--follow", is_flag=True, help="As --wait, and show the job's output.")
@options.namespace
def submit(
    package: str | None,
    paths: tuple[Path, ...],
    gitignore: bool,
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
      paddlectl submit ./my_job -p 4 -e "python train.py" --follow
      paddlectl submit ./my_job -p 4 -- torchrun train.py --lr 0.1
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
    code = packages.read(local, gitignore=gitignore) if local else None
    if paths:
        written = drafts.read(paths, namespace=namespace)
    else:
        written = [flags.blank(chosen, label, with_pservers=_wants_pservers(chosen, code, stored, namespace))]
    jobs = [flags.apply(chosen, draft) for draft in written]
    if len(jobs) > 1 and (follow or chosen.name):
        raise click.UsageError(
            f"{'--follow' if follow else '--name'} is for one job, and these are {len(jobs)}"
        )
    if code:
        if chosen.topology and (fault := package_upload.script_fault(code, chosen.topology)):
            raise Failure(f"--topology: {fault}")
        for draft in jobs:
            preflight.require_entry(draft, code)
    elif stored:
        jobs = [_in_place(draft, stored, namespace) for draft in jobs]
    else:
        preflight.warn_if_left_behind(jobs[0])
    if dry_run:
        _rehearse(jobs, namespace, code)
        return
    connection = options.connect()
    namespace = namespace or connection.settings.namespace
    if code:
        created = package_upload.submit(connection, jobs, namespace, code)
    else:
        created = drafts.send(connection, jobs, namespace, dry_run=False, workspaces="warn")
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
    if (
        local
        and (file := local / JOB_FILE).is_file()
        and (not enough or names.KIND in local_files.read(file).text)
    ):
        terminal.note(f"Using {file}")
        return (file,)
    if not enough:
        raise click.UsageError('say what to run, with -e "python train.py", -t train.py or -f job.yaml')
    return ()


def _in_place(draft: Draft, package: str, namespace: str | None) -> Draft:
    if package.startswith("pfs:"):
        connection = options.connect()
        owner = draft.namespace(namespace or connection.settings.namespace)
        package = posixpath.join(names.home_path(connection.me["datacenter"], owner), package[len("pfs:") :])
    return draft.set(package_upload.WORKSPACE, posixpath.normpath(package), "PACKAGE")


def _wants_pservers(
    chosen: Flags, package: Package | None, stored: str | None, namespace: str | None
) -> bool:
    """For a job with no file. Says what it chose where no flag did."""
    if any(one is not None for one in (chosen.pservers, chosen.pscpu, chosen.psmemory)):
        return chosen.framework != "pytorch"
    launcher = launchers.find(chosen.entry or "")
    if "pytorch" in (chosen.framework, launcher and launcher.framework):
        return False
    given = " ".join(filter(None, (chosen.entry, chosen.topology, chosen.image, chosen.framework)))
    mention = parameter_servers.in_text(given.encode(errors="replace"))
    if package:
        mention = max(
            mention, parameter_servers.in_code(package.side, (), (one.entry for one in package.files))
        )
    elif stored:
        mention = max(mention, _mention_in_storage(stored, namespace))
    if mention is Mention.NOTHING:
        if not (package or stored):
            terminal.note("The job gets no parameter servers. If its code has that role, give `-s N`.")
        return False
    if mention is Mention.FRAMEWORK and package:
        terminal.warn(
            f"no code in {package.folder} seems to act as a parameter server, so the trainers may never"
            " begin; add `-s 0` to run trainers alone"
        )
    terminal.note("Parameter servers run your command too. If your code has no such role, give `-s 0`.")
    return True


def _mention_in_storage(package: str, namespace: str | None) -> Mention:
    try:
        remote, steps = places.Resolver(options.connect(), namespace).remote(package)
        top, _ = remote.resolve(steps) or (steps, None)
        return parameter_servers.in_code(remote, top, remote.walk(top))
    except Failure:
        return Mention.ROLE


def _rehearse(jobs: list[Draft], namespace: str | None, package: Package | None) -> None:
    """Prints no workspace for a package, so that `submit PACKAGE -f` on the output does the same."""
    try:
        connection = options.connect()
        drafts.send(
            connection,
            jobs,
            namespace or connection.settings.namespace,
            dry_run=True,
            workspaces="" if package else "require",
        )
    except (NotSignedIn, Unreachable) as failure:
        drafts.check(jobs, drafts.NOTHING)
        terminal.warn(f"not checked against your admin's limits: {failure.message}")
    if package:
        packages.report(package)
    for index, draft in enumerate(jobs):
        if index:
            click.echo("---")
        terminal.data(draft.value, "yaml")


def _attend(connection: Connection, created: list[Object], *, wait: bool, follow: bool) -> int:
    jobs = [(Handle.of(connection, job), job) for job in created]
    for handle, job in jobs:
        click.echo(terminal.plain(f"job {handle.name} submitted to {handle.namespace}"))
        shape = " and ".join(
            filter(None, (job_summary.shape(job, "trainer"), job_summary.shape(job, "pserver")))
        )
        terminal.note(f"  {shape}, to run: {job['spec']['trainer']['entrypoint'].strip()}")
    preflight.warn_of_missing_secrets(connection, created)
    handle, job = jobs[0]
    if follow:
        return job_log_reader.follow(Archive(handle, log_layout.folder_of(job)), job, job_log_reader.Choice())
    if wait:
        return job_wait.wait_for_all(jobs)
    if len(jobs) == 1:
        terminal.note(f"`paddlectl logs -f {handle.typed}` follows it.")
    return 0
