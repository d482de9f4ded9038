"""The controller's settings that `doctor` holds against the cluster. No I/O.

The leader writes them on its Lease, so they are those in force, wherever it runs and however it got them.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from paddle_core import names

_ANNOTATION = f"{names.GROUP}/settings"
_FORMAT = 1


@dataclass(frozen=True)
class SettingsReport:
    autoscale: bool = False
    topology_label: str = ""
    # This maps a device to the RuntimeClass of the pods that ask for it. The key "" is for every other pod.
    runtime_classes: Mapping[str, str] = field(default_factory=dict)
    pod_labels: Mapping[str, str] = field(default_factory=dict)
    pod_annotations: Mapping[str, str] = field(default_factory=dict)


def to_annotations(report: SettingsReport, holder: str) -> dict[str, str]:
    return {_ANNOTATION: json.dumps({"format": _FORMAT, "holder": holder, **asdict(report)})}


def from_lease(lease: dict[str, Any]) -> SettingsReport | None:
    """Read the leader's report. A leader of an earlier release keeps another's, which does not count."""
    try:
        fields = json.loads(lease["metadata"]["annotations"][_ANNOTATION])
        if (fields["format"], fields["holder"]) != (_FORMAT, lease["spec"]["holderIdentity"]):
            return None
        mappings = (dict(fields[key]) for key in ("runtime_classes", "pod_labels", "pod_annotations"))
        return SettingsReport(bool(fields["autoscale"]), str(fields["topology_label"]), *mappings)
    except (KeyError, TypeError, ValueError):
        return None
