"""The forms that a user's page and a team's page share: the quota, and removal."""

from dataclasses import dataclass

from paddle_proxy.base.calls import POLICY
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.services import teams


@dataclass(frozen=True)
class QuotaField:
    name: str
    label: str
    value: teams.Amount
    # The stored value. The form sends it back, so that a change by another admin is noticed.
    shown: teams.Amount
    default: teams.Amount
    faults: list[str]


async def quota_fields(page: PageRequest) -> list[QuotaField]:
    """There are none for someone who may not read the limits."""
    if not page.can("get", POLICY):
        return []
    quota, typed = await teams.get_quota(page.context, page.parts["name"]), _edited_fields(page)
    causes = page.error.causes if page.error else []
    return [
        QuotaField(
            name,
            label,
            value=typed.get(name, quota.own.get(name, "")),
            shown=quota.own.get(name, ""),
            default=quota.default[name],
            faults=[
                cause["message"] for cause in causes if cause.get("field", "").endswith(f".quota.{name}")
            ],
        )
        for name, label in teams.QUOTA_KEYS.items()
    ]


async def save_quota(page: PageRequest) -> None:
    changes = {name: text or None for name, text in _edited_fields(page).items()}
    shown = {name: page.form[f"shown-{name}"] for name in changes if f"shown-{name}" in page.form}
    await teams.set_quota(page.context, page.parts["name"], changes, page.field("account"), shown)


def confirmed_name(page: PageRequest) -> str:
    """Return the name of the account to remove, which the admin must have typed."""
    if page.field("sure") != (name := page.parts["name"]):
        raise Refusal(422, f'nothing was removed: type "{name}" to confirm')
    return name


def _edited_fields(page: PageRequest) -> dict[str, str]:
    return {
        name: page.field(name)
        for name in teams.QUOTA_KEYS
        if name in page.form and page.field(name) != page.form.get(f"shown-{name}")
    }
