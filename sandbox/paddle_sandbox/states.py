"""What one command must remember for the next. The cluster's own state is in etcd."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from paddle_sandbox.errors import SandboxError
from paddle_sandbox.folders import write_private
from paddle_sandbox.nodes.settings import NodeSettings
from paddle_sandbox.processes import Process

FORMAT = 1


@dataclass
class State:
    ports: dict[str, int] = field(default_factory=dict)
    processes: dict[str, Process] = field(default_factory=dict)
    # The id of each account that the sandbox made. It makes each once, so a removed one stays removed.
    accounts: dict[str, str] = field(default_factory=dict)
    nodes: NodeSettings = field(default_factory=NodeSettings)
    # Why the last `up` could not start the nodes that were asked for.
    nodes_obstacle: str | None = None

    @classmethod
    def load(cls, path: Path) -> "State":
        try:
            stored = json.loads(path.read_text())
            if stored["format"] != FORMAT:
                raise SandboxError(
                    f"{path} has format {stored['format']}, and this version reads format {FORMAT}. "
                    "Use the version of PaddleCloud that wrote it, or choose another folder with --dir."
                )
            nodes = stored.get("nodes", {})
            python = nodes.pop("python", None)
            return cls(
                ports={name: int(port) for name, port in stored["ports"].items()},
                processes={name: Process(**fields) for name, fields in stored["processes"].items()},
                accounts=dict(stored["accounts"]),
                nodes=NodeSettings(**nodes, python=Path(python) if python else None),
                nodes_obstacle=stored.get("nodes_obstacle"),
            )
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise SandboxError(
                f"{path} is damaged ({error}). Stop any process that names {path.parent} in its "
                "command line, then delete the file. The cluster's data is kept."
            ) from None

    def save(self, path: Path) -> None:
        write_private(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=2, default=str) + "\n")

    @property
    def has_nodes(self) -> bool:
        return self.nodes.count > 0 and not self.nodes_obstacle

    def runs(self, part: str) -> bool:
        return part in self.processes and self.processes[part].alive

    def url(self, port: str) -> str:
        return f"https://127.0.0.1:{self.ports[port]}"
