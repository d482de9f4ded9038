"""`submit`'s flags, written into a job as its user could have written them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import click

from paddle_core import launchers, names
from paddle_core.compute_resources import GPU, OLD_GPU
from paddle_core.problems import quote
from paddlectl.jobs.drafts import Draft

DEFAULT_NAME = "paddle-cluster-job"
_TRAINER, _PSERVER = ("spec", "trainer"), ("spec", "pserver")
# Those that only a job of the framework `paddle` gets.
_PADDLE_VARIABLE = re.compile(r"PADDLE_(?:TRAINER|PORT|CURRENT_ENDPOINT)|POD_IP|TRAINING_ROLE")


@dataclass(frozen=True)
class Flags:
    """None for a flag that was not given."""

    name: str | None
    entry: str | None
    topology: str | None
    parallelism: int | None
    cpu: str | None
    gpu: int | None
    memory: str | None
    pservers: int | None
    pscpu: str | None
    psmemory: str | None
    min_instance: int | None
    max_instance: int | None
    fault_tolerant: bool | None
    passes: int | None
    image: str | None
    registry: str | None
    framework: str | None
    env: tuple[str, ...]
    secret: tuple[str, ...]


def stem(folder: str) -> str:
    """The start of a job's name, from its folder's."""
    words = re.sub(r"[^a-z0-9]+", "-", folder.lower()).lstrip("-0123456789")
    return words[:40].rstrip("-") or DEFAULT_NAME


def blank(flags: Flags, folder: str, *, with_pservers: bool) -> Draft:
    """With the defaults of the 2017 client."""
    pservers = (flags.parallelism or flags.min_instance or 1) if with_pservers else 0
    size = {"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}
    spec = {"trainer": {"entrypoint": "", "min-instance": 1, **size}}
    if pservers or flags.pservers:
        spec["pserver"] = {"min-instance": pservers, **size}
    metadata = {"generateName": f"{stem(folder)}-"}
    return Draft.of({"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec})


def apply(flags: Flags, draft: Draft) -> Draft:
    """Each flag that was given replaces its field."""
    if flags.name is not None:
        draft = draft.set(("metadata", "generateName"), None)
    script = flags.topology and PurePath(flags.topology).as_posix()
    # The later of two flags for one field wins.
    for flag, steps, value in (
        ("--name", ("metadata", "name"), flags.name),
        ("--topology", (*_TRAINER, "entrypoint"), script and f"python {shlex.quote(script)}"),
        ("--entry", (*_TRAINER, "entrypoint"), flags.entry),
        ("--image", ("spec", "image"), flags.image),
        ("--registry", ("spec", "imagePullSecrets"), flags.registry and [{"name": flags.registry}]),
        ("--framework", ("spec", "framework"), flags.framework),
        ("--fault-tolerant", ("spec", "fault_tolerant"), flags.fault_tolerant),
        ("--passes", ("spec", "passes"), flags.passes),
    ):
        if value is not None:
            draft = draft.set(steps, value, flag)
    if flags.passes is not None:
        draft = draft.set((*_TRAINER, "passes"), None)
    return _framework(flags, _environment(flags, _resources(flags, _counts(flags, draft))))


def _framework(flags: Flags, draft: Draft) -> Draft:
    """A launcher in --entry names the framework, unless the line or a pserver needs the present one."""
    launcher = launchers.find(flags.entry or "")
    if (
        not launcher
        or flags.framework
        or draft.at(*_PSERVER) is not None
        or _PADDLE_VARIABLE.search(flags.entry or "")
    ):
        return draft
    return draft.set(("spec", "framework"), launcher.framework, "--entry")


def _counts(flags: Flags, draft: Draft) -> Draft:
    fewest, most = (*_TRAINER, "min-instance"), (*_TRAINER, "max-instance")
    if flags.parallelism is not None:
        draft = draft.set(fewest, flags.parallelism, "--parallelism").set(most, None)
    if flags.min_instance is not None:
        draft = draft.set(fewest, flags.min_instance, "--min-instance")
        if (flags.parallelism or 0) > flags.min_instance:
            draft = draft.set(most, flags.parallelism, "--parallelism")
    if flags.max_instance is not None:
        draft = draft.set(most, flags.max_instance, "--max-instance")
    if flags.pservers == 0:
        return draft.set(_PSERVER, None)
    if flags.pservers is not None:
        draft = draft.set(_PSERVER, draft.at(*_PSERVER) or {}, "--pservers")
        return draft.set((*_PSERVER, "min-instance"), flags.pservers).set((*_PSERVER, "max-instance"), None)
    return draft


def _resources(flags: Flags, draft: Draft) -> Draft:
    for flag, role, key, value in (
        ("--cpu", _TRAINER, "cpu", flags.cpu),
        ("--memory", _TRAINER, "memory", flags.memory),
        ("--gpu", _TRAINER, GPU, flags.gpu),
        ("--pscpu", _PSERVER, "cpu", flags.pscpu),
        ("--psmemory", _PSERVER, "memory", flags.psmemory),
    ):
        if value is None or (role == _PSERVER and draft.at(*role) is None):
            continue
        for part in ("requests", "limits"):
            for spelling in (key, OLD_GPU) if key == GPU else (key,):
                if draft.at(*role, "resources", part, spelling) is not None and (part, spelling) != (
                    "limits",
                    key,
                ):
                    draft = draft.set((*role, "resources", part, spelling), None)
        amount = int(value) if re.fullmatch(r"[0-9]{1,18}", str(value)) else value
        draft = draft.set(
            (*role, "resources", "limits", key), None if key == GPU and not value else amount, flag
        )
    return draft


def _environment(flags: Flags, draft: Draft) -> Draft:
    given: dict[str, dict[str, Any]] = {"TOPOLOGY": {"value": flags.topology}} if flags.topology else {}
    for text in flags.env:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f"write {quote(text)} as NAME=VALUE", param_hint="--env")
        given[name] = {"value": value}
    for text in flags.secret:
        if not (found := re.fullmatch(r"(?:([^=/]+)=)?([^=/]+)/([^=/]+)", text)):
            # Not quoted: it may be the secret's value, given by mistake.
            raise click.BadParameter("write it as SECRET/KEY or NAME=SECRET/KEY", param_hint="--secret")
        given[found[1] or found[3]] = {"valueFrom": {"secretKeyRef": {"name": found[2], "key": found[3]}}}
    written = draft.at("spec", "env") or []
    if not given or not isinstance(written, list):
        return draft
    kept = [one for one in written if not (isinstance(one, dict) and str(one.get("name")) in given)]
    added = [{"name": name, **value} for name, value in given.items()]
    flag = " or ".join(name for name, used in (("--env", flags.env), ("--secret", flags.secret)) if used)
    return draft.set(("spec", "env"), kept + added, flag)
