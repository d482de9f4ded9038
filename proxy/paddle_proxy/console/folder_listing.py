"""Where a home's or the public folder's routes are, and what one folder holds."""

import asyncio
import json
import re
from dataclasses import dataclass

from paddle_core.kube.api import Object
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client
from paddle_proxy.console.renderer import url
from paddle_proxy.storage.areas import PUBLIC

# About 20,000 names.
MAX_LISTING_BYTES = 2 * 2**20


@dataclass(frozen=True)
class Listing:
    top: Object
    entries: list[Object]
    whole: bool


def steps(place: str) -> tuple[str, ...]:
    """`place` is a namespace, or PUBLIC."""
    return ("public", "files") if place == PUBLIC else ("namespaces", place, "files")


def download(place: str, path: str) -> str:
    return url("api", *steps(place), "content", path=path)


async def listing(api: api_client.Client, place: str, path: str) -> Listing:
    data = await api.start_of(api_client.own(*steps(place)), MAX_LISTING_BYTES, path=path)
    return await asyncio.to_thread(_read, data)


def _read(data: bytes) -> Listing:
    """Folders come first. The standard library's parser takes a name that is not UTF-8."""
    top, *entries = map(json.loads, data.split(b"\n")[:-1])
    if entries and (failure := entries[-1].get("error")):
        raise Refusal(failure["code"], failure["message"])
    entries.sort(key=lambda one: (one["kind"] != "folder", _naturally(one["path"])))
    return Listing(top, entries, len(data) < MAX_LISTING_BYTES)


def _naturally(name: str) -> str:
    """Puts ckpt-2 before ckpt-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold())
