"""The config file, merging kubeconfigs, web proxies and client certificates, with no cluster."""

import contextlib
import copy
import http.server
import json
import re
import socketserver
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509

from paddle_core import kubeconfigs
from paddle_sandbox import pki
from paddle_sandbox.pki import Subject
from paddlecloud import peer_chain, transport
from paddlecloud.config import datacenters, kubeconfig_merge, settings, token_file
from paddlecloud.config.datacenters import Datacenter
from paddlecloud.errors import Error
from paddlecloud.server_trust import fingerprint_of
from tests.support.laptops import Laptop

CONFIG = "datacenters:\n- name: 1\n  endpoint: a.test\n  username: me\n  password: 0123\n  active: true\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_read_as_typed_and_rewritten_through_a_link_with_its_other_keys(tmp_path, encoding):
    (tmp_path / "real").write_bytes(CONFIG.replace("\n", "\r\n\r\n").encode(encoding))
    (link := tmp_path / "config").symlink_to("real")
    assert datacenters.read(link).choose() == Datacenter("1", "a.test", "me", "0123")
    datacenters.save(link, Datacenter("b", "b.test"))
    assert (tmp_path / "real").read_text() == CONFIG + "- name: b\n  endpoint: b.test\nformat: 1\n"


def test_a_configs_comments_survive_a_change(tmp_path):
    text = "# my clusters\ndatacenters:\n# at work\n- name: a\n  endpoint: a.test\nother: kept  # why\n"
    (file := tmp_path / "config").write_text(text)
    datacenters.save(file, Datacenter("b", "b.test", password="0123"), current=True)
    assert re.findall("#.*", file.read_text()) == ["# my clusters", "# at work", "# why"]
    assert datacenters.read(file).choose() == Datacenter("b", "b.test", password="0123")


@pytest.mark.parametrize("text", ["# only a comment\n", f"# mine\n{CONFIG}", f"# mine\n{CONFIG}---\n"])
def test_keeping_comments_never_changes_a_value(tmp_path, text):
    (file := tmp_path / "config").write_text(text)
    before = datacenters.read(file).all
    datacenters.save(file, added := Datacenter("b", "b.test"))
    assert datacenters.read(file).all == before | {"b": added}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 2\n" + CONFIG, "later release"),
        (CONFIG.replace("  ", "\t"), "not tabs"),
        (CONFIG.replace("endpoint: ", "endpoint:\xa0"), "no-break space"),
        (f"```yaml\n{CONFIG}```", "take out"),
        ("clusters: []", "is a kubeconfig"),
        ("password: hunter2", "no list of"),
        ("datacenters: [hunter2]", "needs a name"),
        (CONFIG + "  password: hunter2", "config:7: this key is set twice"),
        (CONFIG.replace("0123", "*hunter2"), "near line 5"),
        (CONFIG.replace("0123", "!hunter2"), "near line 5"),
        (CONFIG.replace("0123", "[hunter2]"), "password must be text"),
        (CONFIG + "- {name: 1, endpoint: b.test}", "name of an earlier one"),
    ],
)
def test_a_bad_config_is_explained_and_neither_quoted_nor_changed(tmp_path, text, message):
    (file := tmp_path / "config").write_text(text)
    with pytest.raises(Error, match=message) as caught:
        datacenters.save(file, Datacenter("b", "b.test"))
    assert "hunter2" not in caught.value.message
    assert (file.read_text(), list(tmp_path.iterdir())) == (text, [file])


def test_a_token_is_found_only_for_its_own_server_and_user_and_no_writer_loses_one(tmp_path):
    file, users = tmp_path / "config", [f"user{number}" for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda item: token_file.save(
                    file, "https://a.test", item, token_file.StoredToken(item, True)
                ),
                users,
            )
        )
    assert [
        settings.for_datacenter(file, Datacenter("x", "http://A.test:80/", item)).token for item in users
    ] == users
    for endpoint, user in (("b.test", "user0"), ("a.test:444", "user0"), ("a.test", "other")):
        assert settings.for_datacenter(file, Datacenter("x", endpoint, user)).token == ""


@pytest.mark.parametrize("text", ["ftp://a.test", "https://me:pw@a.test", "a.test:port", "a b", "https://"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(Error, match="https://HOST"):
        datacenters.normalize_address(text)


def entry(user, secret, ca=None):
    return kubeconfigs.build("https://a.test", ca, user, f"paddle.{user}.{secret}")


def test_a_merge_goes_around_strangers_of_the_same_names_and_then_updates_its_own():
    config = entry("me", "theirs", "their CA")
    del config["contexts"][0]["context"]["extensions"]
    before = copy.deepcopy(config)
    for secret in ("first", "second"):
        assert (
            kubeconfig_merge.merge(config, entry("me", secret), frozenset(), use=False)
            == "me@paddle-a.test-2"
        )
    assert {key: value[:1] if isinstance(value, list) else value for key, value in config.items()} == before
    assert config["users"][1:] == [{"name": "me@paddle-a.test-2", "user": {"token": "paddle.me.second"}}]
    assert config["contexts"][1]["context"]["cluster"] == config["clusters"][1]["name"] == "paddle-a.test-2"


def test_a_merge_changes_no_cluster_that_another_context_shares_and_hides_none_in_another_file():
    config = entry("me", "x")
    kubeconfig_merge.merge(config, entry("you", "x"), frozenset(), use=False)
    assert len(config["clusters"]) == 1
    kubeconfig_merge.merge(
        config, entry("you", "x", "new CA"), frozenset({("cluster", "paddle-a.test-2")}), use=False
    )
    assert [item["context"]["cluster"] for item in config["contexts"]] == ["paddle-a.test", "paddle-a.test-3"]
    assert config["clusters"][0] == entry("me", "x")["clusters"][0]


@pytest.mark.parametrize(
    ("host", "exempt", "direct"),
    [
        ("a.test", "", False),
        ("127.0.0.1", "", True),
        ("localhost", "", True),
        ("a.test", "*", True),
        ("x.a.test", "b.test, A.test", True),
        ("xa.test", "a.test", False),
        ("x.a.test", "*.a.test", True),
        ("a.test", "a.test:443", True),
        ("a.test", "a.test:444", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("2001:db8::1", "[2001:db8::1]:443", True),
    ],
)
def test_no_proxy_exempts_what_it_names(host, exempt, direct):
    chosen = transport.web_proxy(host, 443, {"https_proxy": "web.test:3128", "NO_PROXY": exempt})
    assert (chosen and chosen.netloc) == (None if direct else "web.test:3128")


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    """A web proxy that ends each tunnel itself, as a server paddle.test that wants a client certificate."""
    monkeypatch.setattr(pki, "LOOPBACK", [x509.DNSName("paddle.test")])
    authority = pki.new_authority("test")
    for name in ("server", "laptop"):
        pair = pki.issue(authority, Subject(name, server=name == "server", client=True))
        (tmp_path / f"{name}.crt").write_text(pair.certificate + authority.certificate)
        (tmp_path / f"{name}.key").write_text(pair.key)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=authority.certificate)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            if isinstance(self.connection, ssl.SSLSocket) or self.rfile.peek(1)[:1] != b"\x05":
                return super().handle()
            # SOCKS 5, with no password, to a host by its name.
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            host = self.rfile.read(self.rfile.read(5)[4]).decode()
            server.tunnels.add((f"{host}:{int.from_bytes(self.rfile.read(2))}", None, None))
            return self.end_tunnel(b"\x05\x00\x00\x01" + bytes(6))

        def do_CONNECT(self):
            server.tunnels.add(
                (self.path, self.headers["Proxy-Authorization"], self.headers["Authorization"])
            )
            self.end_tunnel(b"HTTP/1.1 200 OK\r\n\r\n")

        def end_tunnel(self, answer):
            self.wfile.write(answer)
            with contextlib.suppress(OSError), context.wrap_socket(self.connection, server_side=True) as tls:
                Handler(tls, self.client_address, server)

        def do_GET(self):
            name = self.connection.getpeercert()["subject"][0][0][1]
            body = json.dumps({"name": name, "datacenter": "d", "token": {}, "roles": []}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        server.tunnels, server.ca = set(), authority.certificate
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_pinned_ca_and_a_client_certificate_work_through_a_web_proxy(tmp_path, gateway):
    laptop, proxy = Laptop(tmp_path), f"http://me:p%40@127.0.0.1:{gateway.server_address[1]}"
    laptop.write_config(
        "datacenters: [{name: d, endpoint: paddle.test, usercert: ~/laptop.crt, userkey: ../laptop.key}]"
    )
    pin = fingerprint_of(ssl.PEM_cert_to_DER_cert(gateway.ca))
    login = ("login", "--token-stdin", "--fingerprint", f"sha256 Fingerprint={pin}")
    assert "as laptop." in laptop.run(*login, input="token", HTTPS_PROXY=proxy).stdout
    assert datacenters.read(laptop.config).choose().ca == gateway.ca
    assert gateway.tunnels == {("paddle.test:443", "Basic bWU6cEA=", None)}
    assert "mismatch" in laptop.run(*login, "other.test", input="token", code=3, HTTPS_PROXY=proxy).stderr


def test_this_python_gives_the_whole_chain_that_a_server_presents(tmp_path, gateway):
    through_gateway = settings.Settings(
        "https://paddle.test",
        gateway.ca,
        "",
        "",
        certificate=(tmp_path / "laptop.crt", tmp_path / "laptop.key"),
        proxy_url=f"http://127.0.0.1:{gateway.server_address[1]}",
    )
    context = transport.tls_context(through_gateway)
    with contextlib.closing(transport.dial("paddle.test", 443, context, through_gateway)) as connection:
        try:
            chain = peer_chain.read(connection.sock)
        except (AttributeError, TypeError) as error:
            pytest.fail(f"this Python's ssl module broke paddlecloud/peer_chain.py, and so `login`: {error}")
        assert chain == [connection.sock.getpeercert(binary_form=True), ssl.PEM_cert_to_DER_cert(gateway.ca)]


def write_kubeconfig(tmp_path, gateway, server, **cluster):
    config = kubeconfigs.build(server, gateway.ca, "laptop", "token")
    config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
    config["users"][0]["user"] |= {"client-certificate": "laptop.crt", "client-key": "laptop.key"}
    (tmp_path / "kube").write_text(json.dumps(config))
    return "--kubeconfig", tmp_path / "kube", "whoami", "-o", "json"


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_kubeconfigs_proxy_url_and_tls_server_name_are_honoured(tmp_path, gateway, scheme):
    laptop, proxy = Laptop(tmp_path), f"{scheme}://127.0.0.1:{gateway.server_address[1]}"
    whoami = write_kubeconfig(
        tmp_path, gateway, "https://inner.test", proxy_url=proxy, tls_server_name="paddle.test"
    )
    assert json.loads(laptop.run(*whoami, NO_PROXY="*").stdout)["name"] == "laptop"
    assert gateway.tunnels == {("inner.test:443", None, None)}
    whoami = write_kubeconfig(tmp_path, gateway, "https://inner.test", proxy_url=proxy)
    assert "mismatch" in laptop.run(*whoami, code=3).stderr


def test_a_proxy_url_that_cannot_be_used_is_refused_and_its_password_is_not_shown(tmp_path, gateway):
    whoami = write_kubeconfig(
        tmp_path, gateway, "https://paddle.test", proxy_url="ftp://me:hunter2@127.0.0.1"
    )
    stderr = Laptop(tmp_path).run(*whoami, code=1).stderr
    assert ("proxy-url must be" in stderr, "hunter2" in stderr) == (True, False)
