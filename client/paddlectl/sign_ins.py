"""Keeping and ending a sign-in, so that no token is left valid after this machine has forgotten it."""

import contextlib
import dataclasses

from paddlectl import config_files, datacenters, kubeconfig_merge, settings, terminal, token_file
from paddlectl.datacenters import Config, Datacenter
from paddlectl.errors import Failure, NotSignedIn, Unreachable
from paddlectl.http_client import Connection, path
from paddlectl.token_file import StoredToken


def record(config: Config, entry: Datacenter, held: StoredToken) -> None:
    """Makes `entry` the current datacenter, and ends the sign-ins that it replaces."""
    earlier = token_file.find(config.path, entry.server, entry.username)
    if earlier and earlier.token == held.token:
        held, earlier = earlier, None
    token_file.keep(config.path, entry.server, entry.username, held)
    datacenters.save(config.path, entry, current=True)
    try:
        if earlier and earlier.made_here:
            _revoke(config, entry, earlier.token)
        replaced = config.all.get(entry.name)
        if replaced and not (replaced.is_at(entry.server) and replaced.username == entry.username):
            release(config, replaced)
    except Failure as error:
        terminal.warn(f"the earlier sign-in was not ended: {error.message}")


def release(config: Config, entry: Datacenter) -> None:
    """For an entry that is going away. Another of the same server and user keeps their token."""
    try:
        server = entry.server
    except Failure:
        return
    others = (one for one in config.all.values() if one.name != entry.name)
    if not any(one.is_at(server) and one.username == entry.username for one in others):
        end(config, entry, force=True)


def end(config: Config, entry: Datacenter, *, force: bool) -> str:
    """Also ends the contexts that the sign-in merged. Returns a sentence on what became of the token."""
    if (held := token_file.find(config.path, entry.server, entry.username)) is None:
        return f"You are not signed in to {entry.name}."
    fate = "The token that you gave is forgotten here, and stays valid."
    merges = token_file.merges(config.path, entry.server, entry.username)
    if held.made_here:
        try:
            for token in dict.fromkeys((*(merge.token for merge in merges), held.token)):
                _revoke(config, entry, token)
            fate = "The token is revoked."
        except Failure as error:
            if not force:
                advice = "you are still signed in, and --force forgets the token without revoking it"
                kind = Unreachable if isinstance(error, Unreachable) else Failure
                raise kind(f"{error.message}; {advice}") from None
            terminal.warn(f"the token stays valid until it expires: {error.message}")
            fate = "The token is forgotten here."
    for merge in merges:
        _unmerge(merge)
    token_file.keep(config.path, entry.server, entry.username, None)
    return f"Signed out of {entry.name}. {fate}"


def _unmerge(merge: token_file.Merge) -> None:
    """A file that no longer holds the token is left as it is."""
    try:
        if kubeconfig_merge.remove(config_files.read(merge.file, "a kubeconfig"), merge.token):
            with config_files.editing(merge.file, "a kubeconfig") as kubeconfig:
                removed = kubeconfig_merge.remove(kubeconfig, merge.token)
            terminal.note(f"The context {', '.join(removed)} is removed from {merge.file}.")
    except (Failure, LookupError, TypeError, AttributeError) as error:
        cause = error.message if isinstance(error, Failure) else "it is not a kubeconfig"
        terminal.warn(f"this sign-in's context may still be in {merge.file}: {cause}")


def _revoke(config: Config, entry: Datacenter, token: str) -> None:
    once = dataclasses.replace(settings.of(config.path, entry), token=token, password="")
    with contextlib.suppress(NotSignedIn):
        Connection(once).call("POST", path("logout"))
