"""`paddlectl help` and `paddlectl completion`."""

import click
from click.shell_completion import get_completion_class

from paddle_core.problems import quote, suggest
from paddlectl import options


@click.command("help", cls=options.Command)
@click.argument("command", nargs=-1)
@click.pass_context
def show_help(context: click.Context, command: tuple[str, ...]) -> None:
    """Explain a command."""
    context = context.find_root()
    for word in command:
        group = context.command
        known = group.list_commands(context) if isinstance(group, click.Group) else []
        if not isinstance(group, click.Group) or not (found := group.get_command(context, word)):
            raise click.UsageError(f"there is no command {quote(word)}{suggest(word, known)}", context)
        context = click.Context(found, context, word)
    click.echo(context.get_help())


@click.command(cls=options.Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and job names.

    \b
      eval "$(paddlectl completion bash)"    # in ~/.bashrc
      eval "$(paddlectl completion zsh)"     # in ~/.zshrc, after compinit
      paddlectl completion fish | source     # in config.fish
    """
    root, completion_class = context.find_root(), get_completion_class(shell)
    assert completion_class
    program = "paddlecloud" if root.info_name == "paddlecloud" else "paddlectl"
    click.echo(completion_class(root.command, {}, program, f"_{program.upper()}_COMPLETE").source())
