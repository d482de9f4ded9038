"""`paddlectl kubeconfig`."""

import copy
from pathlib import Path

import click

from paddle_core import kubeconfigs
from paddlectl import config_files, datacenters, kubeconfig_merge, options, settings, terminal, token_file
from paddlectl.errors import Failure
from paddlectl.http_client import Connection, Object, path

_WHAT = "a kubeconfig"


@click.command(cls=options.Command)
@click.option("--merge", is_flag=True, help="Add it to the first file of $KUBECONFIG, or ~/.kube/config.")
@click.option("--into", type=click.Path(dir_okay=False, path_type=Path), help="Add it to this file.")
@click.option("--use", is_flag=True, help="When merging, make it kubectl's current context.")
def kubeconfig(merge: bool, into: Path | None, use: bool) -> None:
    """Print or merge a kubeconfig for kubectl."""
    if use and not (merge or into):
        raise click.UsageError("--use goes with --merge or --into")
    connection = options.connect()
    if not (merge or into):
        terminal.data(_issue(connection), "yaml")
        return
    target, *others = [into] if into else settings.kubeconfig_paths()
    # Every file is read first, so that no token is made for one that cannot take it.
    configs = [_read(one) for one in (target, *others)]
    taken = frozenset(name for one in configs[1:] for name in kubeconfig_merge.names_in(one))
    use = use or not any(one.get("current-context") for one in configs)
    # A file that neither kubectl nor paddlectl reads here is an export, perhaps for another machine.
    is_local = target.resolve() in [one.resolve() for one in settings.kubeconfig_paths()]
    sign_in = _sign_in_behind(connection) if is_local else None
    ours = _issue(connection, ends_at_logout=sign_in is not None)
    if sign_in:
        merged = token_file.Merge(target.absolute(), ours["users"][0]["user"]["token"])
        token_file.record_merge(sign_in, connection.settings.server, connection.me["name"], merged)
    with config_files.editing(target, _WHAT) as config:
        name = kubeconfig_merge.merge(config, ours, taken, use=use)
    click.echo(terminal.plain(f"The context {name} is in {target}."))
    if config.get("current-context") != name:
        terminal.note(f"To switch to it: kubectl config use-context {name}")
    if connection.settings.config:
        options.warn_if_shadowed()


def _read(file: Path) -> Object:
    config = config_files.read(file, _WHAT)
    try:
        if (
            config
            and config.get("kind") != "Config"
            and not config.keys() & {"clusters", "contexts", "users"}
        ):
            raise ValueError
        trial = kubeconfigs.build("https://trial", None, "trial", "trial")
        kubeconfig_merge.merge(copy.deepcopy(config), trial, frozenset(), use=False)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Failure(f"{file} is not {_WHAT}; nothing was changed") from None
    return config


def _sign_in_behind(connection: Connection) -> Path | None:
    """The config whose sign-in is in use: itself, or through a context that it merged earlier."""
    used = connection.settings
    config, account = used.config or datacenters.location(), (used.server, connection.me["name"])
    if used.config:
        return config if token_file.find(config, *account) else None
    return config if any(one.token == used.token for one in token_file.merges(config, *account)) else None


def _issue(connection: Connection, *, ends_at_logout: bool = False) -> Object:
    me, used = connection.me, connection.settings
    if not me.get("local", True):
        raise Failure(
            "only a local account can be given a kubeconfig; yours is the one that holds your ID token,"
            " credential plugin or certificate"
        )
    if me["token"]["login"]:
        issued = connection.call("POST", path("me", "tokens"), {})
        token, expires = issued["token"], issued["expires"]
        fate = "It has a token of its own"
    else:
        token, expires = connection.token, me["token"]["expires"]
        fate = "It holds the token that you use now"
    config = kubeconfigs.build(used.server, used.ca, me["name"], token)
    if used.certificate:
        certificate, key = (str(one.absolute()) for one in used.certificate)
        config["users"][0]["user"] |= {"client-certificate": certificate, "client-key": key}
    for key, value in (("proxy-url", used.proxy_url), ("tls-server-name", used.server_name)):
        config["clusters"][0]["cluster"] |= {key: value} if value else {}
    ends_at_logout = ends_at_logout or (not used.config and _sign_in_behind(connection) is not None)
    ending = "`paddlectl logout` ends it" if ends_at_logout else "It outlasts `paddlectl logout`"
    terminal.note(f"{fate}, which expires at {terminal.moment(expires)}. {ending}.")
    return config
