"""How a submit finds the requirements file in its package."""

from pathlib import Path

import pytest

from paddle_core import validation
from paddlecloud.errors import Invalid
from paddlecloud.jobs import packages, requirements
from paddlecloud.jobs.drafts import Draft
from tests.support.jobs import job


@pytest.fixture
def locate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("code/deps").mkdir(parents=True)
    for name in ("outside.txt", "code/requirements.txt", "code/ignored.txt", "code/pyproject.toml"):
        Path(name).write_text("alpha\n")
    Path("code/deps/gpu.txt").write_text("alpha\r\n", "utf-16")
    Path("code/latin.txt").write_text("# für später\n", "cp1252")
    Path("code/link.txt").symlink_to("../outside.txt")
    Path("code/.paddleignore").write_text("ignored.txt\n")
    package = packages.read(Path("code"))
    return lambda path: requirements.locate(Draft.of(job("j", requirements=path)), package)


@pytest.mark.parametrize(
    "path", ["deps/gpu.txt", "./deps/gpu.txt", "code/deps/gpu.txt", "{}/code/deps/gpu.txt"]
)
def test_the_path_may_lead_from_the_package_or_from_here(locate, tmp_path, path):
    assert locate(path.format(tmp_path)).get("spec", "requirements") == "deps/gpu.txt"


@pytest.mark.parametrize("path", ["link.txt", "/pfs/main/public/base.txt"])
def test_a_link_to_a_file_and_a_file_in_storage_are_taken_as_they_are(locate, path):
    assert locate(path).get("spec", "requirements") == path


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("requirments.txt", 'did you mean "requirements.txt"'),
        ("deps", "holds no file"),
        pytest.param("a" * 5000, "holds no file", id="long"),
        ("outside.txt", "is outside code"),
        ("../outside.txt", "is outside code"),
        ("ignored.txt", ".paddleignore leaves out"),
        ("latin.txt", "save it as UTF-8"),
        ("pyproject.toml", "not in pip's format"),
    ],
)
def test_a_file_that_the_job_could_not_use_is_refused(locate, path, cause):
    with pytest.raises(Invalid) as refusal:
        locate(path)
    assert cause in refusal.value.problems[0].message


@pytest.mark.parametrize("text", ["", "alpha\nbeta", "a\0b"])
def test_what_is_not_a_path_is_not_valid(text):
    assert [problem.field for problem in validation.check(job("j", requirements=text))] == [
        "spec.requirements"
    ]
