"""The proxy's two HTTP hops alone: its server and its upstream client over TLS, with no check and no audit.

Run it as `bare_relay.py SECRETS_FOLDER PORT`.
"""

import asyncio
import sys
from pathlib import Path

import uvloop
from aiohttp import web

from paddle_core import names
from paddle_core.kube.api import JSON, Api
from paddle_core.kube.cluster_credentials import Credentials
from paddle_proxy.server.lifecycle import tls_context


async def serve(secrets: Path, port: int) -> None:
    async def relay(request: web.BaseRequest) -> web.Response:
        namespace = request.path.split("/")[5]
        headers = {
            "Impersonate-User": f"system:serviceaccount:{namespace}:{names.TENANT_IDENTITY}",
            "Impersonate-Extra-Paddle-User": "alice",
            "Content-Type": JSON,
        }
        body = await request.read() if request.body_exists else None
        async with api.open(request.method, request.raw_path, headers=headers, body=body) as reply:
            return web.Response(status=reply.status, body=await reply.read())

    async with Api(Credentials(secrets / "paddle-proxy.kubeconfig"), "bare-relay") as api:
        tls = tls_context(secrets / "paddle-proxy.crt", secrets / "paddle-proxy.key")
        server = web.Server(relay, access_log=None)
        await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, ssl=tls)
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1]), int(sys.argv[2])))
