"""Changes the shared sandbox's policy and limits for the length of a block.

A change is in force at the proxy when the block starts, and is undone when the block ends. The controller
sees new limits a moment later.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from paddle_core.revisions import LIMITS, POLICY
from tests.support.people import Person

PATH = "/paddle/v1/policy"


def live(admin: Person) -> dict[str, str]:
    """Returns the files that are in force, by name."""
    response = admin.request("GET", PATH)
    assert response.status == 200, response.body
    return dict(response.json["files"])


def put(admin: Person, files: dict[str, str]) -> None:
    response = admin.request("PUT", PATH, {"files": files, "force": True})
    assert response.status == 200, response.body


@contextmanager
def added(admin: Person, *lines: str) -> Iterator[None]:
    with replaced(admin, "\n".join([live(admin)[POLICY].rstrip("\n"), *lines, ""])):
        yield


def replaced(admin: Person, text: str) -> AbstractContextManager[None]:
    """`text` is the whole of policy.csv, and must leave `admin` an admin."""
    return _changed(admin, POLICY, text)


def limited(admin: Person, limits_yaml_text: str) -> AbstractContextManager[None]:
    """The text is the whole of limits.yaml."""
    return _changed(admin, LIMITS, limits_yaml_text)


@contextmanager
def _changed(admin: Person, name: str, text: str) -> Iterator[None]:
    before = live(admin)[name]
    put(admin, {name: text})
    try:
        yield
    finally:
        put(admin, {name: before})
