"""Sweeps from the command line and the SDK, and choosing jobs by label and phase."""

import json

import pytest
from click.testing import CliRunner

import paddlecloud
from paddle_core import manifests
from paddlectl import cli

SMALL = ("-s", "0", "-c", "0.1", "-m", "128Mi")
HELD = {
    "apiVersion": "paddlepaddle.org/v1",
    "kind": "TrainingJob",
    "metadata": {"name": "lr"},
    "spec": {"suspend": True, "trainer": {"entrypoint": "train {lr}"}},
}
TRAIN = """\
import json, os, sys
print(json.dumps([*sys.argv[1:], os.environ["PADDLE_CLOUD_PARAM_NOTE"]]))
open("result", "x").close()
sys.exit(sys.argv[1] == "bad")
"""


def listed(user, *args):
    return [line.split()[0] for line in user.paddlectl("get", "jobs", *args).stdout.splitlines()[1:]]


def test_a_sweep_is_checked_whole_and_its_name_is_taken_once(new_user, client_of, monkeypatch):
    monkeypatch.setattr(manifests, "MAX_ITEMS", 2)
    client = client_of(new_user())
    client.submit(manifest=HELD, name="late-3")
    with pytest.raises(paddlecloud.Invalid, match='"late-3" already exists'):
        client.submit_sweep(manifest=HELD, name="late", grid={"lr": [1, 2, 3]})
    with pytest.raises(paddlecloud.Error, match=r"has room for \d+ of these 1001 jobs"):
        client.submit_sweep(manifest=HELD, grid={"lr": range(1001)})
    assert [job.name for job in client.jobs()] == ["late-3"]
    sweep = client.submit_sweep(manifest=HELD, trials=[{"lr": 0.1}, {"lr": 2}, {"lr": "x"}])
    assert [job.parameters["lr"] for job in client.sweep("lr").trials] == ["0.1", "2", "x"]
    with pytest.raises(paddlecloud.Invalid, match='a sweep named "lr" already exists'):
        client.submit_sweep(manifest=HELD, grid={"lr": [5]})
    with pytest.raises(paddlecloud.NotFound, match="is a sweep; name one of its trials"):
        client.job("lr")
    assert (sweep.kill().finished, sweep.succeeded) == (True, False)
    assert len(client.jobs(phase="killed")) == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit", "-e", "x", "--sweep", "lr"], "as NAME=VALUE,VALUE"),
        (["submit", "-e", "x", "--sweep", "lr=1,"], "has an empty value"),
        (["submit", "-e", "x", "--sweep", "lr=1", "--sweep", "lr=2"], "is given twice"),
        (["submit", "-e", "x", "--max-parallel", "2"], "is for a sweep"),
        (["kill"], "name the jobs"),
        (["delete", "-l", " "], "must not be empty"),
        (["delete", "--phase", ""], "is not a phase"),
    ],
)
def test_a_slip_in_the_flags_is_refused_before_anything_is_sent(arguments, words):
    result = CliRunner().invoke(cli.main, arguments)
    assert (result.exit_code, words in result.output) == (2, True), result.output


def test_values_reach_each_trial_as_typed_in_a_folder_of_its_own(farm, tmp_path):
    user, note = farm.new_user(), 'it\'s $(HOME), "$$" `x`\n*'
    (tmp_path / "train.py").write_text(TRAIN)
    flags = ("--sweep", "lr=0.10,bad", "--sweep", "note=" + note.replace(",", "\\,"), "--max-parallel", "1")
    entry = "python3 train.py {lr} --note={note} '{note}' {other}"
    result = user.paddlectl(
        "submit", str(tmp_path), "--name", "lr", *SMALL, *flags, "-e", entry, "--follow", check=False
    )
    printed = [line.partition("] ")[2] for line in result.stdout.splitlines() if '] ["' in line]
    assert list(map(json.loads, printed)) == [
        [lr, f"--note={note}", note, "{other}", note] for lr in ("0.10", "bad")
    ], result.stderr
    assert (result.returncode, "Trials of lr: 1 succeeded, 1 failed." in result.stderr) == (5, True)
    assert "Parameters: lr=bad note=" in user.paddlectl("describe", "lr-2").stdout
    assert user.paddlectl("wait", "lr", check=False).returncode == 5
    again = {"name": "lr", "parameters": {"lr": "bad", "note": note}}
    rerun = HELD | {
        "metadata": {"name": "again"},
        "spec": {"trainer": {"entrypoint": "true"}, "sweep": again},
    }
    user.paddlectl("submit", "-f", "-", *SMALL, input=json.dumps(rerun))
    assert user.paddlectl("wait", "lr").returncode == 0


def test_commands_take_a_sweeps_name_labels_and_phases(farm, client_of):
    user = farm.new_user()
    client = client_of(user)
    client.submit(manifest=HELD, name="other", gpus=2, trainers=2)
    sweep = client.submit_sweep(
        entry="sleep 600", name="lr", cpu=0.1, grid={"a": [1, 2, 3]}, max_parallel=1, labels={"team": "x"}
    )
    sweep.trials[2].kill()
    assert user.paddlectl("suspend", "lr").stdout.count("suspended") == 2
    assert listed(user, "lr", "--phase", "suspended") == ["lr-1", "lr-2"]
    assert listed(user, "-a", "-l", "team=x") == ["lr-1", "lr-2", "lr-3"]
    heading, row = user.paddlectl("get", "jobs", "other", "-o", "wide").stdout.splitlines()
    assert heading.split()[4:7] == ["OWNER", "GPUS", "RUNTIME"]
    assert row.split()[4:6] == [user.name, "4"]
    assert user.paddlectl("resume", "lr").stdout == "job lr-1 resumed\njob lr-2 resumed\n"
    assert user.paddlectl("kill", "-l", "team=x").stdout.count("killed") == 2
    assert "every trial of lr has ended" in user.paddlectl("resume", "lr", check=False).stderr
    assert user.paddlectl("delete", "lr", "--phase", "Suspended").stdout == ""
    user.paddlectl("delete", "--phase", "Suspended")
    assert listed(user, "-a") == ["lr-1", "lr-2", "lr-3"]
    sweep.delete()
    assert client.jobs() == []
