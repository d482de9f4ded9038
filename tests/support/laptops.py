"""A user's own machine: an empty home, and paddlectl run there through a pipe or on a terminal."""

import os
import pty
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from paddle_sandbox.processes import environment, python_command
from tests.support.people import TIMEOUT, Result, run_paddlectl


@dataclass(frozen=True)
class Laptop:
    home: Path

    @property
    def config(self) -> Path:
        return self.home / ".paddle" / "config"

    def tokens(self) -> list[str]:
        stored = yaml.safe_load(self.config.with_suffix(".tokens").read_text())
        return [entry["token"] for entry in stored["tokens"]]

    def write_config(self, text: str) -> None:
        self.config.parent.mkdir(exist_ok=True)
        self.config.write_text(text)

    def run(self, *args: str | Path, input: str = "", code: int = 0, **env: str | Path) -> Result:
        variables = {name: str(value) for name, value in {"HOME": self.home, **env}.items()}
        result = run_paddlectl([*map(str, args)], input, variables)
        assert (result.returncode, "Traceback" in result.stderr) == (code, False), result.stderr
        return result

    def type(self, *args: str | Path, answers: dict[str, str], code: int = 0) -> str:
        """Types each answer once its prompt is on the screen. Returns all that the screen showed."""
        ours, theirs = pty.openpty()
        # setsid makes the terminal the controlling one, which is where a password is asked for.
        command = ["setsid", "--ctty", *python_command("paddlectl"), *map(str, args)]
        screen, seen, waiting = "", 0, list(answers.items())
        with subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment() | {"HOME": str(self.home)}
        ) as child:
            os.close(theirs)
            try:
                while select.select([ours], [], [], TIMEOUT)[0]:
                    screen += os.read(ours, 4096).decode()
                    if waiting and waiting[0][0] in screen[seen:]:
                        seen = len(screen)
                        os.write(ours, waiting.pop(0)[1].encode() + b"\n")
                child.kill()
            except OSError:
                child.wait(TIMEOUT)
            finally:
                os.close(ours)
        assert (child.returncode, waiting, "Traceback" in screen) == (code, [], False), screen
        return screen
