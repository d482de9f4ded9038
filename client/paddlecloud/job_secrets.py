"""Stores the values that jobs get as variables, and the credentials with which they pull images."""

import builtins
from collections.abc import Mapping
from dataclasses import dataclass

from paddle_core import job_secrets
from paddlecloud import argument_types, records
from paddlecloud.connection import Connection, route
from paddlecloud.errors import Error
from paddlecloud.progress import Hint


@dataclass(frozen=True)
class Secret:
    """A job secret as it is listed, without its values."""

    name: str
    keys: tuple[str, ...]
    updated: int
    by: str


@dataclass(frozen=True)
class Registry:
    """Credentials for pulling images as they are listed, without the username and the password."""

    name: str
    server: str
    updated: int
    by: str


@argument_types.checked
class Secrets:
    """A namespace's job secrets and registry credentials. No value can be read back."""

    def __init__(self, connection: Connection, namespace: str | None) -> None:
        self._connection, self._namespace = connection, namespace

    def list(self) -> builtins.list[Secret]:
        answer = self._connection.call("GET", self._route("job-secrets"))
        return [records.from_json(Secret, item) for item in answer["items"]]

    def set(self, name: str, values: Mapping[str, str], *, add: bool = False) -> bool:
        """Store a secret, and return whether it existed.

        It is replaced whole, unless `add` keeps other keys.
        """
        check_name(name)
        if fault := job_secrets.values_fault(dict(values)):
            raise Error(fault)
        answer = self._connection.call(
            "PATCH" if add else "PUT", self._route("job-secrets", name), {"values": dict(values)}
        )
        if answer["dropped"]:
            self._connection.reporter.warn(
                f"{name} no longer holds {', '.join(answer['dropped'])}", Hint.KEYS_DROPPED
            )
        return bool(answer["replaced"])

    def delete(self, name: str) -> None:
        check_name(name)
        self._connection.call("DELETE", self._route("job-secrets", name))

    def list_registries(self) -> builtins.list[Registry]:
        answer = self._connection.call("GET", self._route("registries"))
        return [records.from_json(Registry, item) for item in answer["items"]]

    def set_registry(self, name: str, *, server: str, username: str, password: str) -> bool:
        """Store credentials for pulling images, and return whether the name existed."""
        check_name(name, registry=True)
        body = {"server": server, "username": username, "password": password}
        return bool(self._connection.call("PUT", self._route("registries", name), body)["replaced"])

    def delete_registry(self, name: str) -> None:
        check_name(name, registry=True)
        self._connection.call("DELETE", self._route("registries", name))

    def _route(self, *steps: str) -> str:
        return route("namespaces", self._namespace or self._connection.default_namespace(), *steps)


def check_name(name: str, *, registry: bool = False) -> None:
    if fault := job_secrets.name_fault(name, registry=registry):
        raise Error(fault)
