"""The routes that submit jobs, and those for the queue, nodes, registry credentials and secrets they use."""

from aiohttp import web

from paddle_core import manifests, sweep_results
from paddle_core.kube.api import JSON
from paddle_proxy.services import job_metrics, jobs, nodes, queue, submission, tenant_secrets
from paddle_proxy.web.request import YAML, Request, json_response, parse
from paddle_proxy.web.routes import RouteTable

# This holds a secret's values at their largest, with room for JSON's escapes.
_MAX_SECRET_BODY = 2 * 2**20

table = RouteTable()


@table.add("POST", "/jobs", submission.submit, "namespace", "dryRun", "workspaces")
async def _submit(request: Request) -> web.StreamResponse:
    data, query = await request.body(submission.MAX_MANIFEST_BYTES, YAML, JSON), request.query
    items = await parse(manifests.read, data, submission.NOTHING_SUBMITTED)
    result = await submission.submit(
        request.context, items, query.get("namespace", ""), "dryRun" in query, query.get("workspaces")
    )
    return json_response({"items": [job.manifest for job in result.jobs], "warnings": result.warnings}, 201)


@table.add("GET", "/namespaces/{namespace}/job-defaults", jobs.get_default_image)
async def _get_job_defaults(request: Request) -> web.StreamResponse:
    return json_response({"image": await jobs.get_default_image(request.context, request.call.namespace)})


@table.add("GET", "/namespaces/{namespace}/sweeps/{name}", job_metrics.get_sweep)
async def _get_sweep(request: Request) -> web.StreamResponse:
    sweep = await job_metrics.get_sweep(request.context, request.call.namespace, request.call.name)
    trials = list(map(sweep_results.to_json, sweep.results))
    return json_response({"trials": trials, "warnings": sweep.warnings})


@table.add("GET", "/queue", queue.get_whole_queue)
async def _get_whole_queue(request: Request) -> web.StreamResponse:
    return json_response(await queue.get_whole_queue(request.context))


@table.add("GET", "/namespaces/{namespace}/queue", queue.get_queue)
async def _get_queue(request: Request) -> web.StreamResponse:
    return json_response(await queue.get_queue(request.context, request.call.namespace))


@table.add("GET", "/namespaces/{namespace}/nodes", nodes.list_nodes)
async def _list_nodes(request: Request) -> web.StreamResponse:
    return json_response(await nodes.list_nodes(request.context, request.call.namespace))


@table.add("GET", "/namespaces/{namespace}/registries", tenant_secrets.list_registries)
async def _list_registries(request: Request) -> web.StreamResponse:
    return json_response(
        {"items": await tenant_secrets.list_registries(request.context, request.call.namespace)}
    )


@table.add("PUT", "/namespaces/{namespace}/registries/{name}", tenant_secrets.store_registry)
async def _store_registry(request: Request) -> web.StreamResponse:
    call, given = request.call, await request.fields(server=str, username=str, password=str)
    replaced = await tenant_secrets.store_registry(request.context, call.namespace, call.name, **given)
    return json_response({"name": call.name, "replaced": replaced}, 200 if replaced else 201)


@table.add("DELETE", "/namespaces/{namespace}/registries/{name}", tenant_secrets.delete_registry)
async def _delete_registry(request: Request) -> web.StreamResponse:
    await tenant_secrets.delete_registry(request.context, request.call.namespace, request.call.name)
    return json_response({"name": request.call.name})


@table.add("GET", "/namespaces/{namespace}/job-secrets", tenant_secrets.list_secrets)
async def _list_secrets(request: Request) -> web.StreamResponse:
    return json_response(
        {"items": await tenant_secrets.list_secrets(request.context, request.call.namespace)}
    )


@table.add("PUT", "/namespaces/{namespace}/job-secrets/{name}", tenant_secrets.store_secret)
async def _store_secret(request: Request) -> web.StreamResponse:
    call, values = request.call, (await request.fields(_MAX_SECRET_BODY, values=dict))["values"]
    return _stored(await tenant_secrets.store_secret(request.context, call.namespace, call.name, values))


@table.add("PATCH", "/namespaces/{namespace}/job-secrets/{name}", tenant_secrets.add_keys)
async def _add_keys(request: Request) -> web.StreamResponse:
    call, values = request.call, (await request.fields(_MAX_SECRET_BODY, values=dict))["values"]
    return _stored(await tenant_secrets.add_keys(request.context, call.namespace, call.name, values))


@table.add("DELETE", "/namespaces/{namespace}/job-secrets/{name}", tenant_secrets.delete_secret)
async def _delete_secret(request: Request) -> web.StreamResponse:
    await tenant_secrets.delete_secret(request.context, request.call.namespace, request.call.name)
    return json_response({"name": request.call.name})


def _stored(secret: tenant_secrets.StoredSecret) -> web.Response:
    body = {"name": secret.name, "replaced": secret.replaced, "dropped": secret.dropped}
    return json_response(body, 201 if secret.created else 200)
