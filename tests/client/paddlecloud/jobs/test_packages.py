"""What a package holds, and what its user is told of it."""

import subprocess

import pytest

from paddle_core import ignore_rules
from paddlecloud.jobs import packages
from paddlecloud.progress import Reporter
from tests.support.storage import plant

FILES = {
    "train.py": b"1",
    ".env": b"KEY=1",
    ".gitignore": b"\xef\xbb\xbf*.pt\r\nruns/\r\n",
    "weights.pt": b"w" * 3000,
    "runs/1/log": b"l" * 2000,
    "src/.gitignore": b"cache\n!small.pt\n",
    "src/cache": b"c",
    "src/small.pt": b"s",
    "my-env/pyvenv.cfg": b"",
    "my-env/lib/torch.py": b"",
    "envs/gpu/conda-meta/history": b"",
    "venv/notes.txt": b"not an environment",
}
IGNORED_BY_GIT = {"weights.pt", "runs/1/log", "src/cache"}
UPLOADED = {name for name in FILES if not name.startswith(("my-env", "envs"))}


@pytest.fixture(params=["repository", "plain folder"])
def folder(request, tmp_path):
    if request.param == "repository":
        subprocess.run(["git", "init", "-q", tmp_path], check=True)
    return plant(tmp_path, FILES)


def file_names(package):
    return {item.entry.name for item in package.files} - {".paddleignore"}


def test_python_environments_are_left_out_and_the_rest_is_uploaded_with_a_warning(folder):
    reports = []
    packages.report(package := packages.read(folder), Reporter(reports.append))
    assert file_names(package) == UPLOADED
    summary, environments, secrets, ignored = (report.message for report in reports)
    assert "holds 9 files (4.9 KiB). Largest: weights.pt 2.9 KiB, runs/ 2.0 KiB, " in summary
    assert environments.endswith("left out: envs/gpu, my-env")
    assert "includes .env," in secrets
    assert "includes 3 files (4.9 KiB) that git ignores" in ignored


def test_the_flag_or_the_line_leaves_out_what_git_ignores_and_a_line_takes_a_file_back(folder):
    assert file_names(packages.read(folder, gitignore=True)) == UPLOADED - IGNORED_BY_GIT
    (folder / ".paddleignore").write_text(f"{ignore_rules.GITIGNORE_LINE}\r\n!weights.pt\r\n")
    assert file_names(packages.read(folder)) == UPLOADED - IGNORED_BY_GIT | {"weights.pt"}


def test_a_tracked_file_is_kept_and_a_repositorys_rules_reach_a_package_inside_it(tmp_path):
    plant(
        tmp_path, {".gitignore": b"*.pt\nscratch/", "a/kept.pt": b"", "a/other.pt": b"", "scratch/t.py": b""}
    )
    subprocess.run("git init -q && git add -f a/kept.pt", shell=True, cwd=tmp_path, check=True)
    assert file_names(packages.read(tmp_path / "a", gitignore=True)) == {"kept.pt"}
    assert file_names(packages.read(tmp_path / "scratch", gitignore=True)) == {"t.py"}
