"""What does and does not make `paddle_requirements` install again."""

from pathlib import Path

import pytest

from paddle_requirements import fingerprint, pip_runner
from paddle_requirements.fingerprint import InstallError
from tests.support.wheels import write_wheel

FILE = Path("requirements.txt")


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fingerprint, "image_site_folders", lambda: [tmp_path / "site"])
    for folder in ("site", "lib"):
        Path(folder).mkdir()


def key(text, encoding="utf-8", image="torch:2", job="first"):
    FILE.write_bytes(text.encode(encoding))
    return fingerprint.compute(FILE, image, job)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_way_that_a_file_was_saved_and_the_job_change_nothing(encoding):
    assert key("# für später\r\na==1  # why\r\n\r\n b\\\r\n>2", encoding, job="second") == key("a==1\nb>2\n")


def test_the_file_the_image_and_the_packages_under_its_tag_all_count():
    keys = [key("a"), key("a==1"), key("a", image="torch:3")]
    Path("site/torch-2.1.dist-info").mkdir()
    assert len({*keys, key("a")}) == 4


@pytest.mark.parametrize("option", ["-r ", "-r", "--requirement=", "-c ", "--constraint "])
def test_an_included_file_counts_and_is_found_beside_the_file_that_names_it(option):
    Path("lib/outer.txt").write_text(f"{option}inner.txt")
    keys = set()
    for text in ("a==1", "a==2"):
        Path("lib/inner.txt").write_text(text)
        keys.add(key("-r lib/outer.txt"))
    assert len(keys) == 2


@pytest.mark.parametrize("line", ["./lib/{}", "lib/{}[x] ; os_name=='posix'", "a @ file:lib/{}", "-f lib\na"])
def test_the_content_of_a_local_wheel_counts(line):
    wheels = (write_wheel(Path("lib"), "a", files={"a.py": text}) for text in ("old", "new"))
    assert len({key(line.format(wheel.name)) for wheel in wheels}) == 2


@pytest.mark.parametrize(
    ("line", "count"), [(".", 2), ("-e .[dev]", 2), ("-e lib", 2), ("./lib", 2), ("lib", 1), ("a" * 5000, 1)]
)
def test_only_a_local_project_is_installed_for_each_job(line, count):
    assert len({key(line), key(line, job="second")}) == count


def test_a_variable_counts_by_its_value(monkeypatch):
    monkeypatch.setenv("WANTED", "1")
    assert key("a==${WANTED}") == key("a==1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-r absent.txt", "there is no file absent.txt"),
        ("-r requirements.txt", "includes itself"),
        ("# für später", "save it as UTF-8"),
        pytest.param("a\n" * 2**19 + "b", "larger than 1 MiB", id="huge"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(text, cause):
    with pytest.raises(InstallError, match=cause):
        key(text, "cp1252")


@pytest.mark.parametrize("index", ["https://me:s3%2Fcret@h/simple", "https://s3%2Fcret@h/simple"])
def test_no_spelling_of_a_password_or_a_token_is_shown(index):
    line = f"{index} s3/cret s3%2Fcret git+https://other:cret@git/x@main"
    assert pip_runner.redact(line, index) == "https://****@h/simple **** **** git+https://****@git/x@main"
