"""The store of published links. Each namespace has one Secret, which holds the hash of each link's key."""

import base64
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from paddle_core import accounts, names
from paddle_core.kube.api import Api, Object
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import SecretStore, retry_on_conflict

FORMAT = 1
LABEL = f"{names.GROUP}/links"
PREFIX = "links-"
MAX_LINKS = 100
DEFAULT_SECONDS = 7 * 86_400
MAX_SECONDS = 90 * 86_400


@dataclass(frozen=True)
class Link:
    """A published link.

    `home_id` and `maker_id` are account IDs, so a later holder of a name inherits nothing.
    """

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
    """Read the links from their Secret. Raise ValueError for a record that this release cannot read."""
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


class LinkStore(SecretStore[list[Link]]):
    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        super().__init__(api, LABEL, PREFIX, decode, on_change)

    async def fresh(self, namespace: str) -> list[Link]:
        """Read the unexpired links from the API server, since another replica may have just written."""
        return (await self._read(namespace))[0]

    async def update(self, namespace: str, edit: Callable[[list[Link]], list[Link]]) -> None:
        """Store what `edit` makes of the unexpired links. It may refuse, and runs again after a conflict."""

        async def attempt() -> None:
            before, metadata = await self._read(namespace)
            secret = {"apiVersion": "v1", "kind": "Secret", "type": LABEL, "data": encode(edit(before))}
            account = (await self._api.call("GET", accounts.secret_path(namespace)))["metadata"]
            # With this owner, Kubernetes deletes the links along with the account.
            owner = {"apiVersion": "v1", "kind": "Secret", "name": account["name"], "uid": account["uid"]}
            ours = {"name": PREFIX + namespace, "labels": {LABEL: "true"}, "ownerReferences": [owner]}
            await self._write_secret(namespace, secret | {"metadata": metadata | ours})

        await retry_on_conflict(attempt, Refusal(409, f'the links of "{namespace}" keep changing; try again'))

    async def _read(self, namespace: str) -> tuple[list[Link], Object]:
        links, metadata = await self._read_record(namespace)
        return [link for link in links or () if link.expires > time.time()], metadata
