"""The SDK keeps what docs/sdk.md and docs/compatibility.md say of it."""

import ast
import dataclasses
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import paddlecloud
from tests.support.waiting import eventually

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = re.findall(r"(?ms)^```python\n(.*?)^```", (DOCS / "sdk.md").read_text())
TRAIN = """\
import os, pathlib
print("learning rate", os.environ.get("LR"))
pathlib.Path("output").mkdir(exist_ok=True)
pathlib.Path("output/model.json").write_text("{}")
"""


def public_members(name):
    kind = getattr(paddlecloud, name)
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    if issubclass(kind, Exception):
        inherited = set() if kind is paddlecloud.Error else set(vars(kind.__base__("")))
        return set(vars(kind(""))) - inherited
    return {member for member in vars(kind) if not member.startswith("_")}


def test_the_compatibility_page_lists_exactly_what_is_public():
    section = (DOCS / "compatibility.md").read_text().split("## The Python SDK\n")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \|(.*)\|$", section)
    listed = {name: set(re.findall(r"`(\w+)`", members)) for name, members in rows}
    assert listed == {name: public_members(name) for name in paddlecloud.__all__}


def test_the_sdks_page_names_every_method():
    page = (DOCS / "sdk.md").read_text()
    for name in ("Client", "Job", "Files", "Secrets", "Tokens", "Admin"):
        assert [member for member in public_members(name) if not re.search(rf"[`.]{member}\b", page)] == []


def test_the_sdk_loads_no_command_line_and_no_server_library():
    script = "import sys; from paddlecloud import *; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "paddlecloud.client" in loaded
    assert not loaded & {"click", "tqdm", "aiohttp", "kubernetes", "paddle_core.kube", "paddlectl"}


def test_the_sdk_never_prints_prompts_or_exits():
    banned = {"print", "input", "exit", "getpass", "sys.exit", "sys.stdout", "sys.stderr", "SystemExit"}
    for file in Path(paddlecloud.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text()))
        assert not banned & {
            ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)
        }, file


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({}, paddlecloud.NotSignedIn, "paddlectl login"),
        ({"kubeconfig": "missing"}, paddlecloud.Error, "cannot read missing"),
        ({"kubeconfig": ""}, paddlecloud.Error, "must not be empty"),
        ({"kubeconfig": "a", "datacenter": "b"}, paddlecloud.Error, "not both"),
        ({"namespace": "../other"}, paddlecloud.Error, "not a valid name"),
    ],
)
def test_a_client_with_no_usable_settings_says_why(tmp_path, monkeypatch, arguments, kind, words):
    use_home(monkeypatch, tmp_path)
    with pytest.raises(kind, match=words):
        paddlecloud.Client(**arguments)


def use_home(monkeypatch, folder):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    for name in ("KUBECONFIG", "PADDLE_CONFIG"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.smoke
def test_the_examples_of_the_sdks_page_run_as_written(farm, tmp_path, monkeypatch, capsys):
    use_home(monkeypatch, tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(farm.new_user().kubeconfig))
    (tmp_path / "admin.kubeconfig").write_text(farm.admin.kubeconfig.read_text())
    for name, text in {"my_job/train.py": TRAIN, "data/points.csv": "1,3\n"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    variables = {}
    for example in EXAMPLES:
        exec(example, variables)
    printed = capsys.readouterr().out.splitlines()
    assert {"[trainer-0] learning rate 0.1", "[trainer-1] learning rate 0.1"} < set(printed)
    assert (tmp_path / "model.json").read_text() == "{}"


def test_a_reader_that_stops_following_leaves_no_thread_and_logs_outlast_the_job(farm, client_of):
    threads = threading.active_count()
    job = client_of(farm.new_user()).submit(entry="while :; do echo tick; sleep 0.1; done", cpu=0.1)
    lines = job.logs(follow=True, worker="trainer-0")
    assert next(lines) == "tick"
    lines.close()
    job.delete()
    eventually(lambda: threading.active_count() <= threads)
    assert next(job.logs()) == "[trainer-0] tick"
