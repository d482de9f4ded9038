"""`paddlectl notebook` and `tensorboard`, with the real Jupyter and TensorBoard under a real kubelet."""

import http.client
import json
import signal
import subprocess
import time
import uuid
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest
import websocket

import paddlecloud
from tests.kubelet import server_images
from tests.kubelet.clusters import BUSYBOX
from tests.kubelet.server_images import IMAGE
from tests.kubelet.tunnel_users import PORTS, SHELLS, streaming_paddlectl
from tests.support import policies
from tests.support.waiting import eventually

IDLE_SECONDS = 10
# Images and homes often hold such a file. It must not open the notebook up.
OPEN_CONFIG = "c.ServerApp.token = c.IdentityProvider.token = ''\nc.ServerApp.ip = '0.0.0.0'\n"
WRITE_EVENTS = """
import sys
from tensorboard.summary import Writer
writer = Writer(sys.argv[1])
writer.add_scalar("loss", 0.25, step=3)
writer.close()
"""


@pytest.fixture(scope="module", autouse=True)
def server_image(real, tmp_path_factory):
    datacenter = real.admin.request("GET", "/paddle/v1/me").json["datacenter"]
    with server_images.imported(real, datacenter, tmp_path_factory.mktemp("server-image")):
        yield


@pytest.fixture
def user(real):
    return real.new_user()


@pytest.fixture
def client(user):
    with paddlecloud.Client(kubeconfig=user.kubeconfig) as opened:
        yield opened
        for job in opened.jobs():
            job.delete(wait=False)


def request(url, method, path, token=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers={"Authorization": f"token {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read()


def open_socket(url, token, path):
    address = url.replace("http", "ws") + path
    return closing(websocket.create_connection(address, 90, header=[f"Authorization: token {token}"]))


def run_cell(url, token, code):
    """Starts a kernel, and returns what the code prints."""
    kernel = json.loads(request(url, "POST", "/api/kernels", token)[1])["id"]
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "test", "version": "5.3"}
    message = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    with open_socket(url, token, f"api/kernels/{kernel}/channels") as channel:
        channel.send(json.dumps(message | {"content": {"code": code, "silent": False}}))
        while (answer := json.loads(channel.recv()))["msg_type"] not in ("stream", "error"):
            pass
    return answer["content"].get("text") or answer["content"]


def type_in_terminal(url, token, line):
    name = json.loads(request(url, "POST", "/api/terminals", token)[1])["name"]
    with open_socket(url, token, f"terminals/websocket/{name}") as terminal:
        terminal.send(json.dumps(["stdin", f"echo $((6 * 111)); {line}\r"]))
        while "666" not in terminal.recv():
            pass


def listening_addresses(job):
    table = job.exec(["netstat", "-tln"]).stdout.decode().splitlines()
    return {line.split()[3].rpartition(":")[0] for line in table if "LISTEN" in line}


def test_a_notebook_needs_its_token_outlasts_silent_work_and_stops_when_idle(real, user, client, tmp_path):
    (tmp_path / "config.py").write_text(OPEN_CONFIG)
    client.files.mkdir(".jupyter")
    client.files.upload(tmp_path / "config.py", ".jupyter/jupyter_server_config.py")
    flags = ("--image", IMAGE, "--cpu", "1", "--idle", f"{IDLE_SECONDS}s", "--port", "0")
    with policies.added(real.admin, SHELLS, PORTS), streaming_paddlectl(user, "notebook", *flags) as command:
        url = command.read_until("Address:", 180).split()[1]
        token = command.read_until("Token:").split()[1]
        (job,) = client.jobs()

        # First a cell and then a terminal's command is silent for too long, with nobody connected to either.
        pause, turn = IDLE_SECONDS + 3, "/dev/shm/turn"
        type_in_terminal(url, token, f"mkfifo {turn}; read _ <{turn}; /bin/sleep {pause}; touch done")
        cell = f"import time; print(6 * 7, flush=True); time.sleep({pause}); open('{turn}', 'w').close()"
        assert run_cell(url, token, cell).strip() == "42"
        assert [request(url, "GET", "/api/contents", given)[0] for given in (None, "0" * 48)] == [403, 403]
        assert b"jupyter-config-data" in request(url, "GET", "/lab", token)[1]
        assert listening_addresses(job) == {"127.0.0.1"}
        assert job.exec(["grep", "-r", token, "."]).exit_code == 1

        with client.notebook() as again:
            assert (again.job.name, again.token) == (job.name, token)
            assert request(again.url, "GET", "/api/contents", token)[0] == 200
        with pytest.raises(paddlecloud.Error, match=f"{job.name} was started with other settings"):
            client.notebook(memory="2Gi")

        # An open tab keeps asking for the folder's contents, and that is no use of the notebook.
        def poll_as_a_tab_does():
            with suppress(OSError, http.client.HTTPException):
                request(url, "GET", "/api/contents", token)
            return job.refresh().finished

        eventually(lambda: time.sleep(0.5) or poll_as_a_tab_does(), 120)
        assert command.wait(30) == 0
    assert (job.phase, client.files.read("done")) == ("Succeeded", b"")
    log = "\n".join(job.logs())
    assert f"idle for {IDLE_SECONDS} s" in log
    assert token not in url + log + json.dumps(job.manifest)


def test_tensorboard_shows_a_folders_events_and_ctrl_c_leaves_it_running(real, user, client, tmp_path):
    subprocess.run([server_images.fetch() / "bin/python", "-c", WRITE_EVENTS, tmp_path / "a"], check=True)
    client.files.mkdir("my runs")
    client.files.upload(tmp_path / "a", "my runs")
    flags = ("my runs", "--image", IMAGE, "--port", "0")
    with policies.added(real.admin, PORTS):
        with streaming_paddlectl(user, "tensorboard", *flags) as command:
            url = command.read_until("Address:", 180).split()[1]
            path = "/data/plugin/scalars/scalars?run=a&tag=loss"
            eventually(lambda: request(url, "GET", path)[0] == 200, 60)
            assert [point[1:] for point in json.loads(request(url, "GET", path)[1])] == [[3, 0.25]]
            command.process.send_signal(signal.SIGINT)
            assert command.wait() == 130
        (job,) = client.jobs()
        assert f"paddlectl kill {job.name}" in "\n".join(command.lines)
        with client.tensorboard("pfs:my runs/") as again:
            assert (again.job.name, request(again.url, "GET", path)[0]) == (job.name, 200)
    with policies.added(real.admin, SHELLS):
        assert listening_addresses(job) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize("flags", [("--image", BUSYBOX), ("--image", IMAGE, "--env", "PYTHONPATH=/")])
def test_an_image_without_jupyter_is_named_as_the_cause(real, user, client, flags):
    with policies.added(real.admin, SHELLS, PORTS):
        result = user.paddlectl("notebook", "--cpu", "0.5", *flags, check=False)
    assert result.returncode == 1
    assert "has no python3 with jupyterlab" in result.stderr
    assert "--requirements" in result.stderr
