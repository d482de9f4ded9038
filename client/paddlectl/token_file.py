"""The tokens that go with a config, in a file beside it.

Each is filed under its server and its user, so editing either in the config never sends it elsewhere.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paddlectl import config_files
from paddlectl.errors import Failure

FORMAT = 1

_WHAT = "a file of tokens"


@dataclass(frozen=True)
class StoredToken:
    token: str = field(repr=False)
    # Whether signing in here made it. One that was pasted in may be in use elsewhere.
    made_here: bool


@dataclass(frozen=True)
class Merge:
    """A token that `paddlectl kubeconfig` put into a file during this sign-in."""

    file: Path
    token: str = field(repr=False)


def is_sendable(token: object) -> bool:
    return isinstance(token, str) and token.isascii() and token.isprintable() and token != ""


def find(config: Path, server: str, user: str) -> StoredToken | None:
    path = _beside(config)
    entry = _entry(path, config_files.read(path, _WHAT), server, user)
    return StoredToken(str(entry["token"]), entry.get("origin") == "password") if entry else None


def merges(config: Path, server: str, user: str) -> list[Merge]:
    path = _beside(config)
    listed = _entry(path, config_files.read(path, _WHAT), server, user).get("merged") or ()
    try:
        return [Merge(Path(one["file"]), str(one["token"])) for one in listed]
    except (LookupError, TypeError):
        raise Failure(f"{path} is damaged; delete it, and sign in again") from None


def record_merge(config: Path, server: str, user: str, merge: Merge) -> None:
    path = _beside(config)
    with config_files.editing(path, _WHAT) as raw:
        entry = _entry(path, raw, server, user)
        entry["merged"] = [*(entry.get("merged") or ()), {"file": str(merge.file), "token": merge.token}]


def keep(config: Path, server: str, user: str, held: StoredToken | None) -> None:
    """None forgets the token, and the record of its merges. A new token inherits that record."""
    path = _beside(config)
    with config_files.editing(path, _WHAT) as raw:
        earlier = _entry(path, raw, server, user)
        kept = [one for one in _entries(path, raw) if one is not earlier]
        if held:
            origin = "password" if held.made_here else "given"
            kept.append(earlier | {"server": server, "user": user, "token": held.token, "origin": origin})
        raw |= {"format": FORMAT, "tokens": kept}


def _beside(config: Path) -> Path:
    return config.with_name(f"{config.name}.tokens")


def _entry(path: Path, raw: dict[str, Any], server: str, user: str) -> dict[str, Any]:
    return next(
        (one for one in _entries(path, raw) if (one.get("server"), one.get("user")) == (server, user)), {}
    )


def _entries(path: Path, raw: dict[str, Any]) -> list[dict[str, Any]]:
    if raw and raw.get("format") != str(FORMAT):
        raise Failure(
            f"the format of {path} is not {FORMAT}; a later release of paddlectl may have written it"
        )
    entries = raw.get("tokens") or []
    if not isinstance(entries, list) or not all(
        isinstance(one, dict) and is_sendable(one.get("token")) for one in entries
    ):
        raise Failure(f"{path} is damaged; delete it, and sign in again")
    return entries
