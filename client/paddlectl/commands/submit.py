"""`paddlectl submit`."""

import copy
import functools
import os
import re
import shlex
import sys
from collections.abc import Set
from pathlib import Path
from typing import Any

import click

from paddle_core import durations, frameworks, job_spec, job_summary, sweep_parameters, sweeps
from paddle_core.job_spec import ResizePolicy
from paddle_core.priorities import Priority
from paddle_core.problems import quote
from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error
from paddlecloud.jobs import drafts, lifecycle, submission, sweep_submission
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.storage import locations
from paddlectl import job_arguments, job_outcome, options, resource_option, sweep_options, terminal
from paddlectl.options import option

_POSITIVE, _NATURAL = options.Count(1, 2**31 - 1), options.Count(0, 2**31 - 1)


class CommandWithEntry(options.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take the words after `--` as the job's command, unless they are only the package."""
        dashes = (
            index for index, word in enumerate(args) if word == "--" and args[index - 1 : index] != ["-e"]
        )
        end = next(dashes, len(args))
        words = args[end + 1 :]
        if not words or (len(words) == 1 and (locations.is_remote(words[0]) or os.path.isdir(words[0]))):  # noqa: PTH112
            return super().parse_args(ctx, args)
        rest = super().parse_args(ctx, args[:end])
        if ctx.params.get("entry") is not None or ctx.params.get("topology"):
            ctx.fail("give the command once: after --, or with -e or -t")
        # One word is a shell line already, as with -e.
        ctx.params["entry"] = shlex.join(words) if words[1:] else words[0]
        return rest


def _parse_duration(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if (seconds := durations.parse(text)) is None:
        raise click.BadParameter(f"{quote(text)} is not a duration, such as 90m, 12h or 2d")
    return seconds


def _parse_secrets(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    references = {}
    for text in texts:
        if not (match := re.fullmatch(r"(?:([^=/]+)=)?([^=/]+/([^=/]+))", text)):
            # The text is not quoted, since it may be the secret's value, given by mistake.
            raise click.BadParameter("write it as SECRET/KEY or NAME=SECRET/KEY")
        references[match[1] or match[3]] = match[2]
    return references


@click.command(cls=CommandWithEntry, context_settings={"allow_extra_args": True})
@click.argument("package", required=False, type=click.Path(readable=False))
@option("-e", "--entry", metavar="COMMAND", help="The shell line that each worker runs in the package.")
@option("-t", "--topology", metavar="SCRIPT", help="A script in the package, to run with python.")
@job_arguments.files(required=False)
@option("--name", old=("--jobname",), help="Default: the package's name and five random characters.")
@option("-p", "--parallelism", "trainers", type=_POSITIVE, metavar="N", help="How many trainers. Default: 1.")
@option("-c", "--cpu", metavar="CORES", help="For each trainer. Default: 1.")
@option("-g", "--gpu", "gpus", type=_NATURAL, metavar="N", help="For each trainer. Default: 0.")
@option("-m", "--memory", metavar="SIZE", help="For each trainer. Default: 1Gi.")
@option(
    "--resource",
    "resources",
    multiple=True,
    callback=resource_option.parse,
    metavar="NAME=AMOUNT",
    help="Another resource for each trainer, such as amd.com/gpu=2 or ephemeral-storage=50Gi. Repeatable.",
)
@option(
    "-s",
    "--pservers",
    type=_NATURAL,
    metavar="N",
    help="How many parameter servers; give 0 if your code has no such role. Default: as the job file says."
    " With no file: as -p if the code mentions Paddle, TensorFlow or that role, and else 0.",
)
@option("-u", "--pscpu", "pserver_cpu", metavar="CORES", help="For each parameter server. Default: 1.")
@option("-y", "--psmemory", "pserver_memory", metavar="SIZE", help="For each parameter server. Default: 1Gi.")
@option(
    "--min-instance",
    "min_trainers",
    old=("--min_instance",),
    type=_POSITIVE,
    metavar="N",
    help="The fewest trainers.",
)
@option(
    "--max-instance",
    "max_trainers",
    old=("--max_instance",),
    type=_POSITIVE,
    metavar="N",
    help="The most trainers.",
)
@option(
    "--fault-tolerant", old=("--faulttolerant",), is_flag=True, default=None, help="Retry after a failure."
)
@option(
    "--resize-policy",
    type=click.Choice([str(policy) for policy in ResizePolicy], case_sensitive=False),
    metavar="[Live|Restart|Elastic]",
    help="How the job changes size. Elastic keeps a torchrun job's pods. Default: Restart, or Live for"
    " PaddlePaddle with pservers.",
)
@option("--passes", type=_POSITIVE, metavar="N", help="Given to your code as $PADDLE_INIT_NUM_PASSES.")
@option(
    "--framework",
    type=click.Choice(frameworks.NAMES),
    help="Default: that of the line's launcher, or paddle.",
)
@option("--image", help="The container image that holds your libraries.")
@option("--requirements", metavar="FILE", help="A pip requirements file in the package, to install first.")
@option(
    "--mount",
    "mounts",
    multiple=True,
    callback=job_arguments.parse_names,
    metavar="NAMESPACE",
    help="Read another home at its usual path, if the admin allows it. Repeatable.",
)
@option("--registry", metavar="NAME", help="Pull the image with this `paddlectl registry` entry.")
@option(
    "--env",
    multiple=True,
    callback=job_arguments.parse_pairs,
    metavar="NAME=VALUE",
    help="Set a variable. Repeatable.",
)
@option(
    "--secret",
    "secrets",
    multiple=True,
    callback=_parse_secrets,
    metavar="[NAME=]SECRET/KEY",
    help="Set one from a `paddlectl secret`.",
)
@option(
    "--label",
    "labels",
    multiple=True,
    callback=job_arguments.parse_pairs,
    metavar="KEY=VALUE",
    help="Label the job. Repeatable.",
)
@option(
    "--deadline",
    callback=_parse_duration,
    metavar="DURATION",
    help="Fail the job once it has run this long, such as 12h.",
)
@option(
    "--priority",
    type=click.Choice([str(priority) for priority in Priority]),
    help="Orders the jobs of your namespace. Default: normal.",
)
@option(
    "--preemptible/--no-preemptible",
    default=None,
    help="The job resumes from its own checkpoint, so it may be stopped and queued again. It can then borrow"
    " idle resources. Default: only with --priority low.",
)
@option(
    "--stall",
    callback=_parse_duration,
    metavar="DURATION",
    help="End an attempt as a crash once it has printed and logged nothing for this long, such as 10m.",
)
@option(
    "--after",
    multiple=True,
    callback=job_arguments.parse_names,
    metavar="NAME",
    help="Start once this job or sweep has succeeded. Repeatable.",
)
@option(
    "--grace",
    callback=_parse_duration,
    metavar="DURATION",
    help="The time to save a checkpoint after SIGTERM, such as 2m. Default: 30s.",
)
@sweep_options.flags
@option("--gitignore", is_flag=True, help="Leave out of the upload what git ignores.")
@option("--dry-run", is_flag=True, help="Check the job and print its YAML, and do nothing else.")
@option("--wait", is_flag=True, help="Wait for the job to end, and exit with its outcome.")
@option("--follow", is_flag=True, help="As --wait, and show the job's output.")
@options.namespace
def submit(
    package: str | None,
    paths: tuple[Path, ...],
    grid: dict[str, list[str]],
    sweep_file: Path | None,
    max_parallel: int | None,
    gitignore: bool,
    dry_run: bool,
    wait: bool,
    follow: bool,
    namespace: str | None,
    **fields: Any,
) -> None:
    """Upload a folder of code, and run it as a job.

    The job runs in its own copy of PACKAGE, less what .paddleignore lists. A PACKAGE that starts with /pfs/
    or pfs: is in cloud storage already, and is used in place. Flags replace the fields of the job file, which
    is PACKAGE/job.yaml unless you give -f.

    \b
      paddlectl submit ./my_job -p 4 -e "python train.py" --follow
      paddlectl submit ./my_job -p 4 -- torchrun train.py --lr 0.1
      paddlectl submit ./my_job --follow     # as my_job/job.yaml says
      paddlectl submit ./my_job --sweep lr=0.1,0.01 -e "python train.py --lr {lr}"
      paddlectl submit -f jobs/              # all are checked first
    """
    if click.get_current_context().args:
        raise click.UsageError('give one folder, and quote a command of several words: -e "python train.py"')
    arguments, reporter, connect = Overrides(**fields), options.reporter(), functools.cache(options.connect)
    trials = sweep_options.read_trials(grid, sweep_file, max_parallel)
    try:
        prepared = submission.prepare(
            package,
            paths,
            arguments,
            namespace=namespace,
            gitignore=gitignore,
            reporter=reporter,
            connect=connect,
        )
    except submission.NothingToRun:
        raise click.UsageError(
            'say what to run, with -e "python train.py", -t train.py or -f job.yaml'
        ) from None
    except submission.PackageIsFile as error:
        raise Error(
            f"{error.message}; did you mean `paddlectl submit {_arguments_for_file(package or '')}`?"
        ) from None
    if (count := len(prepared.drafts)) > 1 and (follow or arguments.name):
        raise click.UsageError(f"{'--follow' if follow else '--name'} is for one job, and these are {count}")
    if trials:
        prepared = sweep_submission.expand(prepared, trials, max_parallel, reporter)
    if dry_run:
        (sweep_submission.dry_run if trials else submission.dry_run)(prepared, reporter, connect)
        # A package's workspace is not printed, so that `submit PACKAGE -f` on the output does the same.
        print_drafts(prepared.drafts)
        return
    connection = connect()
    if trials:
        conclude_sweep(connection, sweep_submission.submit(connection, prepared), wait=wait, follow=follow)
    else:
        conclude(connection, submission.submit(connection, prepared), wait=wait, follow=follow)


def copy_options(names: Set[str]) -> list[click.Option]:
    """Copy these options of `submit`, for another command that makes jobs."""
    return [
        copy.copy(each) for each in submit.params if isinstance(each, click.Option) and each.name in names
    ]


def print_drafts(jobs: list[drafts.Draft]) -> None:
    for index, draft in enumerate(jobs):
        if index:
            click.echo("---")
        terminal.dump(draft.manifest, "yaml")


def conclude(connection: Connection, jobs: list[TrainingJob], *, wait: bool, follow: bool) -> None:
    """Announce the submitted jobs, and stay with them if the flags say so."""
    _announce(connection, jobs)
    if follow:
        sys.exit(_follow(connection, jobs, as_trials=len(jobs) > 1))
    if wait:
        sys.exit(job_outcome.wait(connection, jobs))
    if len(jobs) == 1:
        terminal.note(f"`paddlectl logs -f {lifecycle.command_line_name(connection, jobs[0])}` follows it.")


def conclude_sweep(connection: Connection, trials: list[TrainingJob], *, wait: bool, follow: bool) -> None:
    first, last, name = trials[0], trials[-1], sweeps.sweep_name(trials[0])
    terminal.echo(f"sweep {name} submitted to {first.namespace}")
    span = f"{len(trials)} trials, {first.name} to {last.name}," if trials[1:] else f"1 trial, {first.name},"
    terminal.note(f"  {span} of {_describe_work(first)}")
    submission.warn_of_missing_secrets(connection, trials)
    if follow:
        sys.exit(_follow(connection, trials, as_trials=True))
    if wait:
        sys.exit(job_outcome.wait(connection, trials))
    words = name + lifecycle.command_line_name(connection, first).removeprefix(first.name)
    terminal.note(f"`paddlectl get sweep {words}` lists them.")


def _follow(connection: Connection, jobs: list[TrainingJob], *, as_trials: bool) -> int:
    # The readers of logs are imported only now, while the controller is starting the job.
    from paddlecloud.jobs.job_log_reader import LogSelection

    if as_trials:
        return job_outcome.follow_trials(connection, jobs, LogSelection())
    return job_outcome.follow(connection, jobs[0], LogSelection())


def _arguments_for_file(package: str) -> str:
    """Guess what was meant by giving a job file or a script as the package."""
    file = Path(package)
    flag = ("-f", package) if file.suffix in drafts.JOB_FILE_SUFFIXES else ("-t", file.name)
    return shlex.join([str(file.parent), *flag])


def _announce(connection: Connection, jobs: list[TrainingJob]) -> None:
    for job in jobs:
        terminal.echo(f"job {job.name} submitted to {job.namespace}")
        if parameters := sweeps.parameters_of(job):
            terminal.note(f"  with {sweep_parameters.describe(parameters)}")
        terminal.note(f"  {_describe_work(job)}")
    submission.warn_of_missing_secrets(connection, jobs)


def _describe_work(job: TrainingJob) -> str:
    # The proxy has validated the job, so this need not wait for the validator that `job.spec` loads.
    spec = job_spec.read(job.manifest)
    roles = filter(None, (job_summary.describe_trainers(spec), job_summary.describe_pservers(spec)))
    return f"{' and '.join(roles)}, to run: {spec.trainer.entrypoint.strip()}"
