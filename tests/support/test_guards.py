"""Runs small test files under the guards in conftest.py."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

TESTS = """
import asyncio, pytest
from aiohttp import web

async def test_leaks():
    asyncio.create_task(asyncio.Event().wait())

async def test_tidy(aiohttp_client):
    client = await aiohttp_client(web.Application())
    await client.get("/")

def test_skips():
    pytest.skip("not today")

@pytest.mark.xfail
def test_known_to_fail():
    assert False
"""


def outcomes(folder, ci):
    (folder / "test_some.py").write_text(TESTS)
    (folder / "test_none.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    options = ["-p", "tests.conftest", "--asyncio-mode=auto", "--continue-on-collection-errors", "-rA"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=folder,
        env={**os.environ, "CI": ci, "PYTEST_ADDOPTS": "", "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
        check=False,
    )
    summary = result.stdout.partition("short test summary info")[2].splitlines()[1:-1]
    return {" ".join(line.split()[:2]) for line in summary if not line.startswith("PASSED")}


def test_a_leaked_task_fails_its_test_and_no_other(tmp_path):
    assert outcomes(tmp_path, ci="") == {
        "ERROR test_some.py::test_leaks",
        "SKIPPED [1]",
        "XFAIL test_some.py::test_known_to_fail",
    }


def test_a_skip_is_a_failure_in_ci(tmp_path):
    assert outcomes(tmp_path, ci="true") == {
        "ERROR test_some.py::test_leaks",
        "ERROR test_none.py",
        "FAILED test_some.py::test_skips",
        "XFAIL test_some.py::test_known_to_fail",
    }
