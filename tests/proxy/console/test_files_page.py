"""Downloading a folder, renaming and previewing."""

import io
import os
import tarfile

import pytest

from paddle_proxy.console.pages import file_preview_page
from tests.support import policies, storage
from tests.support.apis import create

PNG = b"\x89PNG\r\n\x1a\n rest"


@pytest.fixture
def home(user):
    return storage.home(user)


def test_a_folder_arrives_as_a_tar_that_names_what_it_left_out(user, surfer, home, tmp_path):
    files = {"a b/é.txt": b"text", "empty": b"", "n" * 200: os.urandom(2**20 + 1), "run.sh": b"#!"}
    folder = storage.plant(home / "results", files)
    (folder / "run.sh").chmod(0o4755)
    (folder / "hollow").mkdir()
    (folder / "latest").symlink_to("run.sh")
    (folder / "out").symlink_to(storage.plant(tmp_path / "outside", {"private": b"not for the archive"}))
    (folder / "up").symlink_to("../other")
    os.mkfifo(folder / "pipe")
    response = surfer.get("files/archive?path=results").response
    assert response.headers["Content-Disposition"] == "attachment; filename*=UTF-8''results.tar"
    with tarfile.open(fileobj=io.BytesIO(response.body)) as archive:
        members = {member.name: member for member in archive}
        read = {name: archive.extractfile(one).read() for name, one in members.items() if one.isreg()}
    left_out = read.pop("results.left-out.txt").decode().splitlines()
    assert read == {f"results/{name}": data for name, data in files.items()}
    assert sorted(line.split('"')[1] for line in left_out) == ["results/out", "results/pipe", "results/up"]
    assert [(name, one.linkname) for name, one in members.items() if one.issym()] == [
        ("results/latest", "run.sh")
    ]
    assert members["results/hollow"].isdir() and members["results/run.sh"].mode == 0o755
    assert [surfer.get(f"files/archive?path=results/{name}").status for name in ("out", "none")] == [409, 404]


@pytest.mark.parametrize("verb", ["get", "list"])
def test_an_archive_needs_the_rights_both_to_list_and_to_read(user, surfer, admin, verb):
    with policies.added(admin, f"p, {user.name}, *, files, {verb}, deny"):
        assert surfer.get(f"files/archive?namespace={user.namespace}").status == 403


def test_a_rename_replaces_nothing(surfer, home):
    folder = storage.plant(home / "renames", before := {"a": b"a", "b": b"b", "full/c": b"c"})
    (folder / "hollow").mkdir()
    (folder / "dangling").symlink_to("nowhere")
    for old in ("a", "full"):
        for new in ("b", "hollow", "dangling"):
            page = surfer.post("files/rename?path=renames", entry=old, to=new)
            assert page.status == 409 and "already exists" in page.text
    for old, new, status in (("a", "x/y", 422), ("a", "", 422), ("a", "..", 400), ("missing", "z", 404)):
        assert surfer.post("files/rename?path=renames", entry=old, to=new).status == status
    (folder / "dangling").unlink()
    assert storage.contents(folder) == before
    for old, new in (("a", "A é"), ("full", "moved")):
        assert "It is renamed" in surfer.post("files/rename?path=renames", entry=old, to=new).text
    assert storage.contents(folder) == {"A é": b"a", "b": b"b", "moved/c": b"c"}


def test_the_folder_of_an_unfinished_job_is_not_renamed(user, surfer, home):
    (home / "needed").mkdir()
    mounted = surfer.get("files").text.partition("/pfs/")[2].split()[0]
    create(user, "needy", trainer={"workspace": f"/pfs/{mounted}/needed"})
    assert "needed by the unfinished job needy" in surfer.post("files/rename", entry="needed", to="gone").text
    assert (home / "needed").is_dir()


@pytest.mark.parametrize("name", ["page.html", "drawing.svg", "disguised.png"])
def test_markup_is_previewed_as_text_and_never_served_as_an_image(surfer, home, name):
    markup = '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
    storage.plant(home, {name: f"\ufeff{markup}\u202e".encode()})
    page = surfer.get(f"files/preview?path={name}")
    assert page.content("preview") == f"{markup}\\u202e" and not page.tags("svg")
    assert surfer.get(f"files/image?path={name}").status == 415


def test_an_image_is_served_by_its_content_in_a_sandbox(surfer, home):
    storage.plant(home, {"plot.html": PNG})
    (image,) = (one for one in surfer.get("files/preview?path=plot.html").tags("img") if one["alt"])
    response = surfer.get(image["src"]).response
    assert (response.body, response.headers["Content-Type"]) == (PNG, "image/png")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["Content-Security-Policy"].startswith("sandbox;")


def test_a_preview_is_bounded_and_says_what_it_cannot_show(surfer, home):
    most = file_preview_page.MAX_TEXT_BYTES
    folder = storage.plant(
        home / "odd", {"long": b"x" * (most + 1), "huge": PNG, "model": b"a\0", "none": b""}
    )
    os.truncate(folder / "huge", file_preview_page.MAX_IMAGE_BYTES + 1)
    (folder / "link").symlink_to("long")
    os.mkfifo(folder / "pipe")
    for name, words in {
        "long": "Only the first 256.0 KiB",
        "huge": "larger than 32.0 MiB",
        "model": "neither UTF-8 text",
        "none": "This file is empty",
        "link": "links are not followed",
        "pipe": "not a plain file",
    }.items():
        assert words in surfer.get(f"files/preview?path=odd/{name}").text
    assert len(surfer.get("files/preview?path=odd/long").content("preview")) == most
    assert surfer.get("files/image?path=odd/huge").status == 413
