"""Every command says in a sentence that it cannot write its output."""

import subprocess
from pathlib import Path

import pytest

from paddle_sandbox.processes import environment, python_command


@pytest.mark.parametrize("module", ["paddlectl", "paddle_sandbox", "paddle_proxy", "paddle_controller"])
@pytest.mark.heavy
def test_a_full_standard_output_is_an_error_with_no_traceback(module):
    buffered = {key: value for key, value in environment().items() if key != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        command = [*python_command(module), "--help"]
        result = subprocess.run(
            command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered, check=False
        )
    assert (result.returncode, result.stderr) == (
        1,
        "Error: cannot write the output: No space left on device\n",
    )
