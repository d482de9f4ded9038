"""Stores the tokens that go with a config, in a file beside it.

Each token is filed under its server and its user, so editing either in the config never sends it elsewhere.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from paddlecloud import file_locks
from paddlecloud.config import config_files
from paddlecloud.errors import Error

FORMAT = 1

_WHAT = "a file of tokens"
# This is above the longest that a renewal waits for the proxy.
_RENEWAL_LOCK_SECONDS = 120


@dataclass(frozen=True)
class SsoGrant:
    """What a single sign-on gave beside its token. The times are by this machine's clock."""

    # The person's latest name, which may differ from the one that the token is filed under.
    name: str
    namespace: str
    # It is empty if the provider gave none.
    refresh_token: str = field(repr=False)
    renew_at: int
    expires: int


@dataclass(frozen=True)
class StoredToken:
    token: str = field(repr=False)
    # This is True if a sign-in on this machine made the token. A pasted token may be in use elsewhere.
    made_here: bool
    sso: SsoGrant | None = None


@dataclass(frozen=True)
class Merge:
    """A token that `paddlectl kubeconfig` put into a file during this sign-in.

    The token is empty for a context that runs paddlectl as its credential plugin.
    """

    file: Path
    token: str = field(repr=False)


def is_sendable(token: object) -> bool:
    return isinstance(token, str) and token.isascii() and token.isprintable() and token != ""


def find(config: Path, server: str, user: str) -> StoredToken | None:
    path = _path_beside(config)
    entry = _find_entry(path, config_files.read(path, _WHAT), server, user)
    if entry.get("origin") != "sso":
        return StoredToken(str(entry["token"]), entry.get("origin") == "password") if entry else None
    try:
        raw = entry["sso"]
        texts = (str(raw[key] or "") for key in ("name", "namespace", "refresh_token"))
        name, namespace, refresh_token = texts
        grant = SsoGrant(name, namespace, refresh_token, int(raw["renew_at"]), int(raw["expires"]))
    except (LookupError, TypeError, ValueError):
        raise Error(f"{path} is damaged; delete it, and sign in again") from None
    return StoredToken(str(entry["token"]), made_here=True, sso=grant)


def merges(config: Path, server: str, user: str) -> list[Merge]:
    path = _path_beside(config)
    listed = _find_entry(path, config_files.read(path, _WHAT), server, user).get("merged") or ()
    try:
        return [Merge(Path(merge["file"]), str(merge["token"])) for merge in listed]
    except (LookupError, TypeError):
        raise Error(f"{path} is damaged; delete it, and sign in again") from None


def record_merge(config: Path, server: str, user: str, merge: Merge) -> None:
    path = _path_beside(config)
    with config_files.edit(path, _WHAT) as raw:
        entry = _find_entry(path, raw, server, user)
        listed, new = entry.get("merged") or [], {"file": str(merge.file), "token": merge.token}
        entry["merged"] = listed if new in listed else [*listed, new]


def save(config: Path, server: str, user: str, stored: StoredToken | None) -> None:
    """Store a token, which inherits the record of merges. None forgets the token and that record."""
    path = _path_beside(config)
    with config_files.edit(path, _WHAT) as raw:
        earlier = _find_entry(path, raw, server, user)
        kept = [entry for entry in _entries(path, raw) if entry is not earlier]
        if stored:
            origin = "sso" if stored.sso else "password" if stored.made_here else "given"
            entry = earlier | {"server": server, "user": user, "token": stored.token, "origin": origin}
            entry.pop("sso", None)
            kept.append(entry | ({"sso": asdict(stored.sso)} if stored.sso else {}))
        raw |= {"format": FORMAT, "tokens": kept}


@contextlib.contextmanager
def renewal_lock(config: Path) -> Iterator[None]:
    """Keep other processes from renewing or replacing a single sign-on's tokens.

    A provider may end the whole sign-in when a refresh token is used twice. This lock is held while the
    proxy is asked, when a command may well be killed. So it is the system's, and cannot be left behind.
    """
    path = config.with_name(f"{config.name}.renewal")
    deadline = time.monotonic() + _RENEWAL_LOCK_SECONDS
    with contextlib.ExitStack() as held:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.callback(os.close, descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            while not _try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise Error(f"another program is renewing your sign-in, and has not released {path}")
                time.sleep(0.02)
        except OSError as error:
            raise Error(f"cannot lock {path}: {error.strerror}") from None
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        file_locks.acquire(descriptor)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _path_beside(config: Path) -> Path:
    return config.with_name(f"{config.name}.tokens")


def _find_entry(path: Path, raw: dict[str, Any], server: str, user: str) -> dict[str, Any]:
    return next(
        (
            entry
            for entry in _entries(path, raw)
            if (entry.get("server"), entry.get("user")) == (server, user)
        ),
        {},
    )


def _entries(path: Path, raw: dict[str, Any]) -> list[dict[str, Any]]:
    if raw and raw.get("format") != str(FORMAT):
        raise Error(f"the format of {path} is not {FORMAT}; a later release of paddlectl may have written it")
    entries = raw.get("tokens") or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and is_sendable(entry.get("token")) for entry in entries
    ):
        raise Error(f"{path} is damaged; delete it, and sign in again")
    return entries
