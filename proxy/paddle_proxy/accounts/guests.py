"""The store of guests, who are people with no account.

An outsider has signed in through OIDC. An applicant has asked for an account. Each guest has
one Secret, which is deleted after it expires.
"""

import asyncio
import base64
import hashlib
import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Literal

from paddle_core import accounts, names
from paddle_core.accounts import Token
from paddle_core.kube.api import Api, ApiError, Object, UnreachableError
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import ConflictError, SecretStore, retry_on_conflict

logger = logging.getLogger(__name__)

Kind = Literal["outsider", "applicant"]

FORMAT = 1
LABEL = f"{names.GROUP}/guest"
# No account's name starts like this, so the name in a token shows which store holds the token.
PREFIX = "paddle-guest-"
MAX_GUESTS: dict[Kind, int] = {"outsider": 10_000, "applicant": 1000}
_SWEEP_SECONDS = 300


@dataclass(frozen=True)
class Guest:
    """The stored record of one guest."""

    kind: Kind
    # An outsider's name, or an applicant's e-mail address.
    who: str
    expires: int
    # An outsider's sign-ins, or the links that were mailed to an applicant.
    keys: tuple[Token, ...] = ()
    groups: tuple[str, ...] = ()
    # An applicant chooses these after opening their link. The password is stored as a hash.
    name: str = ""
    password: str = ""


def id_of(kind: Kind, who: str) -> str:
    return PREFIX + hashlib.sha256(f"{kind} {who}".encode()).hexdigest()[:40]


def id_of_person(key: str) -> str:
    """Return the ID of the outsider whose `Identity.key` this is."""
    return PREFIX + key


def encode(guest: Guest) -> dict[str, str]:
    return {"guest.json": base64.b64encode(json.dumps({"format": FORMAT, **asdict(guest)}).encode()).decode()}


def decode(secret: Object) -> Guest:
    """Read a guest from its Secret. Raise ValueError for a record that this release cannot read."""
    try:
        record = json.loads(base64.b64decode(secret["data"]["guest.json"]))
        if (version := record.pop("format")) == FORMAT:
            keys = tuple(Token(**key) for key in record["keys"])
            guest = Guest(**record | {"keys": keys, "groups": tuple(record["groups"])})
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise ValueError("it holds no record of a guest") from None
    if version != FORMAT:
        raise ValueError(f"its format is not {FORMAT}; a later release may have written it")
    texts = [guest.kind, guest.who, guest.name, guest.password, *guest.groups, *(key.sha256 for key in keys)]
    times = [guest.expires, *(moment for key in keys for moment in (key.created, key.expires))]
    if not (
        all(isinstance(text, str) and text.isprintable() for text in texts)
        and all(type(moment) is int and 0 <= moment < accounts.LAST_TIME for moment in times)
        and guest.kind in MAX_GUESTS
    ):
        raise ValueError("a field of its record has an impossible value")
    return guest


class GuestStore(SecretStore[Guest]):
    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        # A guest's ID is the whole name of its Secret.
        super().__init__(api, LABEL, "", decode, on_change)

    def of_kind(self, kind: Kind) -> dict[str, Guest]:
        """Return the unexpired guests of one kind, by ID."""
        now = time.time()
        return {key: guest for key, guest in self.all.items() if guest.kind == kind and guest.expires > now}

    async def fresh(self, guest_id: str) -> Guest | None:
        """Read the guest from the API server, since another replica may have just written it."""
        return (await self._read(guest_id))[0]

    async def update(self, guest_id: str, edit: Callable[[Guest | None], Guest | None]) -> None:
        """Store what `edit` makes of the guest.

        None stands for no guest, both as its argument and as its result. `edit` may refuse, and runs again
        after a conflict.
        """

        async def attempt() -> None:
            before, metadata = await self._read(guest_id)
            if (after := edit(before)) is None:
                if metadata:
                    await self._delete(guest_id, metadata)
            elif after != before:
                if not metadata and len(self.of_kind(after.kind)) >= MAX_GUESTS[after.kind]:
                    raise Refusal(503, "too many people are signing in or up; tell an admin", retry_after=60)
                metadata = metadata | {"name": guest_id, "labels": {LABEL: after.kind}}
                secret = {"apiVersion": "v1", "kind": "Secret", "type": LABEL, "data": encode(after)}
                await self._write_secret(guest_id, secret | {"metadata": metadata})

        await retry_on_conflict(attempt, Refusal(409, "the record of this sign-in keeps changing; try again"))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await self.sweep()
            except (ApiError, UnreachableError, Refusal) as error:
                logger.warning("cannot remove expired sign-ins: %s", error)

    async def sweep(self) -> None:
        """Delete the expired guests. `update` reads each as None, and storing None deletes it."""
        for guest_id in [key for key, guest in self.all.items() if guest.expires <= time.time()]:
            await self.update(guest_id, lambda guest: guest)

    async def _delete(self, guest_id: str, metadata: Object) -> None:
        options = {"preconditions": {"resourceVersion": metadata["resourceVersion"]}}
        try:
            await self._api.call("DELETE", self._path(guest_id), options)
        except ApiError as error:
            if error.code in (404, 409):
                raise ConflictError from None
            raise
        # The watch reports the deletion a moment later, but the very next request must already be refused.
        self._on_event({"metadata": metadata}, None)

    async def _read(self, guest_id: str) -> tuple[Guest | None, Object]:
        """Return the guest, or None if it has expired, and the metadata of its Secret."""
        if not (guest_id.startswith(PREFIX) and names.is_dns_label(guest_id)):
            return None, {}
        guest, metadata = await self._read_record(guest_id)
        return guest if guest and guest.expires > time.time() else None, metadata
