"""Forms that change a few lines of the policy or the limits. Each change is a revision, like any other."""

import asyncio
from collections.abc import Callable

from paddle_core import quantities, revisions
from paddle_core.kube.api import Object
from paddle_proxy.base.calls import POLICY
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.policy import amendments

_QUOTAS = {
    "cpu": "CPUs",
    "memory": "Memory",
    "gpus": "GPUs",
    "storage": "Storage",
    "pods": "Workers",
    "jobs": "Jobs",
    "secrets": "Secrets",
}


async def amend(visit: PageRequest, file: str, change: Callable[[str], str], note: str) -> list[str]:
    """Returns the warnings that the change has brought."""
    live = await visit.api.call("GET", api_client.own("policy"))
    text = await asyncio.to_thread(change, live["files"][file])
    try:
        written = await visit.api.call(
            "PUT",
            api_client.own("policy"),
            {"files": {file: text}, "bases": live["digests"], "note": note, "minor": True},
        )
    except Refusal as refusal:
        if "causes" not in refusal.details:
            raise
        # The lines of a file that the visitor has not seen would tell them nothing.
        causes = refusal.details["causes"]
        summary = f"nothing was saved: {causes[0]['message']}"
        raise Refusal(refusal.code, summary, details={"causes": causes}) from None
    added = range(len(live["files"][file].splitlines()) + 1, text.count("\n") + 1)
    return [one["message"] for one in written["warnings"] if one["file"] == file and one["line"] in added]


async def quota_fields(visit: PageRequest, namespace: str) -> list[Object]:
    """Empty for someone who may not read the limits."""
    if not visit.may("get", POLICY):
        return []
    current = visit.state.policy.current
    own = await asyncio.to_thread(amendments.own_quota, current.files[revisions.LIMITS], namespace)
    typed = _edited(visit)
    usual = current.limits.default.quota
    defaults = usual.amounts.write() | {
        "gpus": usual.amounts.gpus,
        "storage": quantities.format_bytes(quantities.parse(usual.storage)),
        "pods": usual.pods,
        "jobs": usual.jobs,
        "secrets": usual.secrets,
    }
    causes = visit.error.details.get("causes", []) if visit.error else []
    return [
        {
            "name": name,
            "label": label,
            "value": typed.get(name, own.get(name, "")),
            "shown": own.get(name, ""),
            "faults": [one["message"] for one in causes if one.get("field", "").endswith(f".quota.{name}")],
            "default": defaults[name],
        }
        for name, label in _QUOTAS.items()
    ]


def _edited(visit: PageRequest) -> dict[str, str]:
    """The quota's fields that the visitor changed from what the form showed."""
    return {
        name: visit.field(name)
        for name in _QUOTAS
        if name in visit.form and visit.field(name) != visit.form.get(f"shown-{name}")
    }


async def set_quota(visit: PageRequest, namespace: str) -> None:
    """Only the edited fields are saved, so another admin's change to a different one stays."""
    typed = _edited(visit)
    if any(len(text) > 64 for text in typed.values()):
        raise Refusal(422, "an amount has at most 64 characters")

    def change(limits: str) -> str:
        quota = amendments.own_quota(limits, namespace)
        for name, text in typed.items():
            present = str(quota.get(name, ""))
            if present not in (visit.form.get(f"shown-{name}", present), text):
                raise Refusal(
                    409,
                    f"nothing was saved: someone set {_QUOTAS[name]} to {present or 'the default'} after you"
                    " opened this page; save again to replace that",
                )
            if text:
                quota[name] = int(text) if text.isascii() and text.isdigit() and len(text) < 19 else text
            else:
                quota.pop(name, None)
        return amendments.with_quota(limits, namespace, quota) if typed else limits

    await amend(visit, revisions.LIMITS, change, f"set the quota of {namespace}")
