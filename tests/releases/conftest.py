"""The programs of release 0.1.0, taken from this repository's history."""

import configparser
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from paddle_sandbox.processes import environment, python_command, tied_to_parent

CHECKOUT = Path(__file__).parents[2]
VERSION, COMMIT = "0.1.0", "40938d127171b3802f4f25027ee3ed8efc1cb7a8"


@dataclass(frozen=True)
class Release:
    """Its packages come first on the path. The libraries that they import are those of this environment."""

    packages: Path

    def run(self, module, *arguments, input="", code=0, **variables):
        env = environment() | {"PYTHONPATH": str(self.packages)}
        env |= {name: str(value) for name, value in variables.items()}
        command = tied_to_parent([*python_command(module), *map(str, arguments)])
        result = subprocess.run(command, input=input, env=env, capture_output=True, text=True, check=False)
        assert result.returncode == code and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True, check=False)
    if archive.returncode != 0:
        pytest.skip(
            f"release {VERSION} is commit {COMMIT}, which git cannot read here. "
            f"In a shallow clone, run `git fetch --unshallow`. git said: {archive.stderr.decode().strip()}"
        )
    source, packages = tmp_path_factory.mktemp("released-source"), tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    setup = configparser.ConfigParser()
    setup.read(source / "setup.cfg")
    for line in setup["options"]["package_dir"].strip().splitlines():
        package, folder = line.split(" = ")
        (source / folder).rename(packages / package)
    subprocess.run([*python_command("compileall"), "-q", packages], check=True)
    release = Release(packages)
    # Today's code would pass every test here, so make sure that it is not what runs.
    assert release.run("paddlectl", "--version").split()[-1] == VERSION
    return release
