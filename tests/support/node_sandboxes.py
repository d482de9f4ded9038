"""A running sandbox together with its admin, its cluster admin and a way to create users."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from paddle_sandbox.sandboxes import Sandbox
from tests.support.audits import AuditLog
from tests.support.people import Person


@dataclass(frozen=True)
class NodeSandbox:
    sandbox: Sandbox
    admin: Person
    cluster: Person
    new_user: Callable[..., Person]
    api_audit_log: Path

    def api_audit(self) -> AuditLog:
        """Returns a reader of the requests that reach the API server from now on."""
        return AuditLog(self.api_audit_log)


def user_maker(admin: Person, folder: Path) -> Callable[..., Person]:
    """`make()` or `make("carol")` makes an account with a unique name and an empty namespace."""
    numbers = itertools.count(1)

    def make(prefix: str = "user") -> Person:
        name = f"{prefix}-{next(numbers):03}"  # Padded, so that no name is the start of another.
        response = admin.request("POST", "/paddle/v1/users", {"name": name})
        assert response.status == 201, response.body
        return Person.with_token(admin.sandbox, name, response.json["token"], folder / f"{name}.kubeconfig")

    return make
