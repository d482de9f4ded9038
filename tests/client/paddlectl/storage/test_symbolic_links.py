"""Links are shown, carried and followed, but never out of a copy or a home."""

import json
import os
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_core import file_paths
from tests.support.storage import BYTES, contents, home, plant, route


@pytest.fixture
def results(user):
    folder = plant(home(user) / "run", {"step-100/model": b"weights"})
    (folder / "latest").symlink_to("step-100")
    (folder / "best.pt").symlink_to(f"/pfs/{mounted(user)}/run/step-100/model")
    return folder


def mounted(user):
    return f"{user.request('GET', '/paddle/v1/me').json['datacenter']}/home/{user.name}"


def test_a_link_is_listed_as_one_and_read_through(user, run, results):
    assert "latest -> step-100" in run(user, "ls", "-l", "run").stdout
    (described,) = json.loads(run(user, "ls", "run/latest", "-o", "json").stdout)
    assert (described["kind"], described["link"]) == ("link", "step-100")
    assert run(user, "ls", "run/latest/").stdout == "model\n"
    for path in ("run/latest/model", "run/best.pt", "run/latest/mod*", "run/*.pt"):
        assert run(user, "cat", path).stdout == "weights"


def test_a_copied_folder_keeps_its_links_and_a_named_link_gives_what_it_leads_to(
    user, run, results, tmp_path
):
    run(user, "cp", "-r", "pfs:run", "pfs:twin")
    run(user, "cp", "-r", "pfs:twin", "back")
    assert os.readlink(tmp_path / "back/latest") == "step-100"  # noqa: PTH115
    assert os.readlink(tmp_path / "back/best.pt") == "step-100/model"  # noqa: PTH115
    run(user, "cp", "-r", "pfs:run/latest", "only/")
    assert contents(tmp_path / "only") == {"latest/model": b"weights"}


def test_a_link_is_not_moved_onto_its_own_file(user, run, results):
    run(user, "mv", "pfs:run/best.pt", "pfs:run/step-100/model", fails="would replace it")
    assert (results / "step-100/model").read_bytes() == b"weights"


def test_a_pattern_moves_a_link_along_with_what_it_leads_to(user, run, results, tmp_path):
    run(user, "mv", "pfs:run/*", "here/")
    assert ((tmp_path / "here/latest/model").read_bytes(), list(results.iterdir())) == (b"weights", [])


def test_removing_a_link_leaves_what_it_leads_to(user, run, results):
    run(user, "rm", "-r", "run/latest")
    assert contents(results) == {"step-100/model": b"weights"}


@pytest.mark.parametrize("target", ["/etc/passwd", "../../bob", "/pfs/main/home/bob", "latest/../../.."])
def test_a_link_out_of_the_home_is_named_and_neither_followed_nor_made(user, run, results, tmp_path, target):
    (results / "out").symlink_to(target)
    run(user, "cat", "run/out", fails="no link is followed out of")
    run(user, "cp", "-r", "pfs:run", "back", fails=f'is a symbolic link to "{target}"')
    assert sorted(item.name for item in (tmp_path / "back").iterdir()) == ["best.pt", "latest", "step-100"]
    body = json.dumps([{"path": "run/made", "link": target}]).encode() + b"\n"
    assert user.request("POST", route(user, "/batch"), body, BYTES).status == 422


def test_a_broken_link_and_a_loop_say_what_they_are(user, run, results):
    (results / "gone").symlink_to("step-200")
    (results / "loop").symlink_to("loop")
    run(user, "cat", "run/gone", fails="links to pfs:run/step-200, which does not exist")
    run(user, "cat", "run/loop", fails="form a loop")


@given(
    st.lists(st.sampled_from("ab"), min_size=1, max_size=3), st.lists(st.sampled_from(["a", "..", ".", ""]))
)
def test_a_links_destination_is_where_the_kernel_would_go(link, target):
    if (destination := file_paths.link_destination(tuple(link), "/".join(target))) is not None:
        reached = posixpath.normpath(posixpath.join("/top", *link[:-1], "/".join(target)))
        assert reached == "/".join(["/top", *destination])
