"""The admin's limits file: what a job may ask for, and each namespace's quota."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

from paddle_core import amounts, documents, names, schemas
from paddle_core.amounts import Amounts
from paddle_core.problems import FieldPath, InputError, Problem


@dataclass(frozen=True)
class JobLimits:
    images: tuple[str, ...]
    trainers: int
    pservers: int
    pod: Amounts
    run_seconds: int
    node_selectors: tuple[str, ...]
    tolerations: tuple[str, ...]


@dataclass(frozen=True)
class Quota:
    amounts: Amounts
    pods: int
    jobs: int
    secrets: int


@dataclass(frozen=True)
class NamespaceLimits:
    job: JobLimits
    quota: Quota


@dataclass(frozen=True)
class Limits:
    default: NamespaceLimits
    namespaces: Mapping[str, NamespaceLimits]

    def of(self, namespace: str) -> NamespaceLimits:
        return self.namespaces.get(namespace, self.default)


@functools.cache
def shipped_text() -> str:
    return resources.files("paddle_policies").joinpath("limits.yaml").read_text()


def parse(text: str) -> Limits:
    """Raises InputError with every fault and its line."""
    found = documents.read_yaml(text.encode())
    if len(found) != 1:
        raise InputError(Problem((), f"must hold one YAML document, not {len(found)}", 1, 1))
    value = schemas.without_nulls(found[0].value)
    if problems := schemas.check("limits", value) or list(_faults(value)):
        raise InputError(*map(found[0].locate, problems))
    shipped = documents.read_yaml(shipped_text().encode())[0].value["default"]
    default = value.get("default", {})
    return Limits(
        _build(shipped, default),
        {name: _build(shipped, default, own) for name, own in value.get("namespaces", {}).items()},
    )


def matches(text: str, patterns: Iterable[str]) -> bool:
    """Whether one of the admin's patterns, in which only * is special, is the whole of `text`."""
    return any(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text) for pattern in patterns)


def _faults(value: dict[str, Any]) -> Iterable[Problem]:
    sections: dict[FieldPath, Any] = {("default",): value.get("default", {})}
    for name, section in value.get("namespaces", {}).items():
        sections["namespaces", name] = section
        if fault := names.account_name_fault(name):
            yield Problem(("namespaces", name), fault)
    for path, section in sections.items():
        for part, values in section.items():
            for key in ("cpu", "memory"):
                # 0 is how an admin stops a namespace from starting anything.
                if values.get(key, 0) not in (0, "0") and (fault := amounts.fault(key, values[key])):
                    yield Problem((*path, part, key), fault)
        for index, selector in enumerate(section.get("job", {}).get("nodeSelectors", [])):
            if selector != "*" and "=" not in selector:
                yield Problem((*path, "job", "nodeSelectors", index), "must be KEY=VALUE or KEY=*")


def _build(*layers: dict[str, Any]) -> NamespaceLimits:
    job, quota = (
        {key: value for layer in layers for key, value in layer.get(part, {}).items()}
        for part in ("job", "quota")
    )
    return NamespaceLimits(
        JobLimits(
            images=tuple(job["images"]),
            trainers=job["trainers"],
            pservers=job["pservers"],
            pod=Amounts.read(job, Amounts(gpus=job["gpus"])),
            run_seconds=job["runSeconds"],
            node_selectors=tuple(job["nodeSelectors"]),
            tolerations=tuple(job["tolerations"]),
        ),
        Quota(
            Amounts.read(quota, Amounts(gpus=quota["gpus"])), quota["pods"], quota["jobs"], quota["secrets"]
        ),
    )
