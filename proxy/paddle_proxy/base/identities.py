"""What a checked credential says of its holder."""

from collections.abc import Iterable
from dataclasses import dataclass

from paddle_core.accounts import LAST_TIME
from paddle_proxy.base import subjects
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.base.subjects import ExternalUser

MAX_GROUPS = 500


@dataclass(frozen=True)
class Identity:
    outsider: ExternalUser
    expires: int


def identity(source: str, name: str, groups: Iterable[str], expires: float) -> Identity:
    """Too many groups are refused and never cut short, since one left out might carry a deny."""
    spelled = subjects.spell(source, name)
    if not name or len(spelled) > subjects.MAX_NAME:
        raise Refusal(401, f"your name is empty, or longer than {subjects.MAX_NAME} characters")
    held = sorted({subjects.spell(f"group:{source}", group) for group in groups if group})
    if len(held) > MAX_GROUPS:
        raise Refusal(401, f"you are in more than {MAX_GROUPS} groups; ask an admin to have fewer sent")
    return Identity(ExternalUser(spelled, tuple(held)), int(min(expires, LAST_TIME - 1)))
