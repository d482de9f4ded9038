"""What the admin adds to every job's pods: a RuntimeClass, labels and annotations. No I/O."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import click

from paddle_core import job_pods, names
from paddle_core.problems import quote

F = TypeVar("F", bound=Callable[..., Any])

# These keep Karpenter and the cluster autoscaler from evicting a pod in order to remove its node.
NO_EVICTION_ANNOTATIONS = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
# A pod's annotations may hold 256 KiB in all, and the list of its peers needs most of that.
_MAX_ANNOTATION_BYTES = 32 * 2**10
# The key of `PodSettings.runtime_classes` for the pods that no other key applies to.
_EVERY_POD = ""


@dataclass(frozen=True)
class PodSettings:
    # The name of a RuntimeClass, by the resource that a pod must ask for to get it.
    runtime_classes: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)

    def runtime_class_for(self, requested: Collection[str]) -> str:
        """Name the RuntimeClass of a pod that asks for these resources; empty for the node's default."""
        for resource, name in self.runtime_classes.items():
            if resource in requested:
                return name
        return self.runtime_classes.get(_EVERY_POD, "")


class _Assignments(click.types.StringParamType):
    """KEY=VALUE. An environment variable holds several, and a value there may have spaces in it."""

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return re.split(r"\s+(?=[-\w./]+=)", rv.strip()) if rv.strip() else []


def _read_runtime_classes(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> dict[str, str]:
    classes: dict[str, str] = {}
    for entry in entries:
        resource, equals, name = entry.rpartition("=")
        if equals and not ("/" in resource and names.is_label_key(resource)):
            raise click.BadParameter(f"{quote(resource)} is not a device, such as nvidia.com/gpu")
        if not names.is_dns_name(name):
            raise click.BadParameter(
                f"{quote(name)} cannot name a RuntimeClass; use lower-case letters, digits, '-' and '.'"
            )
        if resource in classes:
            raise click.BadParameter(f"{resource or 'every pod'} is given two RuntimeClasses; keep one")
        classes[resource] = name
    return classes


def _read_metadata(entries: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for entry in entries:
        key, equals, value = entry.partition("=")
        if not equals:
            raise click.BadParameter(f"{quote(entry)} must be KEY=VALUE")
        if not names.is_label_key(key):
            raise click.BadParameter(f"{quote(key)} is not a valid key: use NAME or domain/NAME")
        is_in_own_domain = f".{key.rpartition('/')[0]}".endswith(f".{names.GROUP}")
        if is_in_own_domain or key == job_pods.DEFAULT_CONTAINER_ANNOTATION:
            raise click.BadParameter(f"{key} cannot be set, because it is the controller's own")
        if key in values:
            raise click.BadParameter(f"{key} is given twice")
        values[key] = value
    return values


def _read_labels(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> dict[str, str]:
    labels = _read_metadata(entries)
    for key, value in labels.items():
        if not names.is_label_value(value):
            raise click.BadParameter(
                f"{key} cannot be {quote(value)}: use at most 63 letters, digits, '-', '_' and '.',"
                " starting and ending with a letter or digit"
            )
    return labels


def _read_annotations(_: click.Context, __: click.Parameter, entries: Sequence[str]) -> dict[str, str]:
    annotations = _read_metadata(entries)
    for key, own in NO_EVICTION_ANNOTATIONS.items():
        if annotations.get(key, own) != own:
            raise click.BadParameter(
                f"{key} can only be {own}, to protect the work of jobs that are not fault_tolerant"
            )
    if sum(len(entry.encode(errors="replace")) for entry in entries) > _MAX_ANNOTATION_BYTES:
        raise click.BadParameter(f"the annotations may hold {_MAX_ANNOTATION_BYTES // 2**10} KiB in all")
    return annotations


def options(command: F) -> F:
    """Add --runtime-class, --pod-label and --pod-annotation, whose values are the fields of `PodSettings`."""
    for decorate in (
        click.option(
            "--pod-annotation",
            type=_Assignments(),
            metavar="KEY=VALUE",
            multiple=True,
            callback=_read_annotations,
            help="An annotation for every job's pods. Repeatable.",
        ),
        click.option(
            "--pod-label",
            metavar="KEY=VALUE",
            multiple=True,
            callback=_read_labels,
            help="A label for every job's pods. Repeatable.",
        ),
        click.option(
            "--runtime-class",
            metavar="[DEVICE=]NAME",
            multiple=True,
            callback=_read_runtime_classes,
            help="The RuntimeClass of jobs' pods, or only of those that ask for DEVICE. Repeatable.",
        ),
    ):
        command = decorate(command)
    return command
