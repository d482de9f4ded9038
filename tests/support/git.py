"""Runs the real git, with none of this machine's settings."""

import os
import subprocess
from pathlib import Path


def git(folder: Path, *arguments: str | Path) -> None:
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True)


def commit(folder: Path) -> None:
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Change the policy")
