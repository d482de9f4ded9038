"""The forms that a user's page and a team's page share: the quota, and removal."""

from dataclasses import dataclass

from paddle_core.problems import Problem
from paddle_proxy.base.calls import POLICY
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.services import policies, share_fields, teams

# The name of another resource's field is this, followed by the resource's own name.
_RESOURCE_PREFIX = f"{teams.RESOURCES}."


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

    def build_field(
        path: tuple[str, ...], label: str, own: teams.Amount, default: teams.Amount
    ) -> QuotaField:
        part = "" if path[0] == share_fields.SHARE else ".quota"
        name, ending = ".".join(path), f"{part}.{Problem(path, '').field}"
        faults = [cause["message"] for cause in causes if cause.get("field", "").endswith(ending)]
        return QuotaField(name, label, typed.get(name, own), own, default, faults)

    own, default = (values.get(teams.RESOURCES, {}) for values in (quota.own, quota.default))
    listed = dict((await policies.get_limits(page.context)).of(quota.name).job.pod.others)
    own_share, default_share = (
        share_fields.flatten(values.get(share_fields.SHARE, {})) for values in (quota.own, quota.default)
    )
    prefix = share_fields.RESOURCE_PREFIX
    others = sorted(
        {*own_share, *default_share, *(prefix + name for name in listed)} - share_fields.LABELS.keys()
    )
    share_labels = share_fields.LABELS | {name: f"Guaranteed {name.removeprefix(prefix)}" for name in others}
    return [
        *(
            build_field((key,), label, quota.own.get(key, ""), quota.default[key])
            for key, label in teams.QUOTA_KEYS.items()
        ),
        *(
            build_field((teams.RESOURCES, name), name, own.get(name, ""), default.get(name, "no limit"))
            for name in sorted({*own, *default, *listed})
        ),
        *(
            build_field(
                share_fields.path_of(name), label, own_share.get(name, ""), default_share.get(name, "none")
            )
            for name, label in share_labels.items()
        ),
    ]


async def save_quota(page: PageRequest) -> list[str]:
    """Save the fields that were edited, and return warnings."""
    amounts: dict[str, str | None] = {}
    resources: dict[str, str | None] = {}
    share: dict[str, str | None] = {}
    shown = {}
    for name, text in _edited_fields(page).items():
        key = name.removeprefix(_RESOURCE_PREFIX)
        (share if _is_share_field(name) else amounts if key == name else resources)[key] = text or None
        if f"shown-{name}" in page.form:
            shown[key] = page.form[f"shown-{name}"]
    changes: teams.QuotaChanges = {
        **amounts,
        teams.RESOURCES: resources,
        share_fields.SHARE: share_fields.nest(share),
    }
    _, warnings = await teams.set_quota(
        page.context, page.parts["name"], changes, page.field("account"), shown
    )
    return warnings


def with_warning(note: str, warnings: list[str]) -> str:
    """Add the first warning, which sums up the others. A note has no room for more."""
    return f"{note} Note: {warnings[0]}." if warnings else note


def confirmed_name(page: PageRequest) -> str:
    """Return the name of the account to remove, which the admin must have typed."""
    if page.field("sure") != (name := page.parts["name"]):
        raise Refusal(422, f'nothing was removed: type "{name}" to confirm')
    return name


def _is_share_field(name: str) -> bool:
    return name in share_fields.LABELS or name.startswith(share_fields.RESOURCE_PREFIX)


def _edited_fields(page: PageRequest) -> dict[str, str]:
    return {
        name: page.field(name)
        for name in page.form
        if (name in teams.QUOTA_KEYS or name.startswith(_RESOURCE_PREFIX) or _is_share_field(name))
        and page.field(name) != page.form.get(f"shown-{name}")
    }
