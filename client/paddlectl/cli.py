"""The `paddlectl` command."""

import importlib
import io
import os
import sys
from typing import Any

import click

from paddle_core import __version__, cli_errors
from paddlecloud.errors import Error
from paddlectl import options, reports

# This says where each command is, under paddlectl.commands. A module is imported only when it is needed.
_COMMANDS = {
    "admin": "admin:admin",
    "apply": "apply:apply",
    "cat": "files:cat",
    "clean": "clean:clean",
    "completion": "help:completion",
    "cp": "files:cp",
    "create": "apply:create",
    "credential": "credential:credential",
    "datacenter": "datacenter:datacenter",
    "delete": "job_lifecycle:delete",
    "describe": "describe:describe",
    "download": "download:download",
    "du": "files:du",
    "evaluate": "zoo:evaluate",
    "exec": "exec:run_command",
    "get": "get:get",
    "help": "help:show_help",
    "init": "init:init",
    "kill": "job_lifecycle:kill",
    "kubeconfig": "login:kubeconfig",
    "login": "login:login",
    "logout": "login:logout",
    "logs": "logs:logs",
    "ls": "files:ls",
    "metrics": "metrics:metrics",
    "mkdir": "files:mkdir",
    "mv": "files:mv",
    "notebook": "servers:notebook",
    "passwd": "login:passwd",
    "port-forward": "exec:port_forward",
    "predict": "zoo:predict",
    "publish": "files:publish",
    "queue": "queue:show_queue",
    "registry": "secret:registry",
    "rerun": "rerun:rerun",
    "resume": "job_lifecycle:resume",
    "rm": "files:rm",
    "scale": "job_lifecycle:scale",
    "secret": "secret:secret",
    "shell": "exec:shell",
    "submit": "submit:submit",
    "suspend": "job_lifecycle:suspend",
    "tensorboard": "servers:tensorboard",
    "token": "tokens:own_token",
    "top": "top:top",
    "train": "zoo:train",
    "validate": "apply:validate",
    "wait": "job_lifecycle:wait",
    "whoami": "login:whoami",
    "zoo": "zoo:zoo",
}
# Help leaves out these other spellings.
_ALIASES: dict[str, str] = {
    "file": "files:file",
    "jobs": "get:jobs",
    "pfs": "files:pfs",
    "quota": "get:quota",
}
# These are help's headings. A command that is under none is listed last.
_SECTIONS = {
    "Start a job": ("init", "submit", "rerun", "validate"),
    "Train from a model definition": ("zoo", "train", "evaluate", "predict"),
    "Watch it": ("get", "queue", "logs", "metrics", "describe", "top", "wait"),
    "Work inside the cluster": ("exec", "shell", "port-forward", "notebook", "tensorboard"),
    "Resize or stop it": ("scale", "kill", "suspend", "resume", "delete", "clean"),
    "Cloud storage": ("ls", "cp", "download", "mv", "rm", "mkdir", "cat", "du", "publish"),
    "Your account": (
        "login",
        "logout",
        "whoami",
        "passwd",
        "token",
        "datacenter",
        "kubeconfig",
        "credential",
        "registry",
        "secret",
    ),
    "As in kubectl": ("create", "apply"),
}
# Other tools have these names for our commands.
_MEANT = {
    **dict.fromkeys(("list", "ps", "status"), "get jobs"),
    **dict.fromkeys(("cancel", "stop"), "kill"),
    "upload": "cp",
    "run": "submit",
}
_INTERRUPTED = 130


class _Root(cli_errors.Main, options.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (place := _COMMANDS.get(cmd_name) or _ALIASES.get(cmd_name)):
            return None
        module, _, name = place.partition(":")
        command: click.Command = getattr(importlib.import_module(f"paddlectl.commands.{module}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word = args[0]
        if not (ctx.resilient_parsing or word.startswith("-") or self.get_command(ctx, word)):
            from paddle_core.problems import quote, suggest

            advice = f'; did you mean "{_MEANT[word]}"?' if word in _MEANT else suggest(word, _COMMANDS)
            ctx.fail(f"there is no command {quote(word)}{advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rest = sorted(_COMMANDS.keys() - {name for names in _SECTIONS.values() for name in names})
        width = max(map(len, _COMMANDS))
        for title, names in (*_SECTIONS.items(), ("More", rest)):
            rows = [
                (name.ljust(width), command.get_short_help_str(formatter.width - width - 4))
                for name in names
                if (command := self.get_command(ctx, name))
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        # A job may print what this terminal's encoding cannot show.
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")
        if os.environ.get("NO_COLOR"):
            ctx.color = False
        try:
            return super().invoke(ctx)
        except Error as error:
            raise reports.CommandError(error) from None
        except KeyboardInterrupt:
            click.echo(err=True)
            sys.exit(_INTERRUPTED)


@click.group("paddlectl", _Root, root=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Run training jobs on a PaddleCloud cluster.

    \b
      paddlectl login
      paddlectl init my_job
      paddlectl submit my_job --follow
    """
