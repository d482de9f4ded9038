"""Stores the tokens that go with a config, in a file beside it.

Each token is filed under its server and its user, so editing either in the config never sends it elsewhere.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paddlecloud.config import config_files
from paddlecloud.errors import Error

FORMAT = 1

_WHAT = "a file of tokens"


@dataclass(frozen=True)
class StoredToken:
    token: str = field(repr=False)
    # This is True if a sign-in on this machine made the token. A pasted token may be in use elsewhere.
    made_here: bool


@dataclass(frozen=True)
class Merge:
    """A token that `paddlectl kubeconfig` put into a file during this sign-in."""

    file: Path
    token: str = field(repr=False)


def is_sendable(token: object) -> bool:
    return isinstance(token, str) and token.isascii() and token.isprintable() and token != ""


def find(config: Path, server: str, user: str) -> StoredToken | None:
    path = _path_beside(config)
    entry = _find_entry(path, config_files.read(path, _WHAT), server, user)
    return StoredToken(str(entry["token"]), entry.get("origin") == "password") if entry else None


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
        entry["merged"] = [*(entry.get("merged") or ()), {"file": str(merge.file), "token": merge.token}]


def save(config: Path, server: str, user: str, stored: StoredToken | None) -> None:
    """Store a token, which inherits the record of merges. None forgets the token and that record."""
    path = _path_beside(config)
    with config_files.edit(path, _WHAT) as raw:
        earlier = _find_entry(path, raw, server, user)
        kept = [entry for entry in _entries(path, raw) if entry is not earlier]
        if stored:
            origin = "password" if stored.made_here else "given"
            kept.append(earlier | {"server": server, "user": user, "token": stored.token, "origin": origin})
        raw |= {"format": FORMAT, "tokens": kept}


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
