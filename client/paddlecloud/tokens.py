"""Makes, lists and revokes API tokens."""

import builtins
import re
from dataclasses import dataclass, field

from paddle_core import kubeconfigs
from paddlecloud import argument_types, records
from paddlecloud.connection import Connection, Object, route
from paddlecloud.errors import Error

TOKEN_ID = re.compile("[0-9a-f]{10}")
DEFAULT_SECONDS = 90 * 86_400


@dataclass(frozen=True)
class Token:
    """A token as it is listed, without its text."""

    id: str
    created: int
    expires: int
    note: str


@dataclass(frozen=True)
class NewToken:
    """A token that has just been made for the user `name`. The server never shows it again."""

    name: str
    id: str
    expires: int
    token: str = field(repr=False)
    # The text of a kubeconfig that holds the token.
    kubeconfig: str = field(repr=False)


@argument_types.checked
class Tokens:
    """One user's tokens. Users can create and revoke their own only when signed in with a password."""

    def __init__(self, connection: Connection, user: str | None = None) -> None:
        """A `user` of None is the caller."""
        self._connection = connection
        self._path = route("me", "tokens") if user is None else route("users", user, "tokens")

    def list(self) -> builtins.list[Token]:
        return [records.from_json(Token, item) for item in self._connection.call("GET", self._path)["items"]]

    def create(self, *, seconds: int = DEFAULT_SECONDS, note: str = "") -> NewToken:
        """Make a token that lasts for `seconds`. `note` says what it is for."""
        answer = self._connection.call("POST", self._path, {"seconds": seconds, "note": note})
        return read_new_token(self._connection, answer)

    def revoke(self, token_id: str) -> None:
        """Revoke a token, and end the streams that it opened."""
        # Any other text may be the token itself, which must not go into a URL or an error.
        if not TOKEN_ID.fullmatch(token_id):
            raise Error("a token's ID is ten hexadecimal digits")
        self._connection.call("DELETE", f"{self._path}/{token_id}")


def read_new_token(connection: Connection, answer: Object) -> NewToken:
    settings = connection.settings
    kubeconfig = kubeconfigs.render(settings.server, settings.ca, answer["name"], answer["token"])
    return records.from_json(NewToken, answer | {"kubeconfig": kubeconfig})
