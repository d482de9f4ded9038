"""Packages, job files and completion, with the real client on a cluster that runs nothing."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from paddle_core import names
from paddle_sandbox.processes import environment
from paddlecloud import Client, Error, Unreachable
from paddlecloud.jobs import drafts


@pytest.fixture
def user(new_user):
    return new_user("packer")


def copies(user):
    return sorted((user.sandbox.folder.storage / "home" / user.name).glob("jobs/*"))


def stored(user):
    return user.request("GET", names.jobs_path(user.name)).json["items"]


@pytest.fixture
def package(tmp_path):
    for name in ("train.py", "lib/net.py", "data/big.bin", "a.log", "keep.log", ".git/HEAD"):
        (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "code" / name).write_text("first")
    (tmp_path / "code/.paddleignore").write_bytes(b"\xef\xbb\xbfdata/\r\n\r\n*.log\r\n!keep.log\r\n")
    return tmp_path / "code"


def test_each_submit_has_its_own_copy_without_what_is_ignored(user, package):
    user.paddlectl("submit", package, "-t", "train.py")
    (package / "train.py").write_text("second")
    user.paddlectl("submit", "-t", "train.py", package)
    assert sorted((item / "train.py").read_text() for item in copies(user)) == ["first", "second"]
    folders = sorted(Path(item["spec"]["trainer"]["workspace"]).name for item in stored(user))
    assert folders == [item.name for item in copies(user)]
    present = {item.relative_to(copies(user)[0]).as_posix() for item in copies(user)[0].rglob("*")}
    assert present == {".paddleignore", "train.py", "lib", "lib/net.py", "keep.log"}


def test_links_inside_a_package_are_carried_and_a_windows_script_is_converted(user, package, tmp_path):
    (tmp_path / "shared.cfg").write_text("outside")
    links = {
        "pkg": "lib",
        "alias.py": str(package / "train.py"),
        "cfg": "../shared.cfg",
        "big": "data/big.bin",
    }
    for name, target in (links | {"up": "..", "inputs": "data", "via": "up/shared.cfg"}).items():
        (package / name).symlink_to(target)
    (package / "run.sh").write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\necho 1\r\n")
    for more in (["--dry-run"], []):
        output = user.paddlectl("submit", package, "-t", "train.py", *more).stderr
        assert re.findall(r'(\w+)" is a symbolic link', output) == ["inputs", "up"]
    (copy,) = copies(user)
    carried = {item.name: str(item.readlink()) for item in copy.iterdir() if item.is_symlink()}
    assert carried == {"pkg": "lib", "alias.py": "train.py"}
    assert [(copy / name).read_text() for name in ("pkg/net.py", "cfg", "big")] == [
        "first",
        "outside",
        "first",
    ]
    assert (copy / "via").read_text() == "outside"
    assert (copy / "run.sh").read_bytes() == b"#!/bin/sh\necho 1\n"
    assert b"\r" in (package / "run.sh").read_bytes()


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("{home}/missing", "no such file or folder"),
        ("{home}/file", "is a file"),
        ("{home}/../bob/code", 'is in the home of "bob"'),
        ("/pfs/elsewhere/public", 'is in the datacenter "elsewhere"'),
    ],
)
def test_a_workspace_that_the_job_could_not_enter_fails_a_dry_run_and_warns_a_submit(
    user, job, folder, words
):
    (user.sandbox.folder.storage / "home" / user.name / "file").touch()
    home = names.home_path(user.request("GET", "/paddle/v1/me").json["datacenter"], user.name)
    manifest = job("a", suspend=True, trainer={"workspace": folder.format(home=home)})
    checked = user.paddlectl("submit", "-f", "-", "--dry-run", input=manifest, check=False)
    assert (checked.returncode, words in checked.stderr) == (1, True)
    assert words in user.paddlectl("submit", "-f", "-", input=manifest).stderr


@pytest.mark.parametrize(("code", "served"), [("print(1)", False), ("fleet.init_server()", True)])
def test_a_package_in_storage_is_read_to_choose_its_parameter_servers(user, code, served):
    (folder := user.sandbox.folder.storage / "home" / user.name / "code").mkdir()
    (folder / "train.py").write_text(code)
    printed = user.paddlectl("submit", "pfs:code", "-t", "train.py", "--dry-run").stdout
    assert ("pserver" in yaml.safe_load(printed)["spec"]) == served


def test_printed_yaml_means_the_same_to_kubectl_and_to_submit(user):
    texts = {"LR": "1e-3", "X": "y", "MODE": "0o17"}
    flags = [f"--env={name}={text}" for name, text in texts.items()]
    printed = user.paddlectl("submit", "--name", "a", "-e", "true", *flags, "--dry-run").stdout
    user.kubectl("create", "-f", "-", input=printed)
    again = user.paddlectl("get", "jobs", "a", "-o", "yaml").stdout
    user.paddlectl("submit", "-f", "-", "--name", "b", input=again)
    assert [{item["name"]: item["value"] for item in job["spec"]["env"]} for job in stored(user)] == [
        texts
    ] * 2


def test_a_job_that_the_admin_does_not_allow_is_refused_by_its_flag_before_any_upload(user, package):
    result = user.paddlectl("submit", package, "-t", "train.py", "-s", "0", "-g", "99", check=False)
    assert result.stderr.splitlines() == [
        "--gpu: 99 is over this namespace's limit of 8 a pod",
        "Error: nothing was submitted",
    ]
    assert copies(user) == []


@pytest.mark.parametrize("created", [False, True])
def test_a_copy_stays_after_a_lost_answer_only_if_its_job_was_made(user, package, job, monkeypatch, created):
    send = drafts.create

    def lossy(*args, dry_run, **more):
        if dry_run or created:
            send(*args, dry_run=dry_run, **more)
        if not dry_run:
            assert len(copies(user)) == 1
            raise Unreachable("cut")

    monkeypatch.setattr(drafts, "create", lossy)
    with Client(kubeconfig=user.kubeconfig) as client, pytest.raises(Error, match="cut"):
        client.submit(package, manifest=job("a"))
    assert len(copies(user)) == len(stored(user)) == created


def test_a_fault_in_one_file_of_a_folder_is_shown_there_and_stops_them_all(user, tmp_path, job):
    (tmp_path / "a.json").write_text(json.dumps(job("a")))
    (tmp_path / "b.yml").write_text(yaml.safe_dump(job("b", trainer={"max-instance": 65})))
    result = user.paddlectl("submit", "-f", tmp_path, check=False)
    assert result.stderr.startswith(f"{tmp_path / 'b.yml'}:8:5: spec.trainer.max-instance: 65 is over")
    assert stored(user) == []


def test_apply_and_kubectl_can_take_turns(user, tmp_path, job):
    file = tmp_path / "job.yaml"

    def write(**more):
        trainer = {"entrypoint": "a && 训练 <in >out", "resources": {"limits": {"cpu": 1.0}}}
        file.write_text(yaml.safe_dump(job("a", suspend=True, trainer=trainer, **more)))

    write(port=8000)
    assert user.paddlectl("apply", "-f", file).stdout == "job a created\n"
    assert user.paddlectl("apply", "-f", file).stdout == "job a unchanged\n"
    assert user.kubectl("apply", "-f", file).stdout.endswith("a unchanged\n")
    write(passes=3)
    user.kubectl("apply", "-f", file)
    user.kubectl("label", "tj/a", "by=hand")
    assert "port" not in stored(user)[0]["spec"]
    assert user.paddlectl("apply", "-f", file).stdout == "job a unchanged\n"
    write()
    assert user.paddlectl("apply", "-f", file).stdout == "job a configured\n"
    assert "passes" not in stored(user)[0]["spec"]
    assert stored(user)[0]["metadata"]["labels"] == {"by": "hand"}
    assert "already exists" in user.paddlectl("create", "-f", file, check=False).stderr
    assert user.paddlectl("delete", "-f", file).stdout == "job a deleted\n"
    assert stored(user) == []


def test_names_are_completed_and_a_slip_in_one_changes_nothing(user, job):
    for name in ("alpha", "beta"):
        user.request("POST", names.jobs_path(user.name), job(name, suspend=True))
    script = 'eval "$(paddlectl completion bash)"; COMP_WORDS=(paddlectl logs al); COMP_CWORD=2'
    script += '; _paddlectl_completion paddlectl; echo "${COMPREPLY[@]}"'
    env = environment() | {"KUBECONFIG": str(user.kubeconfig), "PATH": f"{Path(sys.executable).parent}:/bin"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "alpha\n"
    assert 'did you mean "beta"' in user.paddlectl("delete", "alpha", "betta", check=False).stderr
    assert len(stored(user)) == 2


def test_listing_jobs_and_help_import_nothing_slow(user):
    for args in (["get", "jobs"], ["help"]):
        imported = user.paddlectl(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert re.search(r"\| +click\n", imported)
        assert not re.search(r"\| +(jsonschema|tqdm|pathspec|aiohttp|kubernetes|casbin)\n", imported)


def test_listing_jobs_imports_nothing_that_only_other_commands_need(user):
    user.paddlectl("submit", "-e", "true", "--name", "listed")
    listed = user.paddlectl("get", "jobs", "-a", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", listed.stderr, re.MULTILINE))
    assert "listed" in listed.stdout and "paddlectl.tables" in imported
    assert not imported & {
        *("asyncio", "csv", "decimal", "hashlib", "logging", "subprocess", "tempfile", "re2", "ruamel"),
        *("paddle_core.compute_resources", "paddle_core.job_spec", "paddle_core.schemas"),
        *("paddlecloud.admin_records", "paddlecloud.jobs.watches", "paddlecloud.storage"),
    }
