"""The cheapest possible relay: aiohttp and uvloop over TLS as the tenant, with no check and no audit.

Run it as `bare_relay.py SECRETS_FOLDER PORT`.
"""

import asyncio
import sys
from pathlib import Path

import aiohttp
import uvloop
from aiohttp import web

from paddle_core import names
from paddle_core.kube.cluster_credentials import Credentials
from paddle_proxy.server.lifecycle import tls_context


async def serve(secrets: Path, port: int) -> None:
    access = await Credentials(secrets / "paddle-proxy.kubeconfig").get()
    identity = {"Impersonate-Extra-Paddle-User": "alice", "Content-Type": "application/json"}
    identity |= {"Authorization": access.authorization} if access.authorization else {}

    async def relay(request: web.BaseRequest) -> web.Response:
        namespace = request.path.split("/")[5]
        tenant = {"Impersonate-User": f"system:serviceaccount:{namespace}:{names.TENANT_IDENTITY}"}
        body = await request.read() if request.body_exists else None
        async with session.request(request.method, request.raw_path, headers=tenant, data=body) as reply:
            return web.Response(status=reply.status, body=await reply.read())

    connector = aiohttp.TCPConnector(ssl=access.tls)
    async with aiohttp.ClientSession(
        access.server, connector=connector, headers=identity, skip_auto_headers=["Accept-Encoding"]
    ) as session:
        tls = tls_context(secrets / "paddle-proxy.crt", secrets / "paddle-proxy.key")
        server = web.Server(relay, access_log=None)
        await asyncio.get_running_loop().create_server(server, "127.0.0.1", port, ssl=tls)
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1]), int(sys.argv[2])))
