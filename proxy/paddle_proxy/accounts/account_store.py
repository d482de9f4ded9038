"""The store of accounts. Reads come from a watch, and each change is made to the account's latest version."""

import asyncio
import time
import uuid
from collections.abc import Callable
from typing import Literal, NoReturn

from paddle_core import accounts, names
from paddle_core.accounts import Account
from paddle_core.kube.api import Api, Object
from paddle_core.problems import quote, suggest
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.stores import SecretStore, retry_on_conflict

# On a new installation the quota controller takes up to 30 s to learn of TrainingJobs.
PROVISION_SECONDS = 60


class AccountStore(SecretStore[Account]):
    def __init__(self, api: Api, on_change: Callable[[], None]) -> None:
        super().__init__(api, accounts.LABEL, accounts.PREFIX, accounts.from_secret, on_change)
        # What the controller last reported about each account's namespace.
        self.reports: dict[str, str] = {}
        self._changed = asyncio.Event()

    def is_tenant(self, name: str) -> bool:
        """Return whether the controller has made this namespace for an account, and is not removing it."""
        return self.reports.get(name) == accounts.READY and self.all[name].state != "removing"

    async def fresh(self, name: str) -> Account | None:
        """Read the account from the API server, since another replica may have just written it."""
        found = await self._read(name)
        return found[0] if found else None

    async def get(self, name: str) -> Account:
        """Read the account from the API server, or refuse with a 404."""
        return await self.fresh(name) or self._raise_not_found(name)

    async def create(
        self, name: str, kind: Literal["user", "team"], password: str = "", email: str = ""
    ) -> Account:
        """Store a new account, and return once its namespace is ready for jobs."""
        if fault := names.account_name_fault(name):
            raise Refusal(422, fault)
        account = Account(name, uuid.uuid4().hex, kind, int(time.time()), password=password, email=email)
        secret = await self._api.unless(409, "POST", accounts.PATH, accounts.to_secret(account))
        if secret is None:
            raise Refusal(409, _explain_name_conflict(name, await self.fresh(name)), reason="AlreadyExists")
        self.informer.offer(secret)
        if (report := await self._wait_for_namespace(name)) != accounts.READY:
            await self._api.unless(404, "DELETE", accounts.secret_path(name))
            raise Refusal(409, f'"{name}" was not added: {report.removeprefix(accounts.REFUSED)}')
        return account

    async def _wait_for_namespace(self, name: str) -> str:
        """Wait until the controller reports the account's namespace as ready or refused."""
        try:
            async with asyncio.timeout(PROVISION_SECONDS):
                while not (report := self.reports.get(name, "")).startswith(
                    (accounts.READY, accounts.REFUSED)
                ):
                    await self._changed.wait()
        except TimeoutError:
            raise Refusal(
                504,
                f'the account "{name}" is stored, but its namespace is not ready after {PROVISION_SECONDS} s:'
                f" {report or 'is paddle-controller running?'} `paddlectl admin user list` shows when it is",
            ) from None
        return report

    async def update(self, name: str, edit: Callable[[Account], Account]) -> Account:
        """Store what `edit` makes of the account. `edit` may refuse, and runs again after a conflict."""

        async def attempt() -> Account:
            before, metadata = await self._read(name) or self._raise_not_found(name)
            if (after := edit(before)) != before:
                await self._write_secret(name, accounts.to_secret(after, metadata))
            return after

        return await retry_on_conflict(
            attempt, Refusal(409, f'the account "{name}" keeps changing; try again')
        )

    async def _read(self, name: str) -> tuple[Account, Object] | None:
        """Return the account and its Secret's metadata, or None if there is no readable account."""
        secret = await self._api.find(accounts.secret_path(name)) if names.is_dns_label(name) else None
        if secret is None or accounts.LABEL not in secret["metadata"].get("labels", {}):
            return None
        self.informer.offer(secret)
        try:
            return accounts.from_secret(secret), secret["metadata"]
        except ValueError:
            return None

    def _raise_not_found(self, name: str) -> NoReturn:
        raise Refusal(404, f"there is no account {quote(name)}{suggest(name, self.all.keys() - {name})}")

    def _update_cache(self, key: str, secret: Object | None) -> None:
        super()._update_cache(key, secret)
        self.reports.pop(key, None)
        if secret and key in self.all:
            self.reports[key] = accounts.report(secret)
        self._changed.set()
        self._changed.clear()


def _explain_name_conflict(name: str, existing: Account | None) -> str:
    if existing is None:
        return (
            f"the Secret {accounts.PREFIX}{name} in {names.SYSTEM_NAMESPACE} holds that name but no readable"
            " account; mend or delete it with cluster credentials, or choose another name"
        )
    state = "is still being removed" if existing.state == "removing" else "already exists"
    return f'the {existing.kind} "{name}" {state}'
