"""The routes of a home, given bad input and a home that a job has tampered with."""

import asyncio
import contextlib
import dataclasses
import hashlib
import http.client
import json
import os
import threading
import time

import pytest

from paddle_proxy.base.refusals import Refusal
from paddle_proxy.storage import disk_threads, partial_uploads
from tests.support import policies
from tests.support.storage import BYTES, MIB, contents, drafts, home, plant, put, replica, route, via
from tests.support.waiting import eventually


@pytest.fixture
def user(new_user):
    return new_user()


def every_call(user, path):
    return [
        user.request("GET", route(user, path=path, depth="all")),
        user.request("GET", route(user, "/content", path=path)),
        user.request("POST", route(user, "/read"), {"files": [{"path": path}]}),
        user.request("POST", route(user, "/checksums"), {"files": [{"path": path}]}),
        user.request("POST", f"/paddle/v1/namespaces/{user.name}/links", {"path": path}),
        user.request("POST", route(user, "/folder", path=f"{path}/new")),
        user.request("POST", route(user, "/move"), {"path": "own", "to": f"{path}/own"}),
        user.request("POST", route(user, "/upload", path=f"{path}/new", size=1)),
        put(user, path, b"evil"),
        user.request("POST", route(user, "/move"), {"path": path, "to": "moved"}),
        user.request("DELETE", route(user, path=path, recursive="true")),
    ]


def begin(user, path, size):
    return user.request("POST", route(user, "/upload", path=path, size=size))


def start_chunk(user, size, sent):
    """Start to upload a chunk, and return the connection once the first bytes are on the disk."""
    version = begin(user, "big", size).json["version"]
    connection = user.connect()
    headers = {"Authorization": f"Bearer {user.token}", "Content-Length": size + 32, **BYTES}
    connection.request(
        "PUT", route(user, "/upload", path="big", size=size, offset=0, version=version), sent, headers
    )
    eventually(lambda: drafts(user)[0].stat().st_size)
    return contextlib.closing(connection)


def test_no_link_fifo_or_dots_lead_outside_the_home(user, tmp_path):
    plant(tmp_path, {"secret": b"classified"})
    plant(home(user), {"own": b"1"})
    for name, target in {"folder": tmp_path, "file": tmp_path / "secret", "whole": tmp_path}.items():
        (home(user) / name).symlink_to(target)
    os.mkfifo(home(user) / "pipe")
    dots = os.path.relpath(tmp_path / "secret", home(user))
    for path in ("folder/secret", "file", "whole", "pipe/x", "pipe", dots, "a\0b", "n" * 256, "a/" * 65):
        answers = every_call(user, path)
        assert all(one.status in (200, 400, 404, 409) for one in answers), path
        assert [one.status >= 400 for one in answers[4:8]] == [True] * 4, path
        for told in (b"classified", hashlib.sha256(b"classified").hexdigest().encode(), b'"path":"secret"'):
            assert not any(told in one.body for one in answers), path
    assert contents(tmp_path) == {"secret": b"classified"}
    assert [path.name for path in tmp_path.iterdir()] == ["secret"]


@pytest.mark.heavy
def test_swapping_names_in_the_middle_of_requests_leads_nowhere(user, tmp_path):
    outside = plant(tmp_path, {"f": b"classified"})
    root, stop = plant(home(user), {"real/f": b"own"}), threading.Event()
    (root / "link").symlink_to(outside)
    os.mkfifo(root / "pipe")

    def swap():
        while not stop.is_set():
            for name in ("real", "link", "pipe"):
                (root / name).rename(root / "d")
                os.sched_yield()
                (root / "d").rename(root / name)

    swapper, seen = threading.Thread(target=swap), set()
    swapper.start()

    def ask():
        for _ in range(50):
            for target in (route(user, "/content", path="d/f"), route(user, "/content", path="d")):
                answer = user.request("GET", target)
                seen.add(answer.body if answer.status == 200 else answer.status)
        return b"classified" in seen or {b"own", 409} <= seen

    try:
        eventually(ask, 30)
    finally:
        stop.set()
        swapper.join()
    assert seen <= {b"own", 404, 409}


def test_a_folder_swapped_for_a_link_during_an_upload_gets_nothing(user, tmp_path):
    plant(home(user), {"d": None})
    query = {"path": "d/f", "size": 1, "offset": 0, "version": begin(user, "d/f", 1).json["version"]}
    (home(user) / "d").rmdir()
    (home(user) / "d").symlink_to(tmp_path)
    body = b"x" + hashlib.sha256(b"x").digest()
    assert user.request("PUT", route(user, "/upload", **query), body, BYTES).status == 409
    assert contents(tmp_path) == {}


def test_bad_bodies_and_wrong_checksums_store_nothing(user):
    version = begin(user, "f", 1).json["version"]
    piece = {"path": "f", "size": 1, "offset": 0, "version": version}
    for method, target, body, code in [
        ("PUT", route(user, "/upload", **piece | {"version": "other"}), b"x" * 33, 409),
        ("PUT", route(user, "/upload", **piece), b"x" * 34, 400),
        ("PUT", route(user, "/upload", **piece), b"x" * 33, 422),
        ("POST", route(user, "/upload", path="f", size=-1), b"", 400),
        ("POST", route(user, "/upload", path="", size=1), b"", 409),
        ("POST", route(user, "/batch"), b'[{"path":"f","size":1,"sha256":"0"}]\nx', 422),
        ("POST", route(user, "/batch"), b'[{"path":"f","size":2}]\nx', 400),
        ("POST", route(user, "/batch"), b'[{"path":1}]\n', 400),
        ("POST", route(user, "/batch"), b"[" * 5000 + b"\n", 400),
        ("POST", route(user, "/batch"), json.dumps([{"path": "d"}] * 1001).encode() + b"\n", 400),
    ]:
        assert user.request(method, target, body, BYTES).status == code, body[:50]
    assert list(home(user).iterdir()) == []


@pytest.mark.heavy
def test_an_unfinished_upload_holds_its_room_on_every_replica_until_it_is_abandoned(
    user, admin, second_proxy
):
    other = via(user, second_proxy)
    with policies.limited(admin, f"format: 1\nnamespaces: {{{user.name}: {{quota: {{storage: 4Mi}}}}}}"):
        eventually(lambda: other.request("GET", route(user, "/usage")).json.get("allowed") == 4 * MIB)
        assert begin(user, "a", 3 * MIB).status == 200
        refused = begin(other, "b", 2 * MIB)
        assert (refused.status, "unfinished uploads hold 3.0 MiB" in refused.json["message"]) == (413, True)
        os.utime(drafts(user)[0], (0, time.time() - 61))
        assert begin(other, "b", 2 * MIB).status == 200
    assert len(drafts(user)) == 1


def test_old_drafts_expire_and_recent_ones_stay(tmp_path):
    plant(tmp_path / "uploads/alice", {"old-5": b"x", "new-5": b"x"})
    os.utime(tmp_path / "uploads/alice/old-5", (0, time.time() - 86_500))
    partial_uploads.expire(tmp_path)
    assert list(contents(tmp_path)) == ["uploads/alice/new-5"]


def test_revoking_a_token_ends_its_upload_and_its_download(user, admin, second_proxy):
    with (home(user) / "huge").open("wb") as file:
        file.truncate(2**30)
    with start_chunk(user, 8 * MIB, b"x" * 2 * MIB) as upload, contextlib.closing(user.connect()) as download:
        assert begin(via(user, second_proxy), "big", 8 * MIB).json["reason"] == "Restart"
        download.request(
            "GET", route(user, "/content", path="huge"), None, {"Authorization": f"Bearer {user.token}"}
        )
        answer = download.getresponse()
        token = user.request("GET", "/paddle/v1/me").json["token"]["id"]
        assert admin.request("DELETE", f"/paddle/v1/users/{user.name}/tokens/{token}").status == 200
        assert upload.getresponse().status == 401
        with pytest.raises((http.client.IncompleteRead, OSError)):
            answer.read()
    assert [path.name for path in home(user).iterdir()] == ["huge"]
    (home(user) / "huge").unlink()


def test_requests_are_audited_with_their_path(user, bob, proxy_audit):
    put(user, "d/f", b"1")
    dataclasses.replace(bob, namespace=user.name).request("GET", route(user, "/content", path="d/f"))
    events = eventually(lambda: [one for one in proxy_audit.events() if one["namespace"] == user.name][1:])
    written = [one for one in proxy_audit.events() if one["user"] == user.name]
    assert [(one["verb"], one["resource"], one["name"]) for one in written] == [("create", "files", "d/f")]
    assert (events[0]["user"], events[0]["decision"]) == ("bob", "deny")


@pytest.mark.heavy
def test_a_hung_disk_leaves_the_kubernetes_paths_and_shutdown_alone(sandbox, user, tmp_path):
    # No real disk can be made to hang without root, so in this proxy every step into the volume blocks.
    hang = "import threading, paddle_core.homes as h; h.folder = lambda *_, **__: threading.Event().wait()"
    plant(tmp_path, {"sitecustomize.py": hang.encode()})
    with replica(sandbox, env={"PYTHONPATH": str(tmp_path)}) as port, contextlib.ExitStack() as stack:
        there = via(user, port)
        eventually(lambda: there.request("GET", "/paddle/v1/me").status == 200)
        connections = [stack.enter_context(contextlib.closing(there.connect())) for _ in range(25)]
        for connection in connections:
            connection.request("GET", route(user), headers={"Authorization": f"Bearer {user.token}"})
        assert there.request("GET", f"/api/v1/namespaces/{user.name}/pods").status == 200
        assert there.request("GET", route(user)).status == 429


async def test_a_disk_thread_gives_up_on_a_silent_disk_but_not_on_long_work():
    def long_work():
        for _ in range(30):
            disk_threads.heartbeat()
            threading.Event().wait(0.02)
        return "done"

    answered = threading.Event()
    with disk_threads.DiskThreads(timeout=0.3).open("alice") as disk:
        assert await disk.run(long_work) == "done"
        with pytest.raises(Refusal, match="does not answer"):
            await asyncio.wait_for(disk.run(answered.wait), 10)
    answered.set()


async def test_work_whose_request_has_ended_stops_at_its_next_heartbeat():
    started, abandoned = threading.Event(), threading.Event()

    def work():
        started.set()
        abandoned.wait(10)
        disk_threads.heartbeat()

    with disk_threads.DiskThreads().open("alice") as disk:
        outcome = disk.start(work)
        assert started.wait(10)
    abandoned.set()
    assert isinstance(outcome.exception(10), disk_threads.AbandonedError)


@pytest.mark.parametrize("taken", ["before", "meanwhile"])
def test_an_upload_that_may_not_replace_is_refused_when_its_name_is_taken(new_user, taken):
    user, query = new_user(), {"path": "f", "size": 4, "replace": "false"}
    if taken == "before":
        (home(user) / "f").symlink_to("theirs")
    answer = user.request("POST", route(user, "/upload", **query))
    if taken == "meanwhile":
        (home(user) / "f").symlink_to("theirs")
        target = route(user, "/upload", **query, offset=0, version=answer.json["version"])
        answer = user.request("PUT", target, b"mine" + hashlib.sha256(b"mine").digest(), BYTES)
    assert (answer.status, answer.json["reason"]) == (409, "AlreadyExists")
    assert (home(user) / "f").is_symlink()
