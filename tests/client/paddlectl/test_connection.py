"""Which server paddlectl talks to, with whose token, and how it fails."""

import http.server
import os
import socket
import ssl
import threading

import pytest
import yaml

from paddle_core import kubeconfigs
from tests.support.people import Person, run_paddlectl
from tests.support.waiting import eventually


@pytest.fixture
def paddlectl(tmp_path):
    """Runs in an empty home, with these kubeconfigs in $KUBECONFIG."""

    def run(*configs, command="get jobs"):
        paths = [tmp_path / f"config-{index}" for index in range(len(configs))]
        for path, config in zip(paths, configs, strict=True):
            path.write_bytes(config if isinstance(config, bytes) else yaml.safe_dump(config).encode())
        env = {"HOME": str(tmp_path), "KUBECONFIG": os.pathsep.join(map(str, paths))}
        result = run_paddlectl(command.split(), "", env)
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture
def ca(sandbox):
    return sandbox.folder.secret("ca.crt").read_text()


@pytest.fixture
def ours(alice):
    return yaml.safe_load(alice.kubeconfig.read_text())


@pytest.fixture
def other_server(sandbox):
    """Not our proxy. It gives `answer` to every request, and keeps the tokens that it is sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.tokens.append(self.headers["Authorization"])
            self.send_response(server.answer[0])
            self.send_header("Content-Length", str(len(server.answer[1])))
            self.end_headers()
            self.wfile.write(server.answer[1])

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*map(sandbox.folder.secret, ("paddle-proxy.crt", "paddle-proxy.key")))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.tokens, server.answer = f"https://127.0.0.1:{server.server_port}", [], (404, b"")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def foreign(other_server, ca):
    config = kubeconfigs.build(other_server.url, ca, "work", "another-clusters-token")
    del config["contexts"][0]["context"]["extensions"]
    return config


def test_another_clusters_context_is_never_used_even_when_it_is_current(
    paddlectl, foreign, ours, other_server
):
    alone = paddlectl(foreign)
    assert (alone.returncode, "no PaddleCloud account" in alone.stderr) == (4, True)
    assert paddlectl(foreign, ours).returncode == 0
    assert other_server.tokens == []


@pytest.mark.parametrize("kind", ["users", "clusters"])
def test_another_files_entry_of_the_same_name_does_not_stand_in_for_ours(
    paddlectl, foreign, ours, other_server, kind
):
    foreign[kind][0]["name"] = ours[kind][0]["name"]
    assert paddlectl(foreign, ours).returncode == 0
    assert other_server.tokens == []


def test_between_two_accounts_of_ours_it_does_not_guess(paddlectl, foreign, ours, bob):
    result = paddlectl(foreign, ours, bob.kubeconfig.read_bytes())
    assert (result.returncode, "use-context" in result.stderr) == (1, True)


def test_it_finds_a_kubeconfig_in_the_home_that_kubectl_has_rewritten(paddlectl, alice, tmp_path):
    assert paddlectl().returncode == 4
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text(alice.kubectl("config", "view", "--flatten").stdout)
    assert paddlectl().returncode == 0


def test_a_kubeconfig_that_powershell_saved_works(paddlectl, alice):
    assert paddlectl(alice.kubeconfig.read_text().replace("\n", "\r\n").encode("utf-16")).returncode == 0


@pytest.mark.parametrize(
    "text", [b"token: [hunter2", b"hunter2", b"- hunter2", b"users: [hunter2]", b"\xff\0"]
)
def test_a_broken_kubeconfig_is_named_and_not_quoted(paddlectl, text):
    result = paddlectl(text)
    assert result.returncode == 1
    assert "config-0 is not a kubeconfig" in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("kind", "field", "value", "code", "message"),
    [
        ("cluster", "server", "http://127.0.0.1", 1, "https://HOST"),
        ("cluster", "server", "https://127.0.0.1:port", 1, "https://HOST"),
        ("cluster", "certificate-authority-data", "bm8=", 1, "not a PEM certificate"),
        ("cluster", "certificate-authority-data", "", 3, "is not trusted"),
        ("user", "token", "", 4, "holds no token"),
        ("user", "token", "guess", 4, "not valid"),
        ("context", "namespace", "My Team", 1, "namespace"),
    ],
)
def test_a_wrong_setting_is_explained(paddlectl, ours, kind, field, value, code, message):
    ours[f"{kind}s"][0][kind][field] = value
    result = paddlectl(ours)
    assert result.returncode == code
    assert message in result.stderr


def test_a_server_that_is_down_gives_exit_code_3(paddlectl, ca):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unheard.getsockname()[1]}"
        result = paddlectl(kubeconfigs.build(server, ca, "carol", "token"))
    assert (result.returncode, result.stderr) == (3, f"Error: cannot reach {server}: Connection refused\n")


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ((502, b"<html>Bad Gateway</html>"), 3),
        ((200, b'{"hello": "world"}'), 3),
        ((302, b"{}"), 3),
        ((500, b'{"details": null}'), 3),
        ((403, b'{"kind": "Status", "details": null}'), 1),
    ],
)
def test_an_answer_that_is_not_the_proxys_is_reported(paddlectl, other_server, ca, answer, code):
    other_server.answer = answer
    result = paddlectl(kubeconfigs.build(other_server.url, ca, "carol", "token"))
    assert result.returncode == code
    assert f"answered {answer[0]}" in result.stderr


def test_an_expired_token_gives_exit_code_4(sandbox, admin, new_user, tmp_path):
    name = new_user().name
    token = admin.request("POST", f"/paddle/v1/users/{name}/tokens", {"seconds": 1}).json["token"]
    late = Person.with_token(sandbox, name, token, tmp_path / "late")
    eventually(lambda: late.request("GET", "/version").status == 401)
    result = late.paddlectl("get", "jobs", check=False)
    assert (result.returncode, "the token has expired" in result.stderr) == (4, True)


@pytest.mark.parametrize(
    ("command", "code"),
    [("--version", 0), ("admin policy -h", 0), ("sumbit", 2), ("submit", 2), ("get jobs -n A", 2)],
)
def test_help_and_usage_errors_need_no_account(paddlectl, command, code):
    assert paddlectl(command=command).returncode == code
