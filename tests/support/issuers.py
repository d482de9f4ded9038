"""An OIDC issuer on loopback, over TLS: discovery, keys, ID tokens with any claims, and the code flow."""

import base64
import hashlib
import itertools
import json
import secrets
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote_plus, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from paddle_sandbox import pki

AUDIENCE = "paddlecloud"
CLIENT, CLIENT_SECRET = "paddle-console", "the client's secret"
DISCOVERY = "/.well-known/openid-configuration"


class Issuer:
    """`pages` maps each path to its response, and a test may change it. `requests` lists requested paths."""

    def __init__(self, url: str, ca_file: Path) -> None:
        self.url, self.ca_file = url, ca_file
        self.down = False
        self.requests: list[str] = []
        self.pages: dict[str, Any] = {DISCOVERY: {"issuer": url, "jwks_uri": f"{url}/keys"}}
        self.pages[DISCOVERY] |= {
            "authorization_endpoint": f"{url}/ask?realm=a",
            "token_endpoint": f"{url}/token",
        }
        # The claims that the next code flow puts in its ID token.
        self.visitor: dict[str, Any] = {}
        # The status and body for a POST to each path, in place of the code flow's. `posts` lists the forms.
        self.answers: dict[str, tuple[int, Any]] = {}
        self.posts: list[dict[str, str]] = []
        self._codes: dict[str, dict[str, str]] = {}
        self._ids = itertools.count(1)
        self.rotate()

    @property
    def arguments(self) -> list[str]:
        """The options that make `paddle-proxy serve` trust this issuer."""
        return [f"--oidc-issuer={self.url}", f"--oidc-audience={AUDIENCE}", f"--oidc-ca-file={self.ca_file}"]

    @property
    def console_arguments(self) -> list[str]:
        (file := self.ca_file.with_name("client-secret")).write_text(f"{CLIENT_SECRET}\n")
        return [*self.arguments, f"--oidc-client-id={CLIENT}", f"--oidc-client-secret-file={file}"]

    def offer_device_flow(self, **claims: Any) -> None:
        """Makes the device flow, and any other grant, end at once with an ID token that has these claims."""
        self.pages[DISCOVERY]["device_authorization_endpoint"] = f"{self.url}/device"
        codes = {"device_code": "the-device-code", "user_code": "WDJB-MJHT", "expires_in": 600}
        self.answers["/device"] = 200, codes | {"verification_uri": f"{self.url}/activate"}
        tokens = {"id_token": self.token(**claims), "access_token": "access", "refresh_token": "refresh"}
        self.answers["/token"] = 200, tokens

    def consent(self, address: str) -> str:
        """Approves the authorization request at this URL, and returns the URL to redirect the browser to."""
        query = dict(parse_qsl(address.partition("?")[2]))
        wanted = {"realm": "a", "response_type": "code", "client_id": CLIENT, "code_challenge_method": "S256"}
        assert wanted.items() <= query.items() and "openid" in query["scope"].split()
        self._codes[code := secrets.token_urlsafe()] = query
        return (
            f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state'], 'iss': self.url})}"
        )

    def exchange(self, form: dict[str, str], authorization: str | None) -> tuple[int, dict[str, str]]:
        query = self._codes.pop(form["code"], None)
        basic = base64.b64encode(f"{CLIENT}:{quote_plus(CLIENT_SECRET)}".encode()).decode()
        if "client_secret_post" in self.pages[DISCOVERY].get("token_endpoint_auth_methods_supported", ()):
            known = (form.get("client_id"), form.get("client_secret")) == (CLIENT, CLIENT_SECRET)
        else:
            known = authorization == f"Basic {basic}"
        if not known:
            return 401, {"error": "invalid_client"}
        challenge = base64.urlsafe_b64encode(
            hashlib.sha256(form["code_verifier"].encode()).digest()
        ).decode()[:-1]
        if not query or (challenge, form["redirect_uri"]) != (query["code_challenge"], query["redirect_uri"]):
            return 400, {"error": "invalid_grant", "error_description": form["code"]}
        return 200, {"id_token": self.token(**{"aud": CLIENT, "nonce": query["nonce"]} | self.visitor)}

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
        """Returns an ID token that lasts ten minutes. A claim or header whose value is None is left out."""
        now = int(time.time())
        defaults = {"iss": self.url, "aud": AUDIENCE, "sub": "1234", "iat": now, "exp": now + 600}
        claims = defaults | {"email": email, "email_verified": True} | claims
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        headers = {name: value for name, value in ({"kid": self.key_id} | (header or {})).items() if value}
        return jwt.PyJWS().encode(payload.encode(), self.key, self.algorithm, headers)


@contextmanager
def running(folder: Path) -> Iterator[Issuer]:
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            issuer.requests.append(self.path)
            if self.path.startswith("/ask?"):
                self.answer(302, None, Location=issuer.consent(self.path))
            else:
                self.answer(200 if self.path in issuer.pages else 404, issuer.pages.get(self.path))

        def do_POST(self) -> None:
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            issuer.posts.append(form)
            answer = issuer.answers.get(self.path) or issuer.exchange(form, self.headers["Authorization"])
            self.answer(*answer)

        def answer(self, status: int, value: Any, **headers: str) -> None:
            body = json.dumps(value).encode()
            self.send_response(503 if issuer.down else status)
            for name, text in headers.items():
                self.send_header(name, text)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    authority = pki.new_authority("test issuer")
    pair = pki.issue(authority, pki.Subject("issuer", server=True))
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
