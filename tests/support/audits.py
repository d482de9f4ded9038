"""Reads audit logs. The API server's own log shows how it interpreted each request that reached it."""

import json
from pathlib import Path
from typing import Any

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "None",
            "users": ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"],
        },
        {"level": "Metadata"},
    ],
}


def api_server_arguments(log: Path) -> list[str]:
    policy = log.with_name("audit-policy.json")
    policy.write_text(json.dumps(POLICY))
    return [
        f"--audit-policy-file={policy}",
        f"--audit-log-path={log}",
        # A size of 0 would mean 100 MB. The log must not rotate under a reader.
        "--audit-log-maxsize=100000",
        # Kubernetes 1.30.3 turns this on, and then logs every watch as complete the moment that it starts.
        "--feature-gates=APIServingWithRoutine=false",
    ]


class AuditLog:
    """Follows a file of JSON lines, starting from its current end."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = path.read_bytes().rfind(b"\n") + 1 if path.exists() else 0
        self._events: list[dict[str, Any]] = []

    def events(self) -> list[dict[str, Any]]:
        """Returns all events so far. A line is written just after its response, so use `eventually`."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            whole_lines = file.read().rpartition(b"\n")[0]
        if whole_lines:
            self._offset += len(whole_lines) + 1
            self._events += [json.loads(line) for line in whole_lines.splitlines()]
        return list(self._events)
