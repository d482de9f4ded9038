"""The admin's operations: users, teams, sign-ups, quotas, the policy and usage."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypeVar

from paddle_core import names
from paddle_core.problems import quote, suggest
from paddlecloud import (
    argument_types,
    policy_ancestry,
    policy_drafts,
    policy_export,
    policy_reports,
    records,
    text_files,
    tokens,
)
from paddlecloud.admin_records import (
    CaseResult,
    Decision,
    JobUsage,
    Member,
    PasswordLink,
    Policy,
    PolicyChange,
    Quota,
    Revision,
    SignUp,
    Team,
    Usage,
    User,
)
from paddlecloud.connection import Connection, Object, route
from paddlecloud.errors import Error, NotFound, RefusedWithCauses
from paddlecloud.policy_reports import Access, PolicyEffect
from paddlecloud.text_files import TextFile
from paddlecloud.tokens import NewToken, Tokens
from paddlecloud.usage import period_query

_R = TypeVar("_R")
_Amount = int | float | str | None
_Account = TypeVar("_Account", User, Team)

_REMOVAL_SECONDS = 300


@argument_types.checked
class Admin:
    """The operations that the shipped policy allows only to admins. Their warnings go to `on_progress`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def users(self) -> list[User]:
        return self._list(User, route("users"))

    def user(self, name: str) -> User:
        return _find_account(self.users(), "user", name)

    def add_user(self, name: str, *, password: str = "", seconds: int = tokens.DEFAULT_SECONDS) -> NewToken:
        """Add a user, wait for their namespace, and return their first token, which lasts for `seconds`."""
        body = {"name": check_account_name(name), "password": password, "seconds": seconds}
        return tokens.read_new_token(self._connection, self._call("POST", route("users"), body))

    def invite_user(self, name: str, *, email: str = "") -> PasswordLink:
        """Add a user who chooses their own password. `email` gets the link, and later password resets."""
        return self._password_link(route("invitations"), {"name": check_account_name(name), "email": email})

    def reset_password(self, name: str) -> PasswordLink:
        """Make a link at which a user chooses a new password."""
        return self._password_link(_account_route("users", name, "password-link"), None)

    def set_password(self, name: str, password: str) -> None:
        if not password:
            raise Error("the password is empty")
        self._call("PATCH", _account_route("users", name), {"password": password})

    def disable_user(self, name: str) -> None:
        """Shut a user out at once. Their jobs keep running."""
        self._call("PATCH", _account_route("users", name), {"state": "disabled"})

    def enable_user(self, name: str) -> None:
        """Let a disabled user in again, with the tokens that they had."""
        self._call("PATCH", _account_route("users", name), {"state": "active"})

    def remove_user(self, user: str | User, *, wait: bool = True) -> None:
        """Remove a user, with their namespace, jobs and policy lines.

        Given a `User`, this leaves alone a later account of the same name.
        """
        self._remove("user", self.user(user) if isinstance(user, str) else user, self.users, wait)

    def tokens(self, user: str) -> Tokens:
        return Tokens(self._connection, check_account_name(user))

    def sign_ups(self) -> list[SignUp]:
        """List the requests for an account that wait for an admin."""
        return self._list(SignUp, route("sign-ups"))

    def approve_sign_up(self, sign_up: str | SignUp) -> str:
        """Add the user who asked, and return their name. A request may be given by its name or its ID."""
        request = self._find_sign_up(sign_up)
        # The proxy refuses if the request has come to ask for another name than the admin saw.
        body = {"name": request.name}
        return str(self._call("POST", route("sign-ups", request.id, "approve"), body)["name"])

    def decline_sign_up(self, sign_up: str | SignUp) -> None:
        self._call("DELETE", route("sign-ups", self._find_sign_up(sign_up).id))

    def teams(self) -> list[Team]:
        return self._list(Team, route("teams"))

    def team(self, name: str) -> Team:
        return _find_account(self.teams(), "team", name)

    def add_team(self, name: str) -> None:
        """Add a team, and wait for its namespace."""
        self._call("POST", route("teams"), {"name": check_account_name(name)})

    def remove_team(self, team: str | Team, *, wait: bool = True) -> None:
        """Remove a team, with its namespace, jobs and policy lines.

        Given a `Team`, this leaves alone a later account of the same name.
        """
        self._remove("team", self.team(team) if isinstance(team, str) else team, self.teams, wait)

    def members(self, team: str) -> list[Member]:
        return self._list(Member, _account_route("teams", team, "members"))

    def add_member(self, team: str, user: str, *, role: str = "member") -> Member:
        """Give a user or a group a role in a team. The role may be written with or without `role:`."""
        body = {"name": user, "role": _full_role(role)}
        return records.from_json(Member, self._call("POST", _account_route("teams", team, "members"), body))

    def remove_member(self, team: str, user: str, *, role: str | None = None) -> None:
        """Take one role in a team from a user, or by default all of them."""
        query = {"member": user} | ({} if role is None else {"role": _full_role(role)})
        self._call("DELETE", _account_route("teams", team, "members"), query=query)

    def quota(self, name: str) -> Quota:
        """Return the quota of a user's or a team's namespace."""
        return records.from_json(Quota, self._call("GET", _account_route("quotas", name)))

    def set_quota(self, name: str, values: Mapping[str, _Amount | Mapping[str, Any]]) -> Quota:
        """Set some keys of a namespace's quota, as in limits.yaml. None puts a key back to the default.

        The key "resources" takes a mapping, whose entries are set one by one in the same way. So does
        "share", as in {"share": {"weight": 2, "guaranteed": {"gpus": 8}}}.
        """
        body = {key: dict(value) if isinstance(value, Mapping) else value for key, value in values.items()}
        try:
            answer = self._call("PATCH", _account_route("quotas", name), body)
        except RefusedWithCauses as refusal:
            raise refusal.by_key(f"the quota of {name} was not changed") from None
        return records.from_json(Quota, answer)

    def policy(self, revision: int | None = None) -> Policy:
        """Return the policy and the limits that are in force, or those of an earlier revision."""
        answer = self._connection.call(
            "GET", route("policy"), query={"revision": str(revision)} if revision else None
        )
        if answer["fault"] and not revision:
            self._connection.reporter.warn(
                f"the ConfigMap in the cluster is broken, so this last good revision holds: {answer['fault']}"
            )
        return records.from_json(Policy, answer)

    def apply_policy(
        self,
        files: Mapping[str, str],
        *,
        bases: Mapping[str, str] | None = None,
        note: str = "",
        dry_run: bool = False,
        force: bool = False,
    ) -> PolicyChange:
        """Put new texts of policy.csv, limits.yaml or tests.yaml in force. The others stay as they are.

        The proxy refuses to undo somebody else's change, unless `force` is given. `bases` has the digests of
        the texts that the new ones started from, and makes it refuse after any later change to those files.
        """
        body = {"files": dict(files), "bases": dict(bases or {}), "force": force, "note": note}
        if ancestry := policy_ancestry.describe(files):
            body["ancestry"] = ancestry
        query = {"dryRun": "All"} if dry_run else None
        with policy_drafts.locate_faults(files):
            answer = self._connection.call("PUT", route("policy"), body, query=query)
        return _read_policy_change(self._connection, answer, policy_drafts.sources_of(files))

    def read_policy(self, path: str | os.PathLike[str]) -> Mapping[str, str]:
        """Read a folder or one file into a draft, for `apply_policy` and the other methods that take one."""
        return policy_drafts.read([Path(path)])

    def save_policy(
        self, folder: str | os.PathLike[str], *, revision: int | None = None, overwrite: bool = False
    ) -> list[Path]:
        """Write the policy's files into a folder. A file that differs is replaced only with `overwrite`."""
        return policy_export.write(self.policy(revision), Path(folder), overwrite=overwrite)

    def policy_history(self) -> list[Revision]:
        """List the kept revisions, the oldest first."""
        return self._list(Revision, route("policy", "revisions"))

    def rollback_policy(self, revision: int | None = None, *, dry_run: bool = False) -> PolicyChange:
        """Put an earlier revision in force as a new one. The default is the one before the last."""
        query = {"dryRun": "All"} if dry_run else None
        answer = self._connection.call(
            "POST", route("policy", "rollback"), {"revision": revision or 0}, query=query
        )
        return _read_policy_change(self._connection, answer, {})

    def check_access(
        self,
        user: str,
        verb: str,
        resource: str,
        *,
        namespace: str = "",
        groups: Sequence[str] = (),
        files: Mapping[str, str] | None = None,
    ) -> Decision:
        """Ask whether a user may do something. `groups` are those of an oidc: or cert: user.

        `files` is a draft, whose texts are asked in place of those in force.
        """
        query = {"user": user, "verb": verb, "resource": resource, "namespace": namespace}
        query |= {"groups": ",".join(group.replace(",", "%2C") for group in groups)} if groups else {}
        if files:
            return records.from_json(Decision, policy_reports.ask(self._connection, "check", query, files))
        return records.from_json(Decision, self._call("GET", route("policy", "check"), query=query))

    def who_can(
        self, verb: str, resource: str, *, namespace: str = "", files: Mapping[str, str] | None = None
    ) -> list[Access]:
        """List who may do something in a namespace, or in any, by the policy in force or a draft."""
        question = {"verb": verb, "resource": resource, "namespace": namespace}
        answer = policy_reports.ask(self._connection, "who-can", question, files or {})
        return [records.from_json(Access, item) for item in answer["items"]]

    def policy_effect(self, files: Mapping[str, str]) -> PolicyEffect:
        """Say who would gain or lose access under a draft, and which jobs and quotas would be over it."""
        return records.from_json(PolicyEffect, policy_reports.ask(self._connection, "effect", {}, files))

    def test_policy(self, files: Mapping[str, str] | None = None) -> list[CaseResult]:
        """Run the cases of tests.yaml. `files` is a draft, and a file that it lacks is the one in force."""
        answer = policy_reports.ask(self._connection, "test", {}, files or {})
        return [records.from_json(CaseResult, result) for result in answer["results"]]

    def usage(
        self,
        *,
        start: date | None = None,
        end: date | None = None,
        by: Literal["day", "month", "year", "total"] = "total",
        namespace: str = "",
    ) -> list[Usage]:
        """Return CPU-hours and GPU-hours by period and namespace.

        The default is this month so far, in UTC.
        """
        query = period_query(start, end, by) | ({"namespace": namespace} if namespace else {})
        return self._list(Usage, route("usage"), query)

    def current_usage(self) -> list[JobUsage]:
        """Return what each job's pods hold at present."""
        return self._list(JobUsage, route("usage", "now"))

    def _call(
        self, method: str, path: str, body: Object | None = None, query: Mapping[str, str] | None = None
    ) -> Object:
        answer = self._connection.call(method, path, body, query=query)
        for warning in answer.get("warnings", ()):
            self._connection.reporter.warn(warning)
        return answer

    def _list(self, kind: type[_R], path: str, query: Mapping[str, str] | None = None) -> list[_R]:
        return [records.from_json(kind, item) for item in self._call("GET", path, query=query)["items"]]

    def _password_link(self, path: str, body: Object | None) -> PasswordLink:
        answer = self._call("POST", path, body)
        return records.from_json(
            PasswordLink, answer | {"url": self._connection.settings.server + answer["target"]}
        )

    def _find_sign_up(self, sign_up: str | SignUp) -> SignUp:
        """Find a request by its ID, or by its name if no other request has that name."""
        if isinstance(sign_up, SignUp):
            return sign_up
        waiting = self.sign_ups()
        # A visitor chooses the name, so a name must not be able to stand in for another request's ID.
        matches = [request for request in waiting if request.id == sign_up]
        matches = matches or [request for request in waiting if request.name == sign_up]
        if not matches:
            advice = suggest(sign_up, (request.name for request in waiting))
            raise NotFound(f"there is no sign-up request for {quote(sign_up)}{advice}")
        if matches[1:]:
            choices = ", ".join(f"{request.id} ({request.email})" for request in matches)
            raise Error(f"several requests ask for the name {quote(sign_up)}; give the ID of one: {choices}")
        return matches[0]

    def _remove(
        self, kind: str, account: _Account, list_all: Callable[[], list[_Account]], wait: bool
    ) -> None:
        # The ID keeps this from removing another account that has since taken the name.
        self._call("DELETE", _account_route(f"{kind}s", account.name), query={"id": account.id})
        deadline = time.monotonic() + _REMOVAL_SECONDS
        while wait and any(other.id == account.id for other in list_all()):
            if time.monotonic() > deadline:
                raise Error(
                    f"{account.name} is shut out, but the namespace is still being deleted; see `{kind} list`"
                )
            time.sleep(0.3)


def check_account_name(name: str) -> str:
    """Return the name of a user or a team. It goes into a URL, so it is checked before it is sent."""
    if fault := names.account_name_fault(name):
        raise Error(fault)
    return name


def _account_route(collection: str, name: str, *steps: str) -> str:
    return route(collection, check_account_name(name), *steps)


def _find_account(accounts: list[_Account], kind: str, name: str) -> _Account:
    by_name = {account.name: account for account in accounts}
    if name not in by_name:
        raise NotFound(f"there is no {kind} {quote(name)}{suggest(name, by_name)}")
    return by_name[name]


def _full_role(role: str) -> str:
    return f"role:{role.removeprefix('role:')}"


def _read_policy_change(connection: Connection, answer: Object, sent: Mapping[str, TextFile]) -> PolicyChange:
    files = {name: TextFile(name, text) for name, text in answer["files"].items()} | dict(sent)
    for cause in answer["warnings"]:
        connection.reporter.warn_at(text_files.locate_cause(cause, files))
    return records.from_json(PolicyChange, answer)
