"""Helpers that submit jobs to the sandbox with nodes, and follow them as their owners would."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from paddle_core import names
from tests.support.apis import MERGE
from tests.support.audits import AuditLog
from tests.support.jobs import job
from tests.support.node_sandboxes import NodeSandbox
from tests.support.people import Person
from tests.support.policies import limited
from tests.support.waiting import eventually

Object = dict[str, Any]

FOREVER = "echo begun; sleep 600"
# Runs until `ClusterJob.go` is called.
GATED = 'echo begun; until [ -e "$HOME/$PADDLE_JOB_NAME.go" ]; do sleep 0.2; done'
LISTEN = """echo listening; python -S -c '
import os, socket
server = socket.create_server(("", int(os.environ["PADDLE_INIT_PORT"])))
while True:
    server.accept()[0].close()'"""
PATIENCE = 45


def manifest(
    name: str, line: str, trainers: int = 1, pservers: int = 0, asks: Object | None = None, **spec: Any
) -> Object:
    small = {"cpu": "10m", "memory": "128Mi"}
    trainer = {"entrypoint": line, "min-instance": trainers, "max-instance": None}
    trainer |= {"resources": {"requests": small | (asks or {})}, **spec.pop("trainer", {})}
    if pservers:
        pserver = {"entrypoint": LISTEN, "min-instance": pservers, "resources": {"requests": small}}
        spec["pserver"] = pserver | spec.get("pserver", {})
    return job(name, trainer=trainer, **spec)


def gpus(count: int) -> Object:
    return {"nvidia.com/gpu": count}


def home(user: Person) -> Path:
    return user.sandbox.folder.storage / "home" / user.namespace


def read_number_rows(path: Path) -> list[tuple[int, ...]]:
    """The finished lines of a file to which trainers append whole numbers."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


@dataclass(frozen=True)
class ClusterJob:
    user: Person
    name: str

    @property
    def path(self) -> str:
        return names.jobs_path(self.user.namespace, self.name)

    @property
    def status(self) -> Object:
        return self.user.request("GET", self.path).json.get("status", {})

    def shows(self, **fields: Any) -> Object:
        """Waits for a status with these fields."""

        def check() -> Object:
            status = self.status
            assert {key: status.get(key) for key in fields} == fields, status
            return status

        return eventually(check, PATIENCE)

    def ends(self, phase: str) -> Object:
        def check() -> Object:
            status = self.status
            assert status.get("phase") in ("Succeeded", "Failed", "Killed"), status
            return status

        status = eventually(check, PATIENCE)
        assert status["phase"] == phase, status
        return status

    def until(self, condition: Callable[[], object], seconds: float) -> None:
        """Waits for the condition, and gives up at once if the job fails."""

        def check() -> object:
            if (status := self.status).get("phase") == "Failed":
                pytest.fail(f"{status}\n{self.log()}")
            return condition()

        eventually(check, seconds)

    def begins(self, member: str = "trainer-0", attempt: int = 1) -> None:
        self.shows(phase="Running", attempt=attempt)
        eventually(lambda: "begun" in self.log(member), PATIENCE)

    def pods(self) -> dict[str, Object]:
        path = f"/api/v1/namespaces/{self.user.namespace}/pods?labelSelector={names.JOB_LABEL}%3D{self.name}"
        items = self.user.request("GET", path).json["items"]
        return {pod["metadata"]["name"].removeprefix(f"{self.name}-"): pod for pod in items}

    def pod_path(self, member: str) -> str:
        return f"/api/v1/namespaces/{self.user.namespace}/pods/{self.name}-{member}"

    def log(self, member: str = "trainer-0") -> str:
        return self.user.request("GET", f"{self.pod_path(member)}/log").body.decode()

    def kept(self, member: str = "trainer-0", attempt: int = 1) -> str:
        (path,) = home(self.user).glob(f"logs/{self.name}-{'?' * 8}/attempt-{attempt}/{member}.log")
        return path.read_text()

    def events(self) -> dict[str, str]:
        path = f"/api/v1/namespaces/{self.user.namespace}/events"
        items = self.user.request("GET", f"{path}?fieldSelector=involvedObject.name%3D{self.name}").json
        return {event["reason"]: event["message"] for event in items["items"]}

    def change(self, **spec: Any) -> None:
        response = self.user.request("PATCH", self.path, {"spec": spec}, MERGE)
        assert response.status == 200, response.body

    def go(self) -> None:
        (home(self.user) / f"{self.name}.go").touch()

    def vanishes(self) -> None:
        eventually(lambda: self.user.request("GET", self.path).status == 404, PATIENCE)


def submit(user: Person, name: str, line: str, *counts: int, **spec: Any) -> ClusterJob:
    response = user.request("POST", names.jobs_path(user.namespace), manifest(name, line, *counts, **spec))
    assert response.status == 201, response.body
    return ClusterJob(user, name)


@contextlib.contextmanager
def visitor(farm: NodeSandbox) -> Iterator[Person]:
    """A new user, whose jobs are deleted afterwards."""
    user = farm.new_user("trains")
    try:
        yield user
    finally:
        path = names.jobs_path(user.namespace)
        farm.cluster.request("DELETE", path)
        eventually(lambda: not farm.cluster.request("GET", path).json["items"], PATIENCE)


def limits(farm: NodeSandbox, user: Person, **parts: Object) -> contextlib.AbstractContextManager[None]:
    return limited(farm.admin, json.dumps({"format": 1, "namespaces": {user.namespace: parts}}))


@contextlib.contextmanager
def quota(farm: NodeSandbox, user: Person, count: int, **job_limits: Any) -> Iterator[None]:
    """Set a quota of `count` GPUs and these job limits, and wait until the controller has applied them."""
    path = f"/api/v1/namespaces/{user.namespace}/resourcequotas/paddle"
    with limits(farm, user, quota={"gpus": count}, job=job_limits):
        eventually(
            lambda: user.request("GET", path).json["status"]["hard"]["requests.nvidia.com/gpu"] == str(count)
        )
        yield


def writes(audit: AuditLog) -> list[Object]:
    """The controller's writes to the API server, without the renewals of its lease."""
    return [
        event
        for event in audit.events()
        if event["user"]["username"].endswith(":paddle-controller")
        and event["verb"] not in ("get", "list", "watch")
        and "/leases" not in event["requestURI"]
    ]


def pods_made(audit: AuditLog, user: Person) -> list[str]:
    return sorted(
        event["objectRef"]["name"]
        for event in writes(audit)
        if event["requestURI"] == f"/api/v1/namespaces/{user.namespace}/pods"
        and event["responseStatus"]["code"] == 201
    )


@contextlib.contextmanager
def puppet_node(farm: NodeSandbox) -> Iterator[Object]:
    """A node with nothing behind it, whose pods' statuses a test writes. Gives the spec that selects it."""
    cluster, path = farm.cluster, "/api/v1/nodes/puppet"
    room = {"cpu": "1", "memory": "4Gi", "pods": "10"}
    node = {
        "metadata": {"name": "puppet", "labels": {"puppet": "yes"}},
        "status": {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    assert cluster.request("POST", "/api/v1/nodes", node).status == 201
    try:
        taints = {"spec": {"taints": [{"key": "puppet", "effect": "NoSchedule"}]}}
        assert cluster.request("PATCH", path, taints, MERGE).status == 200
        yield {"nodeSelector": {"puppet": "yes"}, "tolerations": [{"key": "puppet", "operator": "Exists"}]}
    finally:
        cluster.request("DELETE", path)
