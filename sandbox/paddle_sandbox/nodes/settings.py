"""What the user chooses about the nodes."""

from dataclasses import dataclass
from pathlib import Path

# Marks the Node objects that the sandbox made.
LABEL = "paddlepaddle.org/sandbox-node"


@dataclass(frozen=True)
class NodeSettings:
    """`cpus` and `gpus` are what each node advertises, whatever the machine has."""

    count: int = 2
    cpus: int = 8
    gpus: int = 0
    python: Path | None = None  # What `python` is in a pod. None is the sandbox's own.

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
