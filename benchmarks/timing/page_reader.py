"""Times single GETs on an open connection, as a browser that is signed in to the console makes them."""

import asyncio
import contextlib
import http.client
import ssl
import time
from collections.abc import Callable, Iterator

import click

from paddle_core import accounts
from paddle_proxy.accounts import tokens
from paddle_proxy.base import cookies
from paddle_proxy.services import sign_in
from timing.benches import Bench

# Given a path, it returns the seconds until the answer's last byte, and the answer.
Get = Callable[[str], tuple[float, str]]


def sign_in_to_console(bench: Bench, person: str) -> dict[str, str]:
    """Give the account a session, since it has no password, and return the header with its cookie."""
    session, path = sign_in.new_session(person), accounts.secret_path(person)

    async def store() -> None:
        async with bench.api() as api:
            secret = await api.call("GET", path)
            account = tokens.with_token(accounts.from_secret(secret), session.token)
            await api.call("PUT", path, accounts.to_secret(account, secret["metadata"]))

    asyncio.run(store())
    return {"Cookie": f"{cookies.SESSION}={session.cookie}"}


@contextlib.contextmanager
def connect(bench: Bench, part: str, headers: dict[str, str]) -> Iterator[Get]:
    tls = ssl.create_default_context(cafile=bench.folder.secret("ca.crt"))
    connection = http.client.HTTPSConnection("127.0.0.1", bench.cluster.state.ports[part], context=tls)

    def get(path: str) -> tuple[float, str]:
        started = time.perf_counter()
        connection.request("GET", path, headers=headers)
        body = (reply := connection.getresponse()).read()
        seconds = time.perf_counter() - started
        if reply.status != 200:
            raise click.ClickException(f"{path} was answered with {reply.status}: {body[:300]!r}")
        return seconds, body.decode()

    with contextlib.closing(connection):
        connection.connect()
        yield get
