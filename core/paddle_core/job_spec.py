"""The spec of a TrainingJob, with its defaults applied and its old spellings resolved.

A default that is a constant lives in schemas/trainingjob.json. One that depends on other fields lives here.
"""

import enum
import functools
from dataclasses import dataclass
from typing import Any

from paddle_core import compute_resources, schemas
from paddle_core.compute_resources import Amounts
from paddle_core.priorities import Priority

DEFAULT_BACKOFF_LIMIT = 3


class ResizePolicy(enum.StrEnum):
    LIVE = "Live"
    RESTART = "Restart"
    ELASTIC = "Elastic"


@dataclass(frozen=True)
class EnvVar:
    """An environment variable. It has a value of its own, or names a key in a job secret."""

    name: str
    value: str = ""
    secret: str = ""
    key: str = ""


@dataclass(frozen=True)
class Toleration:
    key: str
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


@dataclass(frozen=True)
class Placement:
    """Which nodes a pod may use."""

    selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    def __hash__(self) -> int:
        """The scheduler looks placements up very often, so the tolerations are only counted."""
        return hash(self.selector) + len(self.tolerations)


@dataclass(frozen=True)
class Role:
    """What each trainer, or each parameter server, runs and asks for, and where."""

    entrypoint: str
    requests: Amounts
    limits: Amounts
    placement: Placement


@dataclass(frozen=True)
class Sweep:
    """The sweep that a job is a trial of."""

    name: str
    # 0 for no limit.
    max_parallel: int
    # This trial's names and values, sorted by name.
    parameters: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class JobSpec:
    """All that is needed to build a job's pods, which includes the job's identity."""

    namespace: str
    name: str
    uid: str
    image: str
    pull_secrets: tuple[str, ...]
    framework: str
    port: int
    dense_ports: int
    sparse_ports: int
    passes: int
    trainer: Role
    min_trainers: int
    max_trainers: int
    pserver: Role
    pservers: int
    # Empty for the namespace's home.
    workspace: str
    env: tuple[EnvVar, ...]
    suspend: bool
    kill: bool
    fault_tolerant: bool
    # Whether the user wrote `fault_tolerant`, rather than leaving it to its default.
    fault_tolerant_is_explicit: bool
    # 0 for a job that is not fault-tolerant.
    backoff_limit: int
    start_deadline_seconds: int
    # 0 for no limit.
    active_deadline_seconds: int
    ttl_seconds: int | None
    resize_policy: ResizePolicy
    priority: Priority
    # Whether the job may be stopped for another, and queued again.
    preemptible: bool
    # How long a pod has between SIGTERM and SIGKILL.
    grace_seconds: int
    # How long an attempt may print and log nothing. 0 for no limit.
    stall_seconds: int
    # The path of a pip requirements file in the workspace, or empty.
    requirements: str
    # The other namespaces whose homes the pods may read.
    mounts: tuple[str, ...]
    # The jobs and sweeps that must succeed first.
    after: tuple[str, ...]
    sweep: Sweep | None

    @property
    def regroups(self) -> bool:
        """Whether torchrun starts the trainers' processes again when a trainer leaves or joins."""
        return self.resize_policy == ResizePolicy.ELASTIC

    @property
    def resizes_live(self) -> bool:
        """Whether trainers above rank 0 can leave and join while the other pods stay."""
        if self.regroups:
            # Regrouping runs the script again, which `fault_tolerant: false` forbids.
            return self.fault_tolerant or not self.fault_tolerant_is_explicit
        return self.resize_policy == ResizePolicy.LIVE

    @property
    def resizable(self) -> bool:
        return self.resizes_live or self.fault_tolerant


def read(manifest: dict[str, Any]) -> JobSpec:
    """Read a manifest that has passed `validation.check`. `TrainingJob.spec` does both."""
    metadata, spec = manifest["metadata"], schema_defaults() | schemas.without_nulls(manifest["spec"])
    trainer = spec["trainer"]
    min_trainers, max_trainers = map(int, instance_range(trainer))
    pservers = count_pservers(spec)
    fault_tolerant = spec.get("fault_tolerant", max_trainers > min_trainers or "backoffLimit" in spec)
    default_policy = "Live" if pservers and spec["framework"] == "paddle" else "Restart"
    placement = Placement(
        tuple(sorted(spec.get("nodeSelector", {}).items())),
        tuple(Toleration(**toleration) for toleration in spec.get("tolerations", ())),
    )
    return JobSpec(
        namespace=metadata.get("namespace", ""),
        name=metadata.get("name", ""),
        uid=metadata.get("uid", ""),
        image=spec["image"],
        pull_secrets=tuple(secret["name"] for secret in spec.get("imagePullSecrets", ())),
        framework=spec["framework"],
        port=int(spec["port"]),
        dense_ports=int(spec["ports_num"]),
        sparse_ports=int(spec["ports_num_for_sparse"]),
        passes=int(trainer.get("passes", spec["passes"])),
        trainer=_read_role(trainer, trainer["entrypoint"], placement),
        min_trainers=min_trainers,
        max_trainers=max_trainers,
        pserver=_read_role(spec.get("pserver", {}), trainer["entrypoint"], placement),
        pservers=pservers,
        workspace=trainer.get("workspace", ""),
        env=tuple(map(_read_env_var, spec.get("env", ()))),
        suspend=spec["suspend"],
        kill=spec["kill"],
        fault_tolerant=fault_tolerant,
        fault_tolerant_is_explicit="fault_tolerant" in spec,
        backoff_limit=int(spec.get("backoffLimit", DEFAULT_BACKOFF_LIMIT)) if fault_tolerant else 0,
        start_deadline_seconds=int(spec["startDeadlineSeconds"]),
        active_deadline_seconds=int(spec.get("activeDeadlineSeconds", 0)),
        ttl_seconds=spec.get("ttlSecondsAfterFinished"),
        resize_policy=ResizePolicy(spec.get("resizePolicy", default_policy)),
        priority=Priority.parse(spec["priority"]),
        preemptible=is_preemptible(spec),
        grace_seconds=int(spec["terminationGracePeriodSeconds"]),
        stall_seconds=int(spec.get("stallSeconds", 0)),
        requirements=spec.get("requirements", ""),
        mounts=tuple(dict.fromkeys(spec.get("mounts", ()))),
        after=tuple(dict.fromkeys(spec.get("after", ()))),
        sweep=_read_sweep(spec["sweep"]) if "sweep" in spec else None,
    )


@functools.cache
def schema_defaults() -> dict[str, Any]:
    """The defaults that the schema gives to the fields directly under `spec`."""
    fields = schemas.load("trainingjob")["properties"]["spec"]["properties"]
    return {name: field["default"] for name, field in fields.items() if "default" in field}


def instance_range(role: dict[str, Any]) -> tuple[int, int]:
    """The min-instance and max-instance of `spec.trainer` or `spec.pserver`, as written or by default."""
    minimum = role.get("min-instance", 1)
    return minimum, role.get("max-instance", minimum)


def is_preemptible(spec: dict[str, Any]) -> bool:
    """Whether a spec is preemptible, as written or by default."""
    written = spec.get("preemptible")
    return spec.get("priority") == str(Priority.LOW) if written is None else written is True


def count_pservers(spec: dict[str, Any]) -> int:
    """How many parameter servers a spec asks for. Their max-instance is ignored."""
    return 0 if spec.get("pserver") is None else int(instance_range(spec["pserver"])[0])


def _read_role(fields: dict[str, Any], default_entrypoint: str, placement: Placement) -> Role:
    """A missing request defaults to its limit, and a missing limit to its request."""
    resources = fields.get("resources", {})
    limits = resources.get("limits", {})
    default_requests = Amounts.read(limits, compute_resources.DEFAULT_REQUESTS)
    requests = Amounts.read(resources.get("requests", {}), default_requests)
    return Role(
        fields.get("entrypoint", default_entrypoint), requests, Amounts.read(limits, requests), placement
    )


def _read_sweep(fields: dict[str, Any]) -> Sweep:
    parameters = tuple(sorted(fields.get("parameters", {}).items()))
    return Sweep(fields["name"], int(fields.get("maxParallel", 0)), parameters)


def _read_env_var(fields: dict[str, Any]) -> EnvVar:
    reference = fields.get("valueFrom", {}).get("secretKeyRef", {})
    return EnvVar(
        fields["name"], fields.get("value", ""), reference.get("name", ""), reference.get("key", "")
    )
