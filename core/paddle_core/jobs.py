"""A TrainingJob with its defaults applied and its old spellings resolved."""

from dataclasses import dataclass
from typing import Any

from paddle_core import amounts, schemas
from paddle_core.amounts import Amounts

_SPEC = schemas.load("trainingjob")["properties"]["spec"]["properties"]
_DEFAULTS = {key: field["default"] for key, field in _SPEC.items() if "default" in field}
RETRIES = 3


@dataclass(frozen=True)
class Role:
    entrypoint: str
    requests: Amounts
    limits: Amounts


@dataclass(frozen=True)
class Variable:
    """Has a value of its own, or names a key in a job secret."""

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
    """Which nodes a job may use."""

    selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()


@dataclass(frozen=True)
class Job:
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
    env: tuple[Variable, ...]
    placement: Placement
    suspend: bool
    kill: bool
    fault_tolerant: bool
    retries: int
    start_seconds: int
    # 0 for no limit.
    run_seconds: int
    ttl_seconds: int | None
    # Trainers above rank 0 can leave and join while the rest go on.
    live: bool
    # `fault_tolerant` is the user's word, and not the default.
    tolerance_stated: bool

    @property
    def resizable(self) -> bool:
        return self.live or self.fault_tolerant


def read(manifest: dict[str, Any]) -> Job:
    """`manifest` must have passed `validation.check`."""
    metadata, spec = manifest["metadata"], _DEFAULTS | schemas.without_nulls(manifest["spec"])
    trainer, pserver = spec["trainer"], spec.get("pserver", {"min-instance": 0})
    fewest = int(trainer.get("min-instance", 1))
    most = int(trainer.get("max-instance", fewest))
    tolerant = spec.get("fault_tolerant", most > fewest or "backoffLimit" in spec)
    pservers = int(pserver.get("min-instance", 1))
    policy = spec.get("resizePolicy", "Live" if pservers and spec["framework"] == "paddle" else "Restart")
    return Job(
        namespace=metadata.get("namespace", ""),
        name=metadata.get("name", ""),
        uid=metadata.get("uid", ""),
        image=spec["image"],
        pull_secrets=tuple(one["name"] for one in spec.get("imagePullSecrets", ())),
        framework=spec["framework"],
        port=int(spec["port"]),
        dense_ports=int(spec["ports_num"]),
        sparse_ports=int(spec["ports_num_for_sparse"]),
        passes=int(trainer.get("passes", spec["passes"])),
        trainer=_role(trainer, trainer["entrypoint"]),
        min_trainers=fewest,
        max_trainers=most,
        pserver=_role(pserver, trainer["entrypoint"]),
        pservers=pservers,
        workspace=trainer.get("workspace", ""),
        env=tuple(map(_variable, spec.get("env", ()))),
        placement=Placement(
            tuple(sorted(spec.get("nodeSelector", {}).items())),
            tuple(Toleration(**one) for one in spec.get("tolerations", ())),
        ),
        suspend=spec["suspend"],
        kill=spec["kill"],
        fault_tolerant=tolerant,
        retries=int(spec.get("backoffLimit", RETRIES)) if tolerant else 0,
        start_seconds=int(spec["startDeadlineSeconds"]),
        run_seconds=int(spec.get("activeDeadlineSeconds", 0)),
        ttl_seconds=spec.get("ttlSecondsAfterFinished"),
        live=policy == "Live",
        tolerance_stated="fault_tolerant" in spec,
    )


def _role(fields: dict[str, Any], entrypoint: str) -> Role:
    """A request and a limit each stand in for the other."""
    resources = fields.get("resources", {})
    asked, most = resources.get("requests", {}), resources.get("limits", {})
    requests = Amounts.read(asked, Amounts.read(most, amounts.DEFAULT))
    return Role(fields.get("entrypoint", entrypoint), requests, Amounts.read(most, requests))


def _variable(fields: dict[str, Any]) -> Variable:
    reference = fields.get("valueFrom", {}).get("secretKeyRef", {})
    return Variable(
        fields["name"], fields.get("value", ""), reference.get("name", ""), reference.get("key", "")
    )
