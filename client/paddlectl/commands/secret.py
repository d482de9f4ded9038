"""`paddlectl registry` and `paddlectl secret`, and listing and deleting what they store."""

from collections.abc import Iterable
from pathlib import Path

import click

from paddle_core import job_secrets
from paddlectl import options, terminal
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object, path

_REGISTRIES, _SECRETS = "registries", "job-secrets"


@click.command(cls=options.Command)
@click.argument("argument", metavar="NAME", required=False)
@click.option("--name", cls=options.Option, old=("-name",), hidden=True)
@click.option("--server", cls=options.Option, old=("-server",), required=True, help="The registry's address.")
@click.option("--username", cls=options.Option, old=("-username",), required=True, help="Your name there.")
@click.option("--password", cls=options.Option, old=("-password",), hidden=True)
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
    # `get` imports this module, and should not wait for the readers of files.
    from paddlectl import prompts

    if (argument and name) or not (name := argument or name):
        raise click.UsageError("give one NAME for these credentials")
    if password is not None and password_stdin:
        raise click.UsageError("give the password one way only")
    connection = options.connect()
    target = _path(connection, namespace, _REGISTRIES, name)
    if password is None:
        password = prompts.secret("password", password_stdin, "--password-stdin")
    else:
        terminal.warn("others on this machine can see a password on the command line; use --password-stdin")
    stored = connection.call("PUT", target, {"server": server, "username": username, "password": password})
    click.echo(f"registry {name} {'replaced' if stored['replaced'] else 'stored'}")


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
    from paddlectl import prompts

    if add and replace:
        raise click.UsageError("give --add or --replace, not both")
    if any("=" in one for one in (name, *keys)):
        raise click.UsageError("a value on the command line would stay in your history; give only its KEY")
    if not (keys or from_file or from_env_file):
        raise click.UsageError("give a KEY, --from-file or --from-env-file")
    if not all(map(job_secrets.is_key, keys)):
        raise click.UsageError("a KEY has only letters, digits, '_', '-' and '.'")
    readers = sum(str(one).rpartition("=")[2] == "-" for one in (*from_file, *from_env_file))
    if readers + (0 if prompts.on_terminal() else len(keys)) > 1:
        raise click.UsageError("standard input can give one value; for more, use `--from-env-file -`")
    connection = options.connect()
    target = _path(connection, namespace, _SECRETS, name)
    values: dict[str, str] = {}
    for key, value in _values(keys, from_file, from_env_file):
        if key in values:
            raise Failure(f"the key {key} is given twice")
        values[key] = value
    if fault := job_secrets.values_fault(values):
        raise Failure(fault)
    if prompts.on_terminal() and not (add or replace):
        add = _wants_to_keep(connection, namespace, name, values)
    stored = connection.call("PATCH" if add else "PUT", target, {"values": values})
    click.echo(f"secret {name} {'replaced' if stored['replaced'] else 'stored'}: {', '.join(sorted(values))}")
    if stored["dropped"]:
        terminal.warn(f"it no longer holds {', '.join(stored['dropped'])}; --add keeps a secret's other keys")


def _wants_to_keep(connection: Connection, namespace: str | None, name: str, keys: Iterable[str]) -> bool:
    """Asks only if keys would be dropped. Anything but a clear no keeps them."""
    from paddlectl import prompts

    try:
        listed = connection.call("GET", _path(connection, namespace, _SECRETS))["items"]
    except Refused:
        question = f"You may not list the keys of {name}. Keep any others that it holds?"
    else:
        if not (
            others := sorted({key for one in listed if one["name"] == name for key in one["keys"]} - {*keys})
        ):
            return False
        question = f"{name} also holds {', '.join(others)}. Keep those?"
    return prompts.ask(f"{question} [Y/n]").lower() not in ("n", "no")


@click.command("registry", cls=options.Command)
@options.namespace
@options.output
def get_registry(namespace: str | None, output: str | None) -> None:
    """List registry credentials, without their passwords."""
    _list(_REGISTRIES, namespace, output)


@click.command("secrets", cls=options.Command)
@options.namespace
@options.output
def get_secrets(namespace: str | None, output: str | None) -> None:
    """List job secrets and their keys, without their values."""
    _list(_SECRETS, namespace, output)


@click.command("registry", cls=options.Command)
@click.argument("name")
@options.namespace
def delete_registry(name: str, namespace: str | None) -> None:
    """Delete registry credentials."""
    connection = options.connect()
    connection.call("DELETE", _path(connection, namespace, _REGISTRIES, name))
    click.echo(f"registry {name} deleted")


@click.command("secret", cls=options.Command)
@click.argument("name")
@options.namespace
def delete_secret(name: str, namespace: str | None) -> None:
    """Delete a job secret."""
    connection = options.connect()
    connection.call("DELETE", _path(connection, namespace, _SECRETS, name))
    click.echo(f"secret {name} deleted")


def _values(
    keys: Iterable[str], whole_files: Iterable[str], env_files: Iterable[Path]
) -> Iterable[tuple[str, str]]:
    """Files come first, so that nobody types a value only to hear that a file is missing."""
    from paddlectl import envfiles, local_files, prompts

    for file in env_files:
        yield from envfiles.parse(local_files.read(file)).items()
    for given in whole_files:
        key, equals, place = given.partition("=")
        key, file = (key, Path(place)) if equals else (Path(given).name, Path(given))
        yield key, local_files.read(file).text
    for key in keys:
        yield key, prompts.secret(f"value of {key}", True, "")


def _path(connection: Connection, namespace: str | None, kind: str, *name: str) -> str:
    if name and (fault := job_secrets.name_fault(name[0], registry=kind == _REGISTRIES)):
        raise Failure(fault)
    return path("namespaces", namespace or connection.home, kind, *name)


def _list(kind: str, namespace: str | None, output: str | None) -> None:
    connection = options.connect()
    found = connection.call("GET", _path(connection, namespace, kind))["items"]

    def row(one: Object) -> tuple[object, ...]:
        detail = one["server"] if kind == _REGISTRIES else ", ".join(one["keys"])
        return one["name"], detail, terminal.moment(one["updated"]), one["by"]

    if output:
        terminal.data(found, output)
    elif found:
        terminal.table(("NAME", "SERVER" if kind == _REGISTRIES else "KEYS", "STORED", "BY"), map(row, found))
    else:
        terminal.note("No registries." if kind == _REGISTRIES else "No secrets.")
