"""The typed model of a stored TrainingJob, which the client, the proxy and the controller share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from paddle_core import job_status, names
from paddle_core.job_status import Status
from paddle_core.problems import Problem

# The spec's modules are imported on first use. They load the schema, which most commands never need.
if TYPE_CHECKING:
    from paddle_core.job_spec import JobSpec
    from paddle_core.limits import JobLimits


@dataclass(frozen=True)
class TrainingJob:
    """One version of a job.

    A job that was stored without passing the proxy may be invalid. It can still be read and listed: its
    `spec` is None, its `problems` say why, and every other attribute works as usual.
    """

    name: str
    namespace: str
    uid: str
    resource_version: str
    generation: int
    # In seconds since the epoch.
    created: int
    deleting: bool
    labels: Mapping[str, str]
    status: Status
    # The object as the API server returned it, without defaults. Do not change it.
    manifest: dict[str, Any] = field(repr=False)

    @classmethod
    def read(cls, manifest: dict[str, Any]) -> Self:
        """Read the metadata and the status. The spec is validated and read only when it is first used."""
        metadata = manifest["metadata"]
        return cls(
            name=metadata.get("name", ""),
            namespace=metadata.get("namespace", ""),
            uid=metadata.get("uid", ""),
            resource_version=metadata.get("resourceVersion", ""),
            generation=metadata.get("generation", 0),
            created=job_status.parse_time(metadata.get("creationTimestamp")),
            deleting=bool(metadata.get("deletionTimestamp")),
            labels=metadata.get("labels") or {},
            status=job_status.read(manifest),
            manifest=manifest,
        )

    @cached_property
    def spec(self) -> "JobSpec | None":
        """The spec with its defaults applied, or None if the job is invalid."""
        from paddle_core import job_spec

        return None if self.problems else job_spec.read(self.manifest)

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        """Why the job is invalid; empty for a valid job."""
        return self.validate()

    def validate(self, limits: "JobLimits | None" = None) -> tuple[Problem, ...]:
        """Check the job's name and spec, also against the admin's limits if they are given.

        The API server has checked the rest of the metadata.
        """
        from paddle_core import validation

        stored = self.manifest["metadata"]
        metadata = {key: stored[key] for key in ("namespace", "name", "generateName", "uid") if key in stored}
        manifest = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata}
        return tuple(validation.check(manifest | {"spec": self.manifest.get("spec")}, limits))
