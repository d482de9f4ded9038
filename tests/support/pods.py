"""Creates plain Pods in a new namespace, directly at the API server."""

import uuid
from dataclasses import dataclass
from typing import Any

from tests.support.people import Person
from tests.support.waiting import eventually

Object = dict[str, Any]


@dataclass(frozen=True)
class Pods:
    cluster: Person
    namespace: str

    @classmethod
    def in_new_namespace(cls, cluster: Person) -> "Pods":
        pods = cls(cluster, f"pods-{uuid.uuid4().hex[:8]}")
        assert (
            cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": pods.namespace}}).status
            == 201
        )
        eventually(lambda: cluster.request("GET", pods.path("default", "serviceaccounts")).status == 200)
        return pods

    def path(self, name: str, resource: str = "pods") -> str:
        return f"/api/v1/namespaces/{self.namespace}/{resource}/{name}".rstrip("/")

    def create(self, resource: str, name: str, labels: Object | None = None, **fields: Any) -> None:
        body = {"metadata": {"name": name, "labels": labels}, **fields}
        response = self.cluster.request("POST", self.path("", resource), body)
        assert response.status == 201, response.body

    def start(
        self,
        name: str,
        script: str,
        spec: Object | None = None,
        labels: Object | None = None,
        **container: Any,
    ) -> None:
        container = {"name": "main", "image": "none", "command": ["/bin/sh", "-c", script], **container}
        self.create(
            "pods", name, labels, spec={"restartPolicy": "Never", "containers": [container], **(spec or {})}
        )

    def status(self, name: str) -> Object:
        return self.cluster.request("GET", self.path(name)).json["status"]

    def container(self, name: str) -> Object:
        return self.status(name).get("containerStatuses", [{"state": {}}])[0]

    def reaches(self, name: str, state: str) -> Object:
        """Waits for the container to be "waiting", "running" or "terminated"."""
        return eventually(lambda: self.container(name)["state"].get(state))

    def log(self, name: str, query: str = "") -> str:
        return self.cluster.request("GET", f"{self.path(name)}/log?{query}").body.decode()

    def says(self, name: str, line: str) -> None:
        eventually(lambda: line in self.log(name).splitlines())

    def output(self, name: str) -> list[str]:
        """Waits for the pod to succeed, and returns the lines of its log."""
        end = self.reaches(name, "terminated")
        assert end["exitCode"] == 0, (end, self.log(name))
        return self.log(name).splitlines()

    def delete(self, name: str, grace: int) -> None:
        assert self.cluster.request("DELETE", self.path(name), {"gracePeriodSeconds": grace}).status == 200

    def patch(self, name: str, **metadata: Any) -> None:
        headers = {"Content-Type": "application/merge-patch+json"}
        assert self.cluster.request("PATCH", self.path(name), {"metadata": metadata}, headers).status == 200

    def exists(self, name: str) -> bool:
        return self.cluster.request("GET", self.path(name)).status == 200
