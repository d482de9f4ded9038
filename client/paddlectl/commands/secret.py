"""`paddlectl registry` and `paddlectl secret`, and listing and deleting what they store."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from paddle_core import job_secrets
from paddlecloud.errors import Error, Refused
from paddlectl import options, prompts, terminal

# `get jobs` and `delete` import this module, so what only these commands need is imported where it is used.
if TYPE_CHECKING:
    from paddlecloud.job_secrets import Secrets


@click.command(cls=options.Command)
@click.argument("argument", metavar="NAME", required=False)
@click.option("--name", hidden=True)
@click.option("--server", required=True, help="The registry's address.")
@click.option("--username", required=True, help="Your name there.")
@click.option("--password", hidden=True)
@click.option("--password-stdin", is_flag=True, help="Read the password from standard input. Default: ask.")
@options.namespace
def registry(
    argument: str | None,
    name: str | None,
    server: str,
    username: str,
    password: str | None,
    password_stdin: bool,
    namespace: str | None,
) -> None:
    """Store credentials for pulling images.

    A job uses them with `submit --registry NAME`, or `imagePullSecrets: [{name: NAME}]`.
    """
    if (argument and name) or not (name := argument or name):
        raise click.UsageError("give one NAME for these credentials")
    if password is not None and password_stdin:
        raise click.UsageError("give the password one way only")
    secrets = _secrets(namespace)
    # The name is checked before the prompt, so that nobody types a password in vain.
    if fault := job_secrets.name_fault(name, registry=True):
        raise Error(fault)
    if password is None:
        password = prompts.secret("password", password_stdin, "--password-stdin")
    else:
        terminal.warn("others on this machine can see a password on the command line; use --password-stdin")
    replaced = secrets.set_registry(name, server=server, username=username, password=password)
    click.echo(f"registry {name} {'replaced' if replaced else 'stored'}")


@click.command(cls=options.Command)
@click.argument("name")
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@click.option("--from-file", multiple=True, metavar="[KEY=]FILE", help="A file's whole text as one value.")
@click.option(
    "--from-env-file",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="KEY=VALUE lines; - is standard input.",
)
@click.option("--add", is_flag=True, help="Keep the secret's other keys.")
@click.option("--replace", is_flag=True, help="Drop the secret's other keys without asking.")
@options.namespace
def secret(
    name: str,
    keys: tuple[str, ...],
    from_file: tuple[str, ...],
    from_env_file: tuple[Path, ...],
    add: bool,
    replace: bool,
    namespace: str | None,
) -> None:
    """Store values for a job's env.

    Asks for the value of each KEY, or reads one from standard input. A secret of the same name is replaced
    whole, unless you give --add. A job uses a value with `valueFrom: {secretKeyRef: {name: NAME, key: KEY}}`.
    """
    if add and replace:
        raise click.UsageError("give --add or --replace, not both")
    if any("=" in word for word in (name, *keys)):
        raise click.UsageError("a value on the command line would stay in your history; give only its KEY")
    if not (keys or from_file or from_env_file):
        raise click.UsageError("give a KEY, --from-file or --from-env-file")
    if not all(map(job_secrets.is_key, keys)):
        raise click.UsageError("a KEY has only letters, digits, '_', '-' and '.'")
    stdin_files = sum(str(file).rpartition("=")[2] == "-" for file in (*from_file, *from_env_file))
    if stdin_files + (0 if prompts.on_terminal() else len(keys)) > 1:
        raise click.UsageError("standard input can give one value; for more, use `--from-env-file -`")
    secrets = _secrets(namespace)
    if fault := job_secrets.name_fault(name, registry=False):
        raise Error(fault)
    values: dict[str, str] = {}
    for key, value in _read_values(keys, from_file, from_env_file):
        if key in values:
            raise Error(f"the key {key} is given twice")
        values[key] = value
    if prompts.on_terminal() and not (add or replace):
        add = _ask_to_keep_other_keys(secrets, name, values)
    replaced = secrets.set(name, values, add=add)
    click.echo(f"secret {name} {'replaced' if replaced else 'stored'}: {', '.join(sorted(values))}")


@click.command("registry", cls=options.Command)
@options.namespace
@options.output
def get_registry(namespace: str | None, output: str | None) -> None:
    """List registry credentials, without their passwords."""
    terminal.listing(
        _secrets(namespace).list_registries(),
        output,
        ("NAME", "SERVER", "STORED", "BY"),
        lambda entry: (entry.name, entry.server, terminal.format_time(entry.updated), entry.by),
        empty="No registries.",
    )


@click.command("secrets", cls=options.Command)
@options.namespace
@options.output
def get_secrets(namespace: str | None, output: str | None) -> None:
    """List job secrets and their keys, without their values."""
    terminal.listing(
        _secrets(namespace).list(),
        output,
        ("NAME", "KEYS", "STORED", "BY"),
        lambda entry: (entry.name, ", ".join(entry.keys), terminal.format_time(entry.updated), entry.by),
        empty="No secrets.",
    )


@click.command("registry", cls=options.Command)
@click.argument("name")
@options.namespace
def delete_registry(name: str, namespace: str | None) -> None:
    """Delete registry credentials."""
    _secrets(namespace).delete_registry(name)
    click.echo(f"registry {name} deleted")


@click.command("secret", cls=options.Command)
@click.argument("name")
@options.namespace
def delete_secret(name: str, namespace: str | None) -> None:
    """Delete a job secret."""
    _secrets(namespace).delete(name)
    click.echo(f"secret {name} deleted")


def _secrets(namespace: str | None) -> "Secrets":
    from paddlecloud.job_secrets import Secrets

    return Secrets(options.connect(), namespace)


def _read_values(
    keys: Iterable[str], whole_files: Iterable[str], env_files: Iterable[Path]
) -> Iterable[tuple[str, str]]:
    """Yield keys and values.

    Files come first, so that nobody types a value only to hear that one is missing.
    """
    from paddlecloud import text_files

    for file in env_files:
        yield from text_files.parse_env_file(text_files.read(file)).items()
    for argument in whole_files:
        key, equals, path = argument.partition("=")
        key, file = (key, Path(path)) if equals else (Path(argument).name, Path(argument))
        yield key, text_files.read(file).text
    for key in keys:
        yield key, prompts.secret(f"value of {key}", True, "")


def _ask_to_keep_other_keys(secrets: "Secrets", name: str, keys: Iterable[str]) -> bool:
    """Ask only if keys would be dropped. Anything but a clear no keeps them."""
    try:
        stored = {key for entry in secrets.list() if entry.name == name for key in entry.keys}
    except Refused:
        question = f"You may not list the keys of {name}. Keep any others that it holds?"
    else:
        if not (others := sorted(stored - {*keys})):
            return False
        question = f"{name} also holds {', '.join(others)}. Keep those?"
    return prompts.ask(f"{question} [Y/n]").lower() not in ("n", "no")
