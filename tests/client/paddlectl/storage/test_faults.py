"""Cuts, full quotas, a full disk and a server that lies."""

import hashlib
import http.server
import json
import os
import shutil
import ssl
import subprocess
import threading

import pytest

from paddlecloud.storage import chunked_upload, copier
from tests.support import policies
from tests.support.storage import MIB, Relay, contents, drafts, home, plant, replica, via

pytestmark = pytest.mark.heavy

DATA = os.urandom(16 * MIB)


@pytest.fixture
def relay(sandbox, second_proxy):
    with Relay(sandbox.cluster.state.ports["proxy"], second_proxy, 12 * MIB) as running:
        yield running


@pytest.fixture(params=["up", "down"])
def trip(request, user, tmp_path, monkeypatch):
    """The arguments of a copy, its source and its target."""
    monkeypatch.setattr(chunked_upload, "PIECE_BYTES", 7 * MIB)
    if request.param == "up":
        return ("big", "pfs:big"), plant(tmp_path, {"big": DATA}) / "big", home(user) / "big"
    return ("pfs:big", "big"), plant(home(user), {"big": DATA}) / "big", tmp_path / "big"


def test_a_cut_transfer_goes_on_through_another_replica(user, run, relay, trip):
    arguments, _, target = trip
    run(via(user, relay.port), "cp", *arguments)
    assert target.read_bytes() == DATA
    assert relay.cut and relay.passed < 22 * MIB
    assert os.listdir(target.parent) == ["big"]  # noqa: PTH208


@pytest.mark.parametrize("edited", [False, True])
def test_a_later_command_resumes_unless_the_source_has_changed(user, run, relay, trip, monkeypatch, edited):
    arguments, source, target = trip
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="cannot reach"):
        patch.setattr(copier, "_RETRY_SECONDS", -1)
        run(via(user, relay.port), "cp", *arguments)
    assert not target.exists()
    if edited:
        source.write_bytes(b"edit" + DATA[4:])
    run(via(user, relay.port), "cp", *arguments)
    assert target.read_bytes() == source.read_bytes()
    assert (relay.passed > 28 * MIB) == edited


def test_a_file_that_is_written_to_during_its_upload_is_named_and_kept(user, run, tmp_path, monkeypatch):
    plant(tmp_path / "d", {"busy": DATA[: 3 * MIB], "calm": DATA[: 3 * MIB]})
    send = chunked_upload.send

    def send_while_appending(*arguments):
        with (tmp_path / "d/busy").open("ab") as file:
            file.write(b"more")
        send(*arguments)

    monkeypatch.setattr(chunked_upload, "send", send_while_appending)
    run(user, "mv", "d", "pfs:", fails="d/busy changed while it was copied")
    assert (list(contents(home(user))), len(contents(tmp_path))) == (["d/calm"], 2)


def test_the_quota_refuses_in_numbers_and_room_that_is_freed_counts_at_once(user, admin, run, tmp_path):
    plant(tmp_path, {"three": b"3" * 3 * MIB, "other": b"o" * 3 * MIB, "two": b"2" * 2 * MIB})
    with policies.limited(admin, f"format: 1\nnamespaces: {{{user.name}: {{quota: {{storage: 4Mi}}}}}}"):
        run(user, "cp", "three", "pfs:")
        for name, size in (("other", "3.0"), ("two", "2.0")):
            run(
                user,
                "cp",
                name,
                "pfs:",
                fails=f"is 4.0 MiB: 3.0 MiB are used, and this needs {size} MiB more",
            )
        assert (list(contents(home(user))), drafts(user)) == (["three"], [])
        run(user, "cp", "other", "pfs:three")
        (home(user) / "three").unlink()
        run(user, "cp", "two", "pfs:")


def test_a_full_disk_has_its_own_error_and_damages_nothing(sandbox, user, run, tmp_path):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("this machine allows no private mount namespace")
    disk = plant(tmp_path, {"disk": None, "kept": b"old", "large": DATA, "small": DATA[: 2 * MIB]}) / "disk"
    # These pass the check of free space, and then fill the disk, since each takes a whole page.
    plant(tmp_path / "crumbs", {str(number): b"ab" for number in range(400)})
    script = f'mount -t tmpfs -o size=1m tmpfs "$0" && mkdir -p "$0/home/{user.name}" && exec "$@"'
    with replica(sandbox, f"--storage-dir={disk}", prefix=[*private, "sh", "-c", script, str(disk)]) as port:
        there = via(user, port)
        run(there, "cp", "kept", "pfs:")
        for line in ("large pfs:kept", "small pfs:kept", "-r crumbs pfs:"):
            run(there, "cp", *line.split(), fails="disk is full")
        assert run(there, "cat", "kept").stdout == "old"
        assert {item["size"] for item in json.loads(run(there, "ls", "crumbs", "-o", "json").stdout)} == {2}
        run(there, "rm", "-r", "crumbs")
        run(there, "cp", "kept", "pfs:again")


def _line(**fields):
    return json.dumps({"size": 4, "modified": 0, "executable": False} | fields).encode() + b"\n"


@pytest.fixture
def liar(sandbox, alice):
    """Says that every path is a folder that holds the files `names`, and gives `sha256` for each."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            names = [] if "depth=0" in self.path else server.names
            self.answer(_line(path="", kind="folder"), *(_line(path=name, kind="file") for name in names))

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["files"]
            self.answer(*[_line() + b"evil" + _line(sha256=server.sha256)] * len(asked))

        def answer(self, *parts):
            self.send_response(200)
            self.send_header("Content-Length", str(sum(map(len, parts))))
            self.end_headers()
            self.wfile.write(b"".join(parts))

        def log_message(self, *_):
            pass

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*map(sandbox.folder.secret, ("paddle-proxy.crt", "paddle-proxy.key")))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.user, server.sha256 = via(alice, server.server_port), hashlib.sha256(b"evil").hexdigest()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "name", ["..", "../x", "a/../../x", "{outside}/x", "link/x", "link/a/x", "a\0b", "."]
)
def test_a_download_never_writes_outside_its_target(liar, run, tmp_path, name):
    plant(tmp_path, {"outside": None, "target": None})
    (tmp_path / "target/link").symlink_to("../outside")
    liar.names = ["good", name.format(outside=tmp_path / "outside")]
    run(liar.user, "cp", "-rT", "pfs:d", "target", fails="Error")
    assert contents(tmp_path) == {"target/good": b"evil"}
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_download_replaces_a_link_and_leaves_what_it_points_at(liar, run, tmp_path):
    plant(tmp_path, {"outside": b"mine!", "target": None})
    (tmp_path / "target/f").symlink_to("../outside")
    liar.names = ["f"]
    run(liar.user, "cp", "-rT", "pfs:d", "target")
    assert contents(tmp_path) == {"outside": b"mine!", "target/f": b"evil"}


def test_a_download_with_a_wrong_checksum_is_not_kept(liar, run, tmp_path):
    liar.names, liar.sha256 = ["f"], "0" * 64
    run(liar.user, "cp", "-r", "pfs:d", "target", fails="does not match its checksum")
    assert contents(tmp_path) == {}
