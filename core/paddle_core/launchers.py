"""Finds a framework's own launcher, such as torchrun, in a job's shell line. No I/O."""

import re
from dataclasses import dataclass

_LAUNCHER = re.compile(
    r"(?<![\w.-])(?:"
    r"(?P<torchrun>torchrun|torch\.distributed\.(?:run|launch))"
    r"|(?P<accelerate>accelerate(?:[ \t]+|-|\.commands\.)launch)"
    r"|(?P<deepspeed>(?<!install )deepspeed(?=[\s\\]+(?:-|\S+\.py)))"
    r"|(?P<paddle>fleetrun|paddle\.distributed\.launch)"
    r")(?![\w./-])"
)
_END_OF_COMMAND = re.compile(r"[;&|]|(?<!\\)\n")
_SCRIPT = re.compile(r"\.py\b")
# The launcher's own options end at its script or module.
_END_OF_OPTIONS = re.compile(r"\.py\b|\s(?:-m|--module)\s")
_SINGLE_NODE_OPTIONS = re.compile(r"--standalone\b|--nnodes[= ]+1(?::1)?(?![\w:])")
_FIXED_RANK_OR_LOCALHOST = re.compile(
    r"--node[-_]rank[= ]+[0-9]+|--(?:master[-_]addr|rdzv[-_]endpoint)[= ]+(?:localhost|127\.0\.0\.1)"
)
# These launchers read the number of machines only from their own options. Each has a pattern that finds
# those options, and the advice to give if they are missing.
_REQUIRED_OPTIONS = {
    "accelerate": (
        re.compile(r"--num[-_]machines|--config[-_]file"),
        "--num_machines $WORLD_SIZE --machine_rank $RANK --main_process_ip $MASTER_ADDR",
    ),
    "deepspeed": (re.compile(r"--num_nodes|--hostfile"), "--hostfile and --no_ssh"),
}


@dataclass(frozen=True)
class Launcher:
    name: str
    options: str

    @property
    def framework(self) -> str:
        return "paddle" if self.name == "paddle" else "pytorch"

    @property
    def is_single_node(self) -> bool:
        """Whether torchrun is told that there are no other machines."""
        return self.name == "torchrun" and _SINGLE_NODE_OPTIONS.search(self.options) is not None

    @property
    def split_warning(self) -> str:
        """Why a job's trainers would not join each other with these options; empty if they would."""
        if self.name == "torchrun" and (
            match := _SINGLE_NODE_OPTIONS.search(self.options)
            or _FIXED_RANK_OR_LOCALHOST.search(self.options)
        ):
            return f"has {match[0]}, so its trainers will not join each other; remove that option"
        if self.name in _REQUIRED_OPTIONS and not _REQUIRED_OPTIONS[self.name][0].search(self.options):
            return (
                f"runs {self.name} for one machine, so each trainer will train alone;"
                f" use torchrun, or give it {_REQUIRED_OPTIONS[self.name][1]}"
            )
        return ""


def find(line: str) -> Launcher | None:
    """Find the last launcher in the line. An earlier mention is more likely to be a check or an install."""
    for command in reversed(_END_OF_COMMAND.split(line)):
        # After a script, such a word is one of the script's own arguments.
        if (match := _LAUNCHER.search(command)) and not _SCRIPT.search(command, 0, match.start()):
            return Launcher(
                str(match.lastgroup), _END_OF_OPTIONS.split(command[match.end() :], maxsplit=1)[0]
            )
    return None
