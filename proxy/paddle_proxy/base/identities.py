"""Who is calling, as a checked credential says."""

from collections.abc import Iterable
from dataclasses import dataclass

from paddle_core.accounts import LAST_TIME, Token
from paddle_proxy.base import subjects
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.subjects import ExternalUser

MAX_GROUPS = 500


@dataclass(frozen=True)
class Caller:
    """An authenticated user. For an ID token or a certificate, `token` holds only its digest and expiry."""

    name: str
    token: Token
    # It is set for a user with no account here, who signs in through OIDC or with a certificate.
    external: ExternalUser | None = None
    # For an external user in the console, the id of the record that stores their session.
    guest_id: str = ""

    @property
    def groups(self) -> tuple[str, ...]:
        return self.external.groups if self.external else ()


@dataclass(frozen=True)
class Identity:
    """The holder of an ID token or a client certificate."""

    outsider: ExternalUser
    expires: int


def identity(source: str, name: str, groups: Iterable[str], expires: float) -> Identity:
    """Too many groups are refused and not truncated, because a dropped group might have a deny rule."""
    spelled = subjects.spell(source, name)
    if not name or len(spelled) > subjects.MAX_NAME:
        raise Refusal(401, f"your name is empty, or longer than {subjects.MAX_NAME} characters")
    spelled_groups = sorted({subjects.spell(f"group:{source}", group) for group in groups if group})
    if len(spelled_groups) > MAX_GROUPS:
        raise Refusal(401, f"you are in more than {MAX_GROUPS} groups; ask an admin to have fewer sent")
    return Identity(ExternalUser(spelled, tuple(spelled_groups)), int(min(expires, LAST_TIME - 1)))
