"""The tokens that go with a config, in a file beside it.

Each is filed under its server and its user, so editing either in the config never sends it elsewhere.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paddlectl import rewriting
from paddlectl.errors import Failure

FORMAT = 1

_WHAT = "a file of tokens"


@dataclass(frozen=True)
class Held:
    token: str = field(repr=False)
    # Whether signing in here made it. One that was pasted in may be in use elsewhere.
    made_here: bool


def is_sendable(token: object) -> bool:
    return isinstance(token, str) and token.isascii() and token.isprintable() and token != ""


def find(config: Path, server: str, user: str) -> Held | None:
    path = _beside(config)
    for entry in _entries(path, rewriting.read(path, _WHAT)):
        if (entry.get("server"), entry.get("user")) == (server, user):
            return Held(str(entry["token"]), entry.get("origin") == "password")
    return None


def keep(config: Path, server: str, user: str, held: Held | None) -> None:
    """None forgets the token."""
    path = _beside(config)
    with rewriting.editing(path, _WHAT) as raw:
        kept = [one for one in _entries(path, raw) if (one.get("server"), one.get("user")) != (server, user)]
        if held:
            origin = "password" if held.made_here else "given"
            kept.append({"server": server, "user": user, "token": held.token, "origin": origin})
        raw |= {"format": FORMAT, "tokens": kept}


def _beside(config: Path) -> Path:
    return config.with_name(f"{config.name}.tokens")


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
