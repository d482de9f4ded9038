"""What every operation receives first: who is calling, the replica's state, and the audit entry."""

from dataclasses import dataclass

from paddle_proxy.base.audit import AuditEntry
from paddle_proxy.base.calls import Call
from paddle_proxy.base.identities import Caller, Subject, subject_of
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services.proxy_settings import Settings
from paddle_proxy.services.replica_state import State


@dataclass(frozen=True, slots=True)
class Context:
    # Only services read the state. A front end reaches the stores through operations.
    state: State
    settings: Settings
    # It is None on a public route.
    signed_in: Caller | None
    audit: AuditEntry
    # The API server names a write's field manager after this, when the client names none.
    user_agent: str = ""
    # A console page performs several operations, and each gets an audit line of its own, except for the
    # one that the page's route declares.
    in_browser: bool = False
    route_operation: object = None
    # What the running operation was authorized for. It is None outside an operation.
    authorized: Call | None = None

    @property
    def caller(self) -> Caller:
        if self.signed_in is None:
            raise Refusal(401, "you are not signed in")
        return self.signed_in

    @property
    def user(self) -> str:
        return self.caller.name

    @property
    def subject(self) -> Subject:
        """Whom to ask the policy about. An account's groups are read each time, so a stream follows them."""
        caller, accounts = self.caller, self.state.accounts
        if caller.external:
            return accounts.without_held_name(caller.external)
        return subject_of(account) if (account := accounts.all.get(caller.name)) else caller.name

    @property
    def call(self) -> Call:
        assert self.authorized, "only an operation has a call"
        return self.authorized

    def require_account(self, purpose: str) -> None:
        if self.caller.external:
            raise Refusal(
                403,
                f'only a local account can {purpose}, or an SSO account, and "{self.user}" has neither;'
                f" ask {self.settings.sso.contact}",
            )

    def require_local_account(self, purpose: str) -> None:
        if not isinstance(self.subject, str):
            raise Refusal(
                403, f'only a local account can {purpose}, and "{self.user}" signs in through an organisation'
            )
