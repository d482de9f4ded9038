"""Declares a module's pages and their forms.

    @table.page("/jobs/{namespace}/{name}", signed_in())
    async def _job(page): ...

    @table.form(_job, "/delete", jobs.delete_job)
    async def _delete(page): ...

A page needs only a sign-in, or nothing, because each operation that gives it data is authorized by itself.
A form names the operation that it performs, and the request is authorized and audited as that operation.
"""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from aiohttp import web

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.console import renderer
from paddle_proxy.console.page_request import PageRequest
from paddle_proxy.services import operations
from paddle_proxy.services.operations import Operation, Permission
from paddle_proxy.web.request import SMALL_BODY, Request
from paddle_proxy.web.routes import Route

View = Callable[[PageRequest], Awaitable[web.StreamResponse]]
V = TypeVar("V", bound=View)

# All tables share this, so that a form can be in another module than its page.
_route_of: dict[View, Route] = {}


class PageTable:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def page(self, path: str, permission: Permission | Operation, *parameters: str) -> Callable[[V], V]:
        def register(view: V) -> V:
            async def handle(request: Request) -> web.StreamResponse:
                return await _render_or_fail(view, PageRequest(request))

            route = Route("GET", renderer.TOP + path, handle, permission, parameters, browser=True)
            _route_of[view] = route
            self.routes.append(route)
            return view

        return register

    def form(
        self,
        view: View,
        path: str,
        operation: Operation,
        *,
        by_button: Mapping[str, Operation] | None = None,
        namespace: Callable[[PageRequest], str] = lambda page: page.parts.get("namespace", ""),
        limit: int = SMALL_BODY,
    ) -> Callable[[V], V]:
        """Declare a form on the page `view`, which is shown again if the form is refused.

        `by_button` names another operation for some values of the field "do".
        """
        shown = _route_of[view]

        def register(act: V) -> V:
            async def handle(request: Request) -> web.StreamResponse:
                page = PageRequest(request)
                page.address = renderer.url(*shown.path.format(**page.parts).split("/")[2:], **page.query)
                # The pipeline has checked only the sign-in. The operation is denied until it is authorized.
                page.context.audit.allowed = not page.user
                try:
                    await page.read_form(limit)
                    page.declare(chosen := (by_button or {}).get(page.field("do"), operation))
                    permission = operations.permission_of(chosen)
                    operations.authorize(
                        page.context, permission, namespace(page), page.parts.get("name", "")
                    )
                    return await act(page)
                except Refusal as refusal:
                    page.fail(refusal)
                return await _render_or_fail(view, page)

            self.routes.append(
                dataclasses.replace(
                    shown,
                    method="POST",
                    path=shown.path + path,
                    handler=handle,
                    operation=operation,
                    is_form=True,
                )
            )
            return act

        return register


async def _render_or_fail(view: View, page: PageRequest) -> web.StreamResponse:
    try:
        return await view(page)
    except Refusal as refusal:
        if "json" in page.request.http.headers.get("Accept", ""):
            raise
        page.fail(page.error or refusal)
        return page.render("failure")
