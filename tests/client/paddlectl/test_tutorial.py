"""The commands of the README and the tutorial, run in a shell and held against the output that they show."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from paddle_sandbox.processes import environment, python_command
from tests.support.people import TIMEOUT

ROOT = Path(__file__).parents[3]
# A command, with its here-document if it has one, and the lines up to the next.
STEP = re.compile(r"^\$ (.*<<'END'\n(?s:.*?)^END|.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def steps(page):
    blocks = re.findall(r"(?ms)^```console\n(.*?)^```", page)
    assert all(block.startswith("$ ") for block in blocks)
    return [step for block in blocks for step in STEP.findall(block)]


def matches(shown, printed):
    """`...` is any text, and `xxxxx` a random suffix. Columns and run times may differ."""

    def squeezed(text):
        return re.sub(r"after \d+ s\.", "after N s.", re.sub(" +", " ", text.strip()))

    parts = (re.escape(part.strip("\n")) for part in squeezed(shown).split("..."))
    return bool(re.fullmatch(".*".join(parts).replace("xxxxx", r"\w{5}"), squeezed(printed), re.DOTALL))


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("a-xxxxx  b\n...\nc\n", "a-12345 b\n1\n2\nc\n", True),
        ("a\n...\nc\n", "c\na\n", False),
        ("after 1 s.\n", "after 12 s.\n", True),
        ("2.0\n", "2.01\n", False),
        ("", "Error\n", False),
    ],
)
def test_only_what_the_page_leaves_out_may_differ(shown, printed, same):
    assert matches(shown, printed) == same


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("page", "reader", "one_step"),
    [
        ("README.md", "visitor", "paddlectl download hello"),
        ("docs/tutorial.md", "reader", "paddlectl rerun lr-3 --name best -p 4 --follow"),
    ],
    ids=["readme", "tutorial"],
)
def test_a_pages_commands_print_what_it_shows(farm, tmp_path, page, reader, one_step):
    user = farm.new_user(reader)
    found = steps((ROOT / page).read_text())
    assert one_step in dict(found)
    env = {**environment(), "HOME": str(tmp_path), "KUBECONFIG": str(user.kubeconfig)}
    program, code = f'paddlectl() {{ {shlex.join(python_command("paddlectl"))} "$@"; }}', 0
    for command, shown in found:
        assert code == 0 or command == "echo $?", f"the step before `{command}` failed"
        result = subprocess.run(
            ["bash", "-c", f"{program}\n(exit {code})\n{command}"],
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
            check=False,
        )
        assert matches(shown.replace("alice", user.name), result.stdout), f"$ {command}\n{result.stdout}"
        code = result.returncode
    assert code == 0
