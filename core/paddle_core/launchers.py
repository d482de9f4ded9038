"""Finds a framework's own launcher, such as torchrun, in a job's shell line. No I/O."""

import re
from collections.abc import Mapping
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
_PROCESSES_OPTION = re.compile(r"--(?:nproc(?:[-_]per[-_]node)?|num_gpus)[=\s\\]+(\S+)")
_DEVICES_OPTION = re.compile(r"--(?:gpus|devices)[=\s\\]+[\"']?([0-9]+(?:,[0-9]+)*)")
_ASSIGNMENT = re.compile(r"(?<![^\s;&(])([A-Za-z_]\w*)=([^\s;&]+)")
_VARIABLE = re.compile(r"\$\{?(\w+)(?::?-(\w+))?\}?")
_PYTHON = re.compile(r"(?<![\w.-])python[0-9.]*\s")
_SHELL_SCRIPT = re.compile(r"\.sh\b")


@dataclass(frozen=True)
class Launcher:
    name: str
    options: str
    # The part of the line that comes before the launcher.
    preamble: str = ""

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

    def has_option(self, *prefixes: str) -> bool:
        return any(word.startswith(prefixes) for word in self.options.split())

    def processes(self, environment: Mapping[str, str]) -> str:
        """How many processes it is told to start in a pod, such as "4" or "auto"; empty if it is not told.

        A variable is looked up in the line and then in `environment`. Other shell syntax is left as it is.
        """
        variables = {**environment, **dict(_ASSIGNMENT.findall(self.preamble))}
        if given := _PROCESSES_OPTION.findall(self.options):
            value: str = given[-1]
        elif self.name == "paddle" and (devices := _DEVICES_OPTION.search(self.options)):
            return str(devices[1].count(",") + 1)
        else:
            value = variables.get("PET_NPROC_PER_NODE", "") if self.name == "torchrun" else ""
        if reference := _VARIABLE.fullmatch(value.strip("\"'")):
            value = variables.get(reference[1]) or reference[2] or value
        return value.strip("\"'")


def find(line: str) -> Launcher | None:
    """Find the last launcher in the line. An earlier mention is more likely to be a check or an install."""
    end = len(line)
    for command in reversed(_END_OF_COMMAND.split(line)):
        start = end - len(command)
        # After a script, such a word is one of the script's own arguments.
        if (match := _LAUNCHER.search(command)) and not _SCRIPT.search(command, 0, match.start()):
            options = _END_OF_OPTIONS.split(command[match.end() :], maxsplit=1)[0]
            return Launcher(str(match.lastgroup), options, line[: start + match.start()])
        end = start - 1
    return None


def is_plain_python(line: str) -> bool:
    """Whether the line runs Python with no launcher, and with no shell script that could hold one."""
    return bool(_PYTHON.search(line)) and not _SHELL_SCRIPT.search(line) and not find(line)
