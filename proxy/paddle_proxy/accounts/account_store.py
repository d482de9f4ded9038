"""The store of accounts. Reads come from a watch, and each change is made to the account's latest version."""

import asyncio
import contextlib
import dataclasses
import time
import uuid
from collections.abc import Callable
from typing import Literal, NoReturn

from paddle_core import accounts, names
from paddle_core.accounts import Account
from paddle_core.kube.api import Api, Object
from paddle_core.problems import quote, suggest
from paddle_proxy.base.identities import ExternalUser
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
        # The names of the SSO accounts, by their person's key and by each `oidc:` name that they hold.
        self._sso_index: dict[str, set[str]] = {}

    def is_tenant(self, name: str) -> bool:
        """Return whether the controller has made this namespace for an account, and is not removing it."""
        return self.reports.get(name) == accounts.READY and self.all[name].state != "removing"

    async def fresh(self, name: str) -> Account | None:
        """Read the account from the API server, since another replica may have just written it."""
        found = await self._read(name)
        return found[0] if found else None

    def of_person(self, key: str) -> Account | None:
        """Return the account of the person with this `Identity.key`."""
        return self._find_indexed(key)

    def holder_of(self, name: str) -> Account | None:
        """Return the account that had this `oidc:` name first."""
        return self._find_indexed(name)

    def without_held_name(self, user: ExternalUser) -> ExternalUser:
        """Keep a person who has no account from the rights of an account that had their name first."""
        return dataclasses.replace(user, deny_only=(user.name,)) if self.holder_of(user.name) else user

    async def fresh_of_person(self, key: str) -> Account | None:
        """Look for the person's account in the API server, since another replica may have just made it."""
        query = {"labelSelector": f"{accounts.PERSON_LABEL}={key}"}
        listed = await self._api.call("GET", accounts.PATH, query=query)
        for secret in listed["items"]:
            name = secret["metadata"]["name"].removeprefix(accounts.PREFIX)
            # A second account would let its owner past whatever the unreadable one says, such as "disabled".
            if await self.fresh(name) is None and await self._api.find(accounts.secret_path(name)):
                raise Refusal(409, f'the record of your account, "{name}", cannot be read; tell an admin')
        return (account := self.of_person(key)) and await self.fresh(account.name)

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
        if not await self.add(account):
            raise Refusal(409, _explain_name_conflict(name, await self.fresh(name)), reason="AlreadyExists")
        report = await self.wait_for_report(account, PROVISION_SECONDS)
        if report.startswith(accounts.REFUSED):
            await self.discard(account)
            raise Refusal(409, f'"{name}" was not added: {report.removeprefix(accounts.REFUSED)}')
        if report != accounts.READY:
            raise Refusal(
                504,
                f'the account "{name}" is stored, but its namespace is not ready after {PROVISION_SECONDS} s:'
                f" {report or 'is paddle-controller running?'} `paddlectl admin user list` shows when it is",
            )
        return account

    async def add(self, account: Account) -> bool:
        """Store a new account, and return whether its name was free."""
        if secret := await self._api.unless(409, "POST", accounts.PATH, accounts.to_secret(account)):
            self.informer.offer(secret)
        return secret is not None

    async def wait_for_report(self, account: Account, seconds: float) -> str:
        """Return the controller's report on the namespace once it is final, or else when the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._report_on(account).startswith((accounts.READY, accounts.REFUSED)):
                    await self._changed.wait()
        return self._report_on(account)

    async def discard(self, account: Account) -> None:
        """Delete the record of a new account whose namespace was refused."""
        if (found := await self._read(account.name)) and found[0].id == account.id:
            options = {"preconditions": {"uid": found[1]["uid"]}}
            await self._api.unless(404, "DELETE", accounts.secret_path(account.name), options)

    def _report_on(self, account: Account) -> str:
        if (stored := self.all.get(account.name)) is None or stored.id != account.id:
            return f"{accounts.REFUSED}its record was deleted"
        return self.reports[account.name]

    def _find_indexed(self, key: str) -> Account | None:
        """Two accounts share a key only briefly, or after a restore. Every replica then picks the same."""
        return min(
            (self.all[name] for name in self._sso_index.get(key, ())),
            key=lambda each: (self.reports[each.name].startswith(accounts.REFUSED), each.created, each.name),
            default=None,
        )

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
        for entry in _index_keys(self.all.get(key)):
            self._sso_index[entry].discard(key)
            if not self._sso_index[entry]:
                del self._sso_index[entry]
        super()._update_cache(key, secret)
        for entry in _index_keys(self.all.get(key)):
            self._sso_index.setdefault(entry, set()).add(key)
        self.reports.pop(key, None)
        if secret and key in self.all:
            self.reports[key] = accounts.report(secret)
        self._changed.set()
        self._changed.clear()


def _index_keys(account: Account | None) -> set[str]:
    return {account.sso.key, *account.sso.held_names} if account and account.sso else set()


def _explain_name_conflict(name: str, existing: Account | None) -> str:
    if existing is None:
        return (
            f"the Secret {accounts.PREFIX}{name} in {names.SYSTEM_NAMESPACE} holds that name but no readable"
            " account; mend or delete it with cluster credentials, or choose another name"
        )
    state = "is still being removed" if existing.state == "removing" else "already exists"
    return f'the {existing.kind} "{name}" {state}'
