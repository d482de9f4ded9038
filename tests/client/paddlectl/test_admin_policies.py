"""`paddlectl admin policy`."""

import json
import re
import shlex
from pathlib import Path

import pytest

from paddle_core import names
from paddle_core.revisions import LIMITS, POLICY
from tests.support import policies

VIEWER = "g, bob, role:viewer, alice\n"


pytestmark = pytest.mark.usefixtures("before")


@pytest.fixture
def policy(admin):
    return lambda *args, **options: admin.paddlectl("admin", "policy", *args, **options)


def editor(folder, script):
    return {"VISUAL": shlex.join(["sh", "-c", script, "sh"]), "TMPDIR": str(folder)}


def test_what_get_prints_applies_as_no_change(policy, before):
    for options, name in (((), POLICY), (("--limits",), LIMITS)):
        text = policy("get", *options).stdout
        assert text.startswith(before[name])
        assert policy("apply", *options, "-f", "-", input=text).stdout.startswith("no change")


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_one_copy_can_be_edited_and_applied_again_and_again(admin, policy, tmp_path, encoding, newline):
    file = tmp_path / "mine.csv"
    file.write_text(policy("get").stdout, encoding, newline=newline)
    for line in (VIEWER, "g, alice, role:viewer, bob\n"):
        file.write_text(file.read_text(encoding) + line, encoding, newline=newline)
        assert f"+{line}" in policy("apply", "-f", file).stdout
        assert policies.live(admin)[POLICY].endswith(line)


def test_a_folder_changes_both_files_in_one_revision_which_history_and_rollback_know(
    admin, policy, before, tmp_path
):
    files = {POLICY: before[POLICY] + VIEWER, LIMITS: "format: 1\n"}
    for name, options in ((POLICY, ()), (LIMITS, ("--limits",))):
        mark = policy("get", *options).stdout.splitlines()[-1]
        (tmp_path / name).write_text(files[name] + mark)
    policy("apply", "-f", tmp_path, "-m", "let bob look")
    assert policies.live(admin) == before | files
    *_, earlier, last = json.loads(policy("history", "-o", "json").stdout)
    assert (last["author"], last["note"]) == ("admin", "let bob look")
    assert f"+{VIEWER}" in policy("diff").stdout
    assert policy("get", "--revision", str(earlier["revision"])).stdout.startswith(before[POLICY] + "#")

    assert f"-{VIEWER}" in policy("rollback").stdout
    assert policies.live(admin) == before
    assert policy("history").stdout.endswith(f"roll back to revision {earlier['revision']}\n")


def test_diff_and_a_dry_run_show_the_change_and_make_none(admin, policy, before):
    copy = policy("get").stdout
    assert policy("diff", "-f", "-", input=copy).stdout == ""
    differing = policy("diff", "-f", "-", input=VIEWER + copy, check=False)
    assert (differing.returncode, f"+{VIEWER}" in differing.stdout) == (1, True)
    assert "not applied" in policy("apply", "--dry-run", "-f", "-", input=VIEWER + copy).stdout
    assert policies.live(admin) == before


def test_edit_puts_what_the_editor_saved_in_force_and_leaves_no_file(admin, policy, tmp_path):
    policy("edit", env=editor(tmp_path, f'printf "{VIEWER}" >> "$1"'))
    assert policies.live(admin)[POLICY].endswith(VIEWER)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("script", ['echo "p, oops" >> "$1"', 'echo "# oops" >> "$1"; exit 1'])
def test_an_edit_that_fails_is_kept_and_changes_nothing(admin, policy, before, tmp_path, script):
    result = policy("edit", env=editor(tmp_path, script), check=False)
    assert result.returncode == 1
    assert Path(re.search("kept in (.*)", result.stderr)[1]).read_text().endswith("oops\n")
    assert policies.live(admin) == before


@pytest.mark.parametrize(
    ("name", "text", "line", "message"),
    [
        ("p.csv", "# one\n\np, bob, *, pods, gte, allow\n", 3, "gte"),
        ("p.csv", "# one\r\np, bob, *, pods\r\n", 2, "p, "),
        ("p.csv", "# one\rp, bob, *, pods, gte, allow\r", 2, "gte"),
        ("l.yaml", "format: 1\ndefault:\n  quota:\n    gpu: 2\n", 4, 'did you mean "gpus"?'),
    ],
)
def test_a_broken_file_is_refused_at_its_line(admin, policy, before, tmp_path, name, text, line, message):
    (tmp_path / name).write_bytes(text.encode())
    result = policy("apply", "-f", tmp_path / name, check=False)
    assert result.returncode == 1
    assert re.match(rf"{re.escape(str(tmp_path / name))}:{line}:\d+: .*{re.escape(message)}", result.stderr)
    assert f"{line} | {text.splitlines()[line - 1]}\n" in result.stderr
    assert policies.live(admin) == before


def test_a_rule_above_the_ceiling_is_applied_with_a_warning_at_its_line(admin, policy):
    rule = "p, bob, bob, secrets, get, allow\n"
    result = policy("apply", "-f", "-", input=rule + policy("get").stdout)
    assert re.match(r"stdin:1:1: warning: .*RBAC ceiling", result.stderr)
    assert policies.live(admin)[POLICY].startswith(rule)


@pytest.mark.parametrize(
    ("question", "code", "answer"),
    [
        ("alice create tj", 0, rf"allowed: .*p, role:member, \*, {names.JOBS}, create, allow"),
        ("bob get pods/log -n alice", 0, r"allowed: .*p, role:viewer, \*, pods/log, get, allow"),
        ("alice delete tj", 1, rf"denied: .*\d+.*p, alice, alice, {names.JOBS}, delete, deny"),
        ("bob create tj -n alice", 1, "denied: no rule"),
        ("admin update policy", 0, "allowed: .*_cluster, policy"),
        ("alise get pods", 1, 'Error: .*did you mean "alice"'),
        ("alice gte pods", 1, "Error: .*gte"),
    ],
)
def test_check_names_the_deciding_rule(admin, policy, question, code, answer):
    with policies.added(admin, VIEWER, f"p, alice, alice, {names.JOBS}, delete, deny"):
        result = policy("check", *question.split(), check=False)
    assert result.returncode == code
    assert re.match(answer, result.stdout + result.stderr)
