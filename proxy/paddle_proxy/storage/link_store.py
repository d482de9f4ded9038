"""Published links: one Secret for each namespace, which holds the hash of each link's key."""

import base64
import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from paddle_core import accounts, names
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer
from paddle_proxy.base.refusals import Refusal

logger = logging.getLogger(__name__)

FORMAT = 1
LABEL = f"{names.GROUP}/links"
PREFIX = "links-"
MAX_LINKS = 100
DEFAULT_SECONDS = 7 * 86_400
MAX_SECONDS = 90 * 86_400
_ATTEMPTS = 20


@dataclass(frozen=True)
class Link:
    """The two ids are of accounts, so that a later holder of either name inherits nothing."""

    sha256: str
    path: str
    home_id: str
    maker: str
    maker_id: str
    created: int
    expires: int

    @property
    def id(self) -> str:
        return self.sha256[:10]


def encode(links: list[Link]) -> dict[str, str]:
    record = json.dumps({"format": FORMAT, "links": [asdict(link) for link in links]}, ensure_ascii=False)
    return {"links.json": base64.b64encode(record.encode()).decode()}


def decode(secret: Object) -> list[Link]:
    """Raises ValueError for a record that this release cannot read."""
    try:
        record = json.loads(base64.b64decode(secret["data"]["links.json"]))
        links = [Link(**link) for link in record["links"]] if record["format"] == FORMAT else None
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ValueError("it holds no record of links") from None
    if links is None:
        raise ValueError(f"its format is not {FORMAT}; a later release may have written it")
    for link in links:
        if any(type(getattr(link, name)) is not kind for name, kind in Link.__annotations__.items()):
            raise ValueError("a field of its record has an impossible value")
    return links


class LinkStore:
    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        self.informer = Informer(api, accounts.PATH, self._changed, labelSelector=LABEL)
        self.all: dict[str, list[Link]] = {}
        self._api = api
        self._on_change = on_change

    async def fresh(self, namespace: str) -> list[Link]:
        """From the API server, since another replica may have written a moment ago."""
        return (await self._read(namespace))[0]

    async def update(self, namespace: str, edit: Callable[[list[Link]], list[Link]]) -> None:
        """`edit` gets the unexpired links. It is called again if they change meanwhile, and may refuse."""
        for _ in range(_ATTEMPTS):
            before, metadata = await self._read(namespace)
            body = {"apiVersion": "v1", "kind": "Secret", "type": LABEL, "data": encode(edit(before))}
            owner = await self._api.call("GET", accounts.secret_path(namespace))
            # Kubernetes then deletes the record along with the account.
            reference = {"apiVersion": "v1", "kind": "Secret"} | {
                key: owner["metadata"][key] for key in ("name", "uid")
            }
            own = {"name": PREFIX + namespace, "labels": {LABEL: "true"}, "ownerReferences": [reference]}
            method, path = ("PUT", _path(namespace)) if metadata else ("POST", accounts.PATH)
            if secret := await self._api.unless(409, method, path, body | {"metadata": metadata | own}):
                self.informer.offer(secret)
                return
        raise Refusal(409, f'the links of "{namespace}" keep changing; try again')

    async def _read(self, namespace: str) -> tuple[list[Link], Object]:
        if (secret := await self._api.find(_path(namespace))) is None:
            return [], {}
        try:
            links = decode(secret)
        except ValueError as error:
            raise Refusal(409, f"the Secret {PREFIX}{namespace} cannot be used: {error}") from None
        self.informer.offer(secret)
        return [link for link in links if link.expires > time.time()], secret["metadata"]

    def _changed(self, old: Object | None, new: Object | None) -> None:
        name = (new or old or {})["metadata"]["name"]
        self.all.pop(name.removeprefix(PREFIX), None)
        if new:
            try:
                self.all[name.removeprefix(PREFIX)] = decode(new)
            except ValueError as error:
                logger.error("ignoring the Secret %s: %s", name, error)
        self._on_change()


def _path(namespace: str) -> str:
    return f"{accounts.PATH}/{PREFIX}{namespace}"
