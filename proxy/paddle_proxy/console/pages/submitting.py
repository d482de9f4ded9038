"""Submitting jobs, from a form or from YAML."""

from aiohttp import web

from paddle_core import names, yaml_writing
from paddle_core.kube.api import Object
from paddle_proxy.console import calling, drafting, excerpts
from paddle_proxy.console.pages import inspecting, listing
from paddle_proxy.console.rendering import url
from paddle_proxy.console.visits import Visit, action, page
from paddle_proxy.kube.writing import YAML
from paddle_proxy.refusals import Refusal
from paddle_proxy.routes.submitting import MAX_FILE_BYTES

# A form spells a byte with up to three, and a line's end with six.
_MAX_FORM = 4 * MAX_FILE_BYTES
_MAX_PREFIX = 44


def _namespace(visit: Visit) -> str:
    return visit.field("namespace") or visit.namespace(visit.namespaces("create"))


def _home(visit: Visit) -> str:
    return names.home_path(visit.exchange.settings.datacenter, _namespace(visit))


async def _editor(visit: Visit, checked: Object | None = None) -> web.StreamResponse:
    if not (choices := visit.namespaces("create")):
        if not visit.namespaces():
            return visit.show("homeless")
        raise Refusal(403, "you may look at jobs, but not submit them; ask an admin for the role member")
    fields = visit.form or drafting.DEFAULTS | {"folder": visit.query.get("folder", "")}
    text = visit.form.get("yaml")
    if text is None and (like := visit.query.get("like", "")):
        text = await _copy_of(visit, like)
    elif text is None and (visit.field("do") == "yaml" or "yaml" in visit.query):
        text = yaml_writing.dump(drafting.manifest(fields, _home(visit)))
    causes = visit.error.details.get("causes", []) if visit.error else checked["warnings"] if checked else []
    return visit.show(
        "submit",
        namespace=_namespace(visit),
        choices=choices,
        home=_home(visit),
        fields=drafting.DEFAULTS | fields,
        text=text,
        remarks=excerpts.remarks(text or "", causes),
        faults=drafting.by_field(causes),
        checked=checked,
    )


async def _copy_of(visit: Visit, name: str) -> str:
    if not names.is_dns_label(name):
        raise Refusal(400, "that is not the name of a job")
    job = await visit.api.call("GET", listing.path_of(_namespace(visit), name))
    copy = inspecting.manifest(job)
    prefix = job["metadata"].get("generateName") or f"{name[:_MAX_PREFIX]}-"
    del copy["metadata"]["name"]
    spec = {key: value for key, value in copy["spec"].items() if key not in ("kill", "suspend")}
    return yaml_writing.dump(copy | {"metadata": {"generateName": prefix} | copy["metadata"], "spec": spec})


async def _submit(visit: Visit) -> web.StreamResponse:
    if (wish := visit.field("do")) == "yaml":
        return await _editor(visit)
    text = visit.form.get("yaml")
    body = drafting.manifest(visit.form, _home(visit)) if text is None else text.encode()
    made = await visit.api.call(
        "POST",
        calling.own("jobs"),
        body,
        YAML,
        namespace=_namespace(visit),
        dryRun="All" if wish == "check" else "",
    )
    if wish == "check":
        return await _editor(visit, made)
    first, count = made["items"][0]["metadata"], len(made["items"])
    note = "".join(f" Note: {one.get('field', 'the job')} {one['message']}." for one in made["warnings"])
    if count > 1:
        return visit.go(url(namespace=first["namespace"]), f"{count} jobs are submitted.{note}")
    return visit.go(url("jobs", first["namespace"], first["name"]), f"The job is submitted.{note}")


ROUTES = (
    _shown := page("/submit", _editor, "namespace", "yaml", "like", "folder"),
    action("", _submit, _shown, _editor, _MAX_FORM),
)
