"""`~/.paddle/config`: the 2017 file, to which we add only `format` and each datacenter's `ca`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paddle_core.problems import quote, suggest
from paddlectl import config_files
from paddlectl.errors import Failure, NotSignedIn

FORMAT = 1

_WHAT = "a PaddleCloud config"
_CURRENT = "current-datacenter"
_KEYS = ("name", "endpoint", "username", "password", "usercert", "userkey", "ca")


@dataclass(frozen=True)
class Datacenter:
    name: str
    endpoint: str
    username: str = ""
    password: str = field(default="", repr=False)
    usercert: str = ""
    userkey: str = ""
    ca: str = ""

    @property
    def server(self) -> str:
        return address(self.endpoint, f"the endpoint of the datacenter {quote(self.name)}")

    def is_at(self, server: str) -> bool:
        try:
            return self.server == server
        except Failure:
            return False


@dataclass(frozen=True)
class Config:
    path: Path
    current: str
    all: dict[str, Datacenter]

    def choose(self, name: str | None = None) -> Datacenter:
        if not self.all:
            raise NotSignedIn(f"{self.path} names no datacenter; run `paddlectl login SERVER`")
        if not (name := name or self.current):
            raise Failure(f"choose one of {', '.join(self.all)} with `paddlectl datacenter use`")
        if name not in self.all:
            raise Failure(
                f"{self.path} has no datacenter {quote(name)}{suggest(name, self.all)}"
                " (`paddlectl datacenter list` shows them)"
            )
        return self.all[name]


def location() -> Path:
    return Path(os.path.expanduser(os.environ.get("PADDLE_CONFIG") or "~/.paddle/config"))  # noqa: PTH111


def address(text: str, what: str = "the server's address") -> str:
    """One spelling for each server. 2017 endpoints say http://, but no secret is sent without TLS."""
    try:
        url = urlsplit(text.strip() if "://" in text else f"https://{text.strip()}")
        plain = re.fullmatch(r"[!-~]+", text.strip()) and not re.search("[@?#]", text)
        if not (plain and url.scheme in ("http", "https") and url.hostname):
            raise ValueError
        host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
        usual = url.port in (None, 443) or (url.scheme, url.port) == ("http", 80)
    except ValueError:
        raise Failure(f"{what} must be of the form https://HOST[:PORT]") from None
    return f"https://{host}{'' if usual else f':{url.port}'}{url.path.rstrip('/')}"


def read(path: Path) -> Config:
    return _parse(path, config_files.read(path, _WHAT))


def save(path: Path, wanted: Datacenter, *, current: bool = False) -> None:
    """Other datacenters, and keys that we do not know, stay as they are."""
    with config_files.editing(path, _WHAT) as raw:
        entries = _entries(path, raw)
        if (entry := next((one for one in entries if one["name"] == wanted.name), None)) is None:
            entries.append(entry := {})
        for key in _KEYS:
            if (value := getattr(wanted, key)) and value != entry.get(key):
                entry[key] = value
            elif not value and entry.get(key):
                del entry[key]
        if current:
            raw[_CURRENT] = wanted.name


def remove(path: Path, name: str) -> None:
    with config_files.editing(path, _WHAT) as raw:
        raw["datacenters"] = [one for one in _entries(path, raw) if one["name"] != name]
        if raw.get(_CURRENT) == name:
            del raw[_CURRENT]


def _entries(path: Path, raw: dict[str, Any]) -> list[dict[str, Any]]:
    """Checks the file again under the lock, and stamps it."""
    _parse(path, raw)
    entries: list[dict[str, Any]] = raw.get("datacenters") or []
    raw |= {"format": FORMAT, "datacenters": entries}
    return entries


def _parse(path: Path, raw: dict[str, Any]) -> Config:
    if raw.get("format", str(FORMAT)) != str(FORMAT):
        raise Failure(
            f"the format of {path} is not {FORMAT}; a later release of paddlectl may have written it"
        )
    if "contexts" in raw or "clusters" in raw:
        raise Failure(f"{path} is a kubeconfig; name it with --kubeconfig or $KUBECONFIG instead")
    if raw and not raw.keys() & {"datacenters", "format", _CURRENT}:
        raise Failure(f"{path} is not {_WHAT}: it has no list of `datacenters`")
    entries, current = raw.get("datacenters") or [], raw.get(_CURRENT) or ""
    if not isinstance(entries, list) or not isinstance(current, str):
        raise Failure(f"{path} is not {_WHAT}: `datacenters` must be a list, and `{_CURRENT}` a name")
    found: dict[str, Datacenter] = {}
    for number, entry in enumerate(entries, 1):
        place = f"{path}: datacenter {number}"
        if not isinstance(entry, dict) or not entry.get("name") or not entry.get("endpoint"):
            raise Failure(f"{place} needs a name and an endpoint")
        for key in _KEYS:
            if not isinstance(entry.get(key) or "", str):
                raise Failure(f"{place}: {key} must be text; put it in quotes")
        if entry["name"] in found:
            raise Failure(f"{place} has the name of an earlier one, {quote(entry['name'])}")
        found[str(entry["name"])] = Datacenter(**{key: str(entry.get(key) or "") for key in _KEYS})
    return Config(path, str(current) or (next(iter(found)) if len(found) == 1 else ""), found)
