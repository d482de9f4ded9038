"""An OIDC issuer on loopback, over TLS: discovery, a key set, and ID tokens with any claims."""

import itertools
import json
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from paddle_sandbox import certificates

AUDIENCE = "paddlecloud"
DISCOVERY = "/.well-known/openid-configuration"


class Issuer:
    """`pages` holds what each path answers, and a test may change it. `requests` lists the paths asked."""

    def __init__(self, url: str, ca_file: Path) -> None:
        self.url, self.ca_file = url, ca_file
        self.down = False
        self.requests: list[str] = []
        self.pages: dict[str, Any] = {DISCOVERY: {"issuer": url, "jwks_uri": f"{url}/keys"}}
        self._ids = itertools.count(1)
        self.rotate()

    @property
    def arguments(self) -> list[str]:
        """For `paddle-proxy serve`."""
        return [f"--oidc-issuer={self.url}", f"--oidc-audience={AUDIENCE}", f"--oidc-ca-file={self.ca_file}"]

    def rotate(self, algorithm: str = "ES256", *, keep_old: bool = False, bits: int = 2048) -> None:
        """Signs with a new key from now on."""
        self.algorithm, self.key_id = algorithm, f"key-{next(self._ids)}"
        self.key: Any = (
            ec.generate_private_key(ec.SECP256R1())
            if algorithm == "ES256"
            else ed25519.Ed25519PrivateKey.generate()
            if algorithm == "EdDSA"
            else rsa.generate_private_key(65537, bits)
        )
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self.key.public_key(), as_dict=True)
        old = self.pages["/keys"]["keys"] if keep_old else []
        self.pages["/keys"] = {"keys": [*old, public | {"kid": self.key_id}]}

    def token(
        self, email: Any = "ada@example.com", header: dict[str, Any] | None = None, **claims: Any
    ) -> str:
        """Good for ten minutes. None leaves a claim or a header out."""
        now = int(time.time())
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "1234", "iat": now, "exp": now + 600}
        claims = usual | {"email": email, "email_verified": True} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        headers = {name: value for name, value in ({"kid": self.key_id} | (header or {})).items() if value}
        return jwt.PyJWS().encode(payload.encode(), self.key, self.algorithm, headers)


@contextmanager
def running(folder: Path) -> Iterator[Issuer]:
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            issuer.requests.append(self.path)
            body = json.dumps(issuer.pages.get(self.path)).encode()
            self.send_response(503 if issuer.down else 200 if self.path in issuer.pages else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    authority = certificates.new_authority("test issuer")
    pair = certificates.issue(authority, certificates.Subject("issuer", server=True))
    (folder / "issuer-ca.crt").write_text(authority.certificate)
    (folder / "issuer.pem").write_text(pair.certificate + pair.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "issuer.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        issuer = Issuer(f"https://127.0.0.1:{server.server_port}", folder / "issuer-ca.crt")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()
