"""Reads and writes `~/.paddle/config`. It is the 2017 file, plus `format`, `ca` and `auth`."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from paddle_core.problems import quote, suggest
from paddlecloud.config import config_files
from paddlecloud.errors import Error, NotSignedIn

FORMAT = 1
SSO = "sso"

_WHAT = "a PaddleCloud config"
_CURRENT = "current-datacenter"
_KEYS = ("name", "endpoint", "username", "password", "usercert", "userkey", "ca", "auth")


@dataclass(frozen=True)
class Datacenter:
    name: str
    endpoint: str
    username: str = ""
    password: str = field(default="", repr=False)
    usercert: str = ""
    userkey: str = ""
    ca: str = ""
    # This is SSO if the last sign-in was a single sign-on, and otherwise empty.
    auth: str = ""

    @property
    def server(self) -> str:
        return normalize_address(self.endpoint, f"the endpoint of the datacenter {quote(self.name)}")

    def is_at(self, server: str) -> bool:
        try:
            return self.server == server
        except Error:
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
            raise Error(f"choose one of {', '.join(self.all)} with `paddlectl datacenter use`")
        if name not in self.all:
            raise Error(
                f"{self.path} has no datacenter {quote(name)}{suggest(name, self.all)}"
                " (`paddlectl datacenter list` shows them)"
            )
        return self.all[name]


def location() -> Path:
    return Path(os.path.expanduser(os.environ.get("PADDLE_CONFIG") or "~/.paddle/config"))  # noqa: PTH111


def normalize_address(text: str, what: str = "the server's address") -> str:
    """Return the one spelling of a server's address.

    The endpoints of 2017 say http://, but the result is always https://, so no secret is sent without TLS.
    """
    try:
        url = urlsplit(text.strip() if "://" in text else f"https://{text.strip()}")
        plain = re.fullmatch(r"[!-~]+", text.strip()) and not re.search("[@?#]", text)
        if not (plain and url.scheme in ("http", "https") and url.hostname):
            raise ValueError
        host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
        usual = url.port in (None, 443) or (url.scheme, url.port) == ("http", 80)
    except ValueError:
        raise Error(f"{what} must be of the form https://HOST[:PORT][/PATH]") from None
    return f"https://{host}{'' if usual else f':{url.port}'}{url.path.rstrip('/')}"


def read(path: Path) -> Config:
    return _parse(path, config_files.read(path, _WHAT))


def save(path: Path, datacenter: Datacenter, *, current: bool = False) -> None:
    """Add or update one datacenter. Other datacenters, and keys that we do not know, stay as they are."""
    with config_files.edit(path, _WHAT) as raw:
        entries = _entries_to_edit(path, raw)
        if (entry := next((other for other in entries if other["name"] == datacenter.name), None)) is None:
            entries.append(entry := {})
        for key in _KEYS:
            if (value := getattr(datacenter, key)) and value != entry.get(key):
                entry[key] = value
            elif not value and entry.get(key):
                del entry[key]
        if current:
            raw[_CURRENT] = datacenter.name


def remove(path: Path, name: str) -> None:
    with config_files.edit(path, _WHAT) as raw:
        raw["datacenters"] = [entry for entry in _entries_to_edit(path, raw) if entry["name"] != name]
        if raw.get(_CURRENT) == name:
            del raw[_CURRENT]


def _entries_to_edit(path: Path, raw: dict[str, Any]) -> list[dict[str, Any]]:
    """Check the file again under the lock, set its format, and return its list of datacenters."""
    _parse(path, raw)
    entries: list[dict[str, Any]] = raw.get("datacenters") or []
    raw |= {"format": FORMAT, "datacenters": entries}
    return entries


def _parse(path: Path, raw: dict[str, Any]) -> Config:
    if raw.get("format", str(FORMAT)) != str(FORMAT):
        raise Error(f"the format of {path} is not {FORMAT}; a later release of paddlectl may have written it")
    if "contexts" in raw or "clusters" in raw:
        raise Error(f"{path} is a kubeconfig; name it with --kubeconfig or $KUBECONFIG instead")
    if raw and not raw.keys() & {"datacenters", "format", _CURRENT}:
        raise Error(f"{path} is not {_WHAT}: it has no list of `datacenters`")
    entries, current = raw.get("datacenters") or [], raw.get(_CURRENT) or ""
    if not isinstance(entries, list) or not isinstance(current, str):
        raise Error(f"{path} is not {_WHAT}: `datacenters` must be a list, and `{_CURRENT}` a name")
    by_name: dict[str, Datacenter] = {}
    for number, entry in enumerate(entries, 1):
        place = f"{path}: datacenter {number}"
        if not isinstance(entry, dict) or not entry.get("name") or not entry.get("endpoint"):
            raise Error(f"{place} needs a name and an endpoint")
        for key in _KEYS:
            if not isinstance(entry.get(key) or "", str):
                raise Error(f"{place}: {key} must be text; put it in quotes")
        if entry["name"] in by_name:
            raise Error(f"{place} has the name of an earlier one, {quote(entry['name'])}")
        by_name[str(entry["name"])] = Datacenter(**{key: str(entry.get(key) or "") for key in _KEYS})
    return Config(path, str(current) or (next(iter(by_name)) if len(by_name) == 1 else ""), by_name)
