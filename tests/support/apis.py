"""Direct calls to the Kubernetes API, for requests that kubectl cannot send or responses that it hides."""

import http.client
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from tests.support.jobs import job
from tests.support.people import Person, Response

GROUP = "/apis/paddlepaddle.org/v1"
JOBS = "trainingjobs.paddlepaddle.org"
MERGE = {"Content-Type": "application/merge-patch+json"}
JSON_PATCH = {"Content-Type": "application/json-patch+json"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
YAML = {"Content-Type": "application/yaml"}
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


def jobs_path(namespace: str, name: str = "") -> str:
    return f"{GROUP}/namespaces/{namespace}/trainingjobs/{name}".removesuffix("/")


def idle(name: str, **overrides: Any) -> dict[str, Any]:
    """Returns a suspended job. It has no pods, and each of its fields can be changed."""
    return job(name, **{"suspend": True, **overrides})


def create(person: Person, name: str, namespace: str = "", **overrides: Any) -> dict[str, Any]:
    response = person.request("POST", jobs_path(namespace or person.namespace), idle(name, **overrides))
    assert response.status == 201, response.body
    return dict(response.json)


def stored(person: Person, name: str) -> Any:
    """Returns the job with that name in the person's own namespace, or None."""
    response = person.request("GET", jobs_path(person.namespace, name))
    assert response.status in (200, 404), response.body
    return response.json if response.status == 200 else None


def refusal(response: Response, code: int) -> str:
    """Asserts that the response is a well-formed Status with this code, and returns its message."""
    assert response.status == code, response.body
    assert response.headers.get_content_type() == "application/json"
    status = response.json
    assert (status["kind"], status["status"], status["code"]) == ("Status", "Failure", code)
    assert status["reason"]
    return str(status["message"])


@contextmanager
def opened(person: Person, path: str) -> Iterator[http.client.HTTPResponse]:
    """Opens a stream and yields it once its headers have arrived. It is closed when the block ends."""
    with closing(person.connect()) as connection:
        connection.timeout = 15
        connection.request("GET", path, headers={"Authorization": f"Bearer {person.token}"})
        with connection.getresponse() as response:
            assert response.status == 200, response.read()
            yield response


def next_event(watch: http.client.HTTPResponse, kind: str) -> Any:
    """Returns the object of the next event of this type."""
    while (event := json.loads(watch.readline()))["type"] != kind:
        assert event["type"] != "ERROR", event
    return event["object"]
