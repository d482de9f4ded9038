"""The cluster's use by namespace: what each holds now, and what it has spent."""

from collections import Counter, defaultdict

from aiohttp import web

from paddle_proxy.base.calls import POLICY, Needs
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import api_client
from paddle_proxy.console.page_request import PageRequest, page

_HELD = ("pods", "millicores", "memory", "gpus")


async def _usage(visit: PageRequest) -> web.StreamResponse:
    now = await visit.api.call("GET", api_client.own("usage", "now"))
    period = {name: visit.query.get(name, "") for name in ("from", "to")}
    try:
        spent = await visit.api.call("GET", api_client.own("usage"), **period)
    except Refusal as refusal:
        if refusal.code != 400:
            raise
        visit.fail(refusal)
        spent = {"items": [], "warnings": [], **period}
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in now["items"]:
        held[job["namespace"]].update({key: job[key] for key in _HELD}, jobs=1)
    hours = {one["namespace"]: one for one in spent["items"]}
    # Quotas are part of the policy, which `get usage` alone does not open.
    limits = visit.state.policy.current.limits if visit.may("get", POLICY) else None
    rows = [
        {
            "name": name,
            "held": {key: held[name][key] for key in (*_HELD, "jobs")},
            "quota": limits.of(name).quota.amounts if limits else None,
            **{key: hours.get(name, {}).get(key, 0) for key in ("cpuHours", "gpuHours")},
        }
        for name in sorted({*held, *hours})
    ]
    rows.sort(
        key=lambda row: (-held[row["name"]]["gpus"], -held[row["name"]]["millicores"], -row["cpuHours"])
    )
    return visit.show(
        "usage",
        rows=visit.slice(rows),
        total={key: sum(one[key] for one in held.values()) for key in (*_HELD, "jobs")},
        spent=spent,
        warnings=list(dict.fromkeys(now["warnings"] + spent["warnings"])),
    )


ROUTES = (page("/admin/usage", _usage, "from", "to", "page", needs=Needs.SIGN_IN),)
