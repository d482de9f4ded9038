"""A job by name, and what its stored object says."""

import contextlib
import re
from dataclasses import dataclass

from paddle_core import job_summary, names
from paddle_core.problems import quote, suggest
from paddlectl.errors import Failure, Refused
from paddlectl.http_client import Connection, Object

MERGE_PATCH = "application/merge-patch+json"


class NoSuchJob(Failure):
    pass


@dataclass(frozen=True)
class Handle:
    connection: Connection
    namespace: str
    name: str

    @classmethod
    def of(cls, connection: Connection, job: Object) -> "Handle":
        return cls(connection, job["metadata"]["namespace"], job["metadata"]["name"])

    @property
    def path(self) -> str:
        return names.jobs_path(self.namespace, self.name)

    @property
    def typed(self) -> str:
        """How to name the job in a command that we suggest."""
        elsewhere = self.namespace != self.connection.settings.namespace
        return self.name + (f" --namespace {self.namespace}" if elsewhere else "")

    def find(self) -> Object | None:
        return find(self.connection, self.path) if names.is_dns_label(self.name) else None

    def get(self) -> Object:
        if job := self.find():
            return job
        known = []
        with contextlib.suppress(Refused):
            known = job_names(self.connection, self.namespace)
        close = suggest(self.name, known) or "; `paddlectl get jobs -a` lists them"
        if (worker := re.fullmatch(r"(.+)-(?:trainer|pserver)-[0-9]+", self.name)) and worker[1] in known:
            close = f"; that is a worker of the job {quote(worker[1])}"
        raise NoSuchJob(f"there is no job {quote(self.name)} in {self.namespace}{close}")

    def patch(self, patch: Object, **query: str) -> Object:
        query = {"fieldManager": "paddlectl", **query}
        return self.connection.call("PATCH", self.path, patch, query=query, content_type=MERGE_PATCH)

    def pods(self) -> list[Object]:
        selector = f"{names.JOB_LABEL}={self.name}"
        return list(self.connection.items(core_path(self.namespace, "pods"), labelSelector=selector))


def core_path(namespace: str, plural: str) -> str:
    return f"/api/v1/namespaces/{namespace}/{plural}" if namespace else f"/api/v1/{plural}"


def find(connection: Connection, path: str) -> Object | None:
    try:
        return connection.call("GET", path)
    except Refused as refusal:
        if refusal.code == 404:
            return None
        raise


def job_names(connection: Connection, namespace: str) -> list[str]:
    return [job["metadata"]["name"] for job in connection.items(names.jobs_path(namespace))]


def is_finished(job: Object) -> bool:
    return job_summary.status(job)["phase"] in names.FINISHED


def workspace(job: Object) -> str:
    """As it would be typed after `cp`; empty when the job runs in the home."""
    return str(job["spec"].get("trainer", {}).get("workspace") or "")
