"""A package in a home is read by the same ignore rules as one on a laptop."""

import os

import pytest

from paddle_core.ignore_rules import GITIGNORE_LINE, IgnoreRules
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage.areas import Area
from paddle_proxy.storage.package_folder import MAX_IGNORE_BYTES, HomePackageFolder
from tests.support.storage import plant


@pytest.fixture
def package(tmp_path):
    area = Area(tmp_path, "ada", "1", "/home/ada", None)
    return tmp_path.joinpath(*area.top, "code"), HomePackageFolder(area, ("code",))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_kind_of_rule_applies(package, encoding):
    path, folder = package
    rules = f"{GITIGNORE_LINE}\r\ndata/\r\n!kept.pt\r\n".encode(encoding)
    plant(path, {".paddleignore": rules, ".gitignore": b"*.pt\n[z-a]", "a/.gitignore": b"!b.pt"})
    plant(path, {"env/pyvenv.cfg": b""})
    ignores = IgnoreRules(folder)
    assert [name for name in ("data", "env", ".git", "a") if not ignores(name, True)] == ["a"]
    files = ("kept.pt", "b.pt", "a/b.pt", "a/c.pt", "\udcff.pt")
    assert [name for name in files if not ignores(name, False)] == ["kept.pt", "a/b.pt"]


def test_a_pattern_that_would_backtrack_for_ever_is_answered(package):
    path, folder = package
    plant(path, {".paddleignore": b"*a" * 30 + b"*b"})
    assert not IgnoreRules(folder)("a" * 200, False)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda file: file.write_text("a\n[z-a]"), "line 2: .* is not a pattern"),
        (lambda file: file.write_bytes(b"#" * (MAX_IGNORE_BYTES + 1)), "hold over 64.0 KiB"),
        (lambda file: file.symlink_to("elsewhere"), "links are not followed"),
        (os.mkfifo, "not a plain file"),
    ],
)
def test_rules_that_cannot_be_read_refuse_the_package(package, make, words):
    path, folder = package
    path.mkdir(parents=True)
    make(path / ".paddleignore")
    with pytest.raises(Refusal, match=words):
        IgnoreRules(folder)
