"""`paddlectl notebook` and `tensorboard`."""

import copy
import re
import sys
from typing import Any

import click

from paddle_core.training_job import TrainingJob
from paddlecloud.connection import Connection
from paddlecloud.errors import Error
from paddlecloud.jobs import lifecycle, servers, tunnels
from paddlecloud.jobs.overrides import Overrides
from paddlecloud.jobs.servers import ServerRequest
from paddlectl import job_arguments, job_outcome, options, terminal
from paddlectl.commands.submit import submit


class _ServerCommand(options.Command):
    def __init__(self, *args: Any, **attributes: Any) -> None:
        super().__init__(*args, **attributes)
        for param in submit.params:
            if isinstance(param, click.Option) and param.name in servers.OPTIONS:
                self.params.append(own := copy.copy(param))
                own.help = re.sub(
                    "For each trainer. | for each trainer| in the package,", "", param.help or ""
                )


_name = click.option("--name", help="The job to reconnect to, or the name of a second one.")
_port = click.option(
    "--port",
    type=options.Count(0, 65535),
    metavar="N",
    help="On this machine. Default: the usual, if it is free.",
)


@click.command(cls=_ServerCommand)
@_name
@_port
@click.option(
    "--idle",
    callback=job_arguments.parse_duration,
    metavar="DURATION",
    help="Stop once nothing has run or been saved for this long. Default: 1h.",
)
@options.namespace
def notebook(port: int | None, idle: int | None, namespace: str | None, **fields: Any) -> None:
    """Open JupyterLab on the cluster.

    It runs as a job, in your home in storage, and stops when it is idle. Ctrl-C leaves it running, and the
    same command reconnects. The image must have jupyterlab, or --requirements must list it.

    \b
      paddlectl notebook --gpu 1 --memory 16Gi
    """
    connection = options.connect()
    request = servers.request_notebook(namespace or connection.default_namespace(), idle, Overrides(**fields))
    _serve(connection, request, port)


@click.command(cls=_ServerCommand)
@click.argument("path", required=False)
@_name
@_port
@options.namespace
def tensorboard(path: str | None, port: int | None, namespace: str | None, **fields: Any) -> None:
    """Open TensorBoard on the cluster.

    PATH is a folder in cloud storage, or a job's name for its working folder. TensorBoard runs as a job until
    you kill it. Ctrl-C leaves it running, and the same command reconnects.

    \b
      paddlectl tensorboard jobs
    """
    if path is None and not fields["name"]:
        raise click.UsageError("give PATH, a folder in cloud storage or the name of a job")
    connection = options.connect()
    namespace = namespace or connection.default_namespace()
    _serve(connection, servers.request_tensorboard(connection, namespace, path, Overrides(**fields)), port)


def _serve(connection: Connection, request: ServerRequest, port: int | None) -> None:
    with servers.listen(request, port) as listener:
        job = servers.find_or_start(connection, request)
        try:
            with servers.connect(connection, job, listener) as server:
                terminal.echo(f"Address: {server.url}")
                if server.token:
                    terminal.echo(f"Token:   {server.token}")
                terminal.note("Press Ctrl-C to disconnect.")
                server.wait()
        except (KeyboardInterrupt, Error):
            _say_if_still_running(connection, job, request.kind)
            raise
    sys.exit(job_outcome.wait(connection, [tunnels.read_job_again(connection, job)]))


def _say_if_still_running(connection: Connection, job: TrainingJob, kind: str) -> None:
    if not servers.may_be_running(connection, job):
        return
    name = lifecycle.command_line_name(connection, job)
    click.echo(err=True)
    terminal.note(f"{job.name} was not stopped.")
    terminal.note(f"  paddlectl {kind} --name {name}   # to reconnect")
    terminal.note(f"  paddlectl kill {name}   # to stop it")
