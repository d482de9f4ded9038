"""The user's settings for the nodes."""

from dataclasses import dataclass
from pathlib import Path

# This label marks the Node objects that the sandbox created.
LABEL = "paddlepaddle.org/sandbox-node"


@dataclass(frozen=True)
class NodeSettings:
    """`cpus` and `gpus` are what each node advertises, however many the machine really has."""

    count: int = 2
    cpus: int = 8
    gpus: int = 0
    python: Path | None = None  # The pods' Python. None means the Python that runs the sandbox.

    @property
    def names(self) -> list[str]:
        return [f"sandbox-{number}" for number in range(1, self.count + 1)]

    @property
    def capacity(self) -> dict[str, str]:
        return {
            "cpu": str(self.cpus),
            "memory": f"{max(32, 8 * self.cpus)}Gi",
            "ephemeral-storage": "1Ti",
            "nvidia.com/gpu": str(self.gpus),
            "pods": "110",
        }
