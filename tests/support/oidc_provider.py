"""The certified npm package `oidc-provider`, on loopback over TLS. A test that uses it is marked `heavy`.

It keeps the package's defaults: `email` and `groups` are only in UserInfo, and refresh tokens rotate.
"""

import hashlib
import json
import os
import re
import shutil
import ssl
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin

from paddle_sandbox import packages, pki, processes
from tests.support.waiting import eventually

# The package needs Node.js 22, and Debian 12 has 18.
NODE = packages.PackageSet("node", ("nodejs ==22.13.0",))
CLI_CLIENT = "paddlectl"
CONSOLE_CLIENT, CONSOLE_SECRET = "paddle-console", "the-console-secret"
# These two are set up as Google's are: each has a secret, and only one flow.
DESKTOP_CLIENT, DEVICE_CLIENT, NATIVE_SECRET = "desktop", "device", "the-native-secret"

_SOURCE = Path(__file__).with_name("oidc_server")
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_NATIVE = {"application_type": "native", "redirect_uris": ["http://127.0.0.1/callback"]}
_CLIENTS = [
    {
        "client_id": CONSOLE_CLIENT,
        "client_secret": CONSOLE_SECRET,
        "redirect_uris": ["https://127.0.0.1/console/oidc/callback"],
    },
    _NATIVE
    | {
        "client_id": CLI_CLIENT,
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token", _DEVICE_GRANT],
    },
    _NATIVE
    | {
        "client_id": DESKTOP_CLIENT,
        "client_secret": NATIVE_SECRET,
        "grant_types": ["authorization_code", "refresh_token"],
    },
    _NATIVE
    | {
        "client_id": DEVICE_CLIENT,
        "client_secret": NATIVE_SECRET,
        "response_types": [],
        "grant_types": ["refresh_token", _DEVICE_GRANT],
    },
]


class _KeepEveryResponse(urllib.request.HTTPErrorProcessor):
    def http_response(self, request, response):
        return response

    https_response = http_response


class OidcProvider:
    """A person's login is also their subject."""

    def __init__(self, folder: Path) -> None:
        self.url = ""
        self.ca_file = folder / "provider-ca.crt"
        self._folder = folder
        self._settings: dict[str, Any] = {"clients": _CLIENTS, "people": {}, "callbacks": []}
        self._save()

    @property
    def arguments(self) -> list[str]:
        """The options of `paddle-proxy serve` for `paddlectl login --sso` and for bearer ID tokens."""
        return [
            f"--oidc-issuer={self.url}",
            f"--oidc-audience={CLI_CLIENT}",
            f"--oidc-ca-file={self.ca_file}",
        ]

    def console_arguments(self, public_url: str) -> list[str]:
        """Registers the console of the proxy at this URL, and returns `arguments` with the console's own."""
        self._settings["callbacks"].append(f"{public_url}/console/oidc/callback")
        self._save()
        (file := self._folder / "console-secret").write_text(f"{CONSOLE_SECRET}\n")
        client = [f"--oidc-client-id={CONSOLE_CLIENT}", f"--oidc-client-secret-file={file}"]
        return [*self.arguments, *client, f"--public-url={public_url}"]

    def set_person(self, login: str, **claims: Any) -> None:
        """Adds a person, or changes some of their claims. A claim whose value is None is left out."""
        new = {"email": f"{login}@example.com", "email_verified": True, "groups": []}
        merged = self._settings["people"].get(login, new) | claims
        self._settings["people"][login] = {name: value for name, value in merged.items() if value is not None}
        self._save()

    def remove_person(self, login: str) -> None:
        del self._settings["people"][login]
        self._save()

    def sign_in(self, url: str, login: str) -> str:
        """Opens an authorization URL or a complete verification URL in a new session, and fills in its forms.

        Returns the URL outside the provider to which the browser is sent, without opening it. The device flow
        has none, so there it returns the heading of the last page.
        """
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=self.ca_file.read_text())),
            urllib.request.HTTPCookieProcessor(),
            _KeepEveryResponse(),
        )
        form = None
        for _ in range(20):
            if not url.startswith(f"{self.url}/"):
                return url
            with opener.open(url, form, timeout=30) as response:
                page, location = response.read().decode(), response.headers["Location"]
            if location:
                url, form = urljoin(url, location), None
            elif "<form" in page:
                fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
                action = re.search(r'action="([^"]+)"', page)
                url, form = action[1] if action else url, urlencode(fields or {"login": login}).encode()
            else:
                heading = re.search("<h1>(.*)</h1>", page)
                assert heading, page
                return heading[1]
        raise AssertionError("the provider keeps redirecting")

    def deny(self, url: str) -> str:
        """Does as `sign_in` does, for someone whom the provider turns away with `access_denied`."""
        return self.sign_in(url, "")

    def _save(self) -> None:
        (draft := self._folder / "provider.json.new").write_text(json.dumps(self._settings))
        draft.replace(self._folder / "provider.json")


@contextmanager
def running(folder: Path) -> Iterator[OidcProvider]:
    programs = packages.fetch(NODE, print)
    script = _install(programs) / "server.js"
    provider = OidcProvider(folder)
    authority = pki.new_authority("test provider")
    pair = pki.issue(authority, pki.Subject("provider", server=True))
    provider.ca_file.write_text(authority.certificate)
    (folder / "provider.pem").write_text(pair.certificate + pair.key)
    log = folder / "provider.log"
    command = processes.tied_to_parent([str(programs / "node"), str(script), str(folder)])
    with processes.spawn(command, log) as process:

        def read_url() -> str:
            if process.poll() is not None:
                raise RuntimeError(f"the provider ended:\n{log.read_text()}")
            return "".join(re.findall(r"listening at (\S+)\n", log.read_text()))

        try:
            provider.url = eventually(read_url)
            yield provider
        finally:
            process.kill()


def _install(programs: Path) -> Path:
    """Returns the folder of the script and its packages. Only the first call uses the network."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(_SOURCE.iterdir()))).hexdigest()
    prefix = packages.cache_dir() / f"oidc-provider-{digest[:8]}"
    with processes.locked(prefix.with_name(f"{prefix.name}.lock"), "another download to finish", print):
        if not (prefix / packages.COMPLETE).exists():
            shutil.copytree(_SOURCE, prefix, dirs_exist_ok=True)
            subprocess.run(
                [programs / "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"],
                cwd=prefix,
                env=os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
                check=True,
            )
            (prefix / packages.COMPLETE).touch()
    return prefix
