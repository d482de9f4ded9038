"""Deletes, with their options gathered in one place and checked."""

import dataclasses
from typing import Any

from aiohttp import web

from paddle_core import documents
from paddle_core.kube.api import JSON
from paddle_core.problems import quote
from paddle_proxy.base import request_parser
from paddle_proxy.base.calls import JOBS
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.kube import forwarder
from paddle_proxy.middleware.request_context import SMALL_BODY, RequestContext, parse

_OPTIONS = ("dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy")


async def delete(context: RequestContext) -> web.StreamResponse:
    call = context.call
    data = await context.body(SMALL_BODY, JSON)
    given = (await parse(documents.read_json, data)).value if data else {}
    if not isinstance(given, dict):
        raise Refusal(400, "the body of a delete must be DeleteOptions")
    for key in given.keys() - {"apiVersion", "kind", "preconditions", *_OPTIONS}:
        raise Refusal(400, f"the delete option {quote(key)} is not known here")
    # With a body, the API server ignores the query's options, and a dry run would really delete.
    options = _from_query(dict(call.query)) | {
        key: value for key, value in given.items() if value not in (None, [])
    }
    if call.resource == JOBS:
        if options.pop("orphanDependents", False) or options.get("propagationPolicy") == "Orphan":
            raise Refusal(422, "a job's pods cannot outlive it; delete it without --cascade=orphan")
        # The controller removes the pods first in any case, and keeps their logs as it does.
        options["propagationPolicy"] = "Background"
    query = {key: value for key, value in call.query.items() if key not in _OPTIONS}
    if options.get("dryRun"):
        context.audit.call = dataclasses.replace(call, query={"dryRun": "All"})
    sent = dataclasses.replace(call, query=query)
    return (await forwarder.send(context, sent, options, form=forwarder.accept(context))).response()


def _from_query(query: dict[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {key: query[key] for key in _OPTIONS if key in query}
    if "dryRun" in options:
        options["dryRun"] = [options["dryRun"]]
    if "orphanDependents" in options:
        options["orphanDependents"] = request_parser.is_true(options["orphanDependents"])
    if "gracePeriodSeconds" in options:
        try:
            options["gracePeriodSeconds"] = int(options["gracePeriodSeconds"][:18])
        except ValueError:
            raise Refusal(400, "gracePeriodSeconds must be a whole number") from None
    return options
