"""Runs a kubeconfig's exec credential plugin, such as kubelogin, as kubectl would."""

import base64
import dataclasses
import json
import os
import subprocess

from paddlecloud.config import token_file
from paddlecloud.config.settings import Settings
from paddlecloud.errors import NotSignedIn

# This leaves time for a person to sign in with a browser.
_SECONDS = 300


def run(settings: Settings, *, has_terminal: bool) -> Settings:
    """Return the settings with the plugin's token or certificate.

    The plugin's output is secret, so no error quotes it.
    """
    assert settings.plugin
    plugin, mode = settings.plugin, settings.plugin.get("interactiveMode")
    who = f"the credential plugin {plugin['command']}"
    interactive = mode != "Never" and has_terminal
    if mode == "Always" and not interactive:
        raise NotSignedIn(f"{who} needs a terminal")
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        ca = (
            {"certificate-authority-data": base64.b64encode(settings.ca.encode()).decode()}
            if settings.ca
            else {}
        )
        spec["cluster"] = {"server": settings.server, **ca}
    kind = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential"}
    variables = {variable["name"]: variable["value"] for variable in plugin["env"]}
    try:
        result = subprocess.run(
            [plugin["command"], *plugin["args"]],
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(kind | {"spec": spec})},
            timeout=_SECONDS,
            check=False,
        )
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or "its arguments or variables are not valid"
        raise NotSignedIn(f"cannot run {who}: {why}. {plugin.get('installHint') or ''}".strip()) from None
    except subprocess.TimeoutExpired:
        raise NotSignedIn(f"{who} did not finish within {_SECONDS // 60} minutes") from None
    if result.returncode:
        raise NotSignedIn(f"{who} failed with status {result.returncode}")
    try:
        answer = json.loads(result.stdout)
        status = answer["status"]
        token, pair = (
            status.get("token") or "",
            (status.get("clientCertificateData"), status.get("clientKeyData")),
        )
        identity = "\n".join(pair).encode() if any(pair) else b""
        if not kind.items() <= answer.items() or not (token_file.is_sendable(token) if token else identity):
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NotSignedIn(
            f"{who} printed no ExecCredential of {kind['apiVersion']} with a token or a certificate"
        ) from None
    return dataclasses.replace(settings, token=token, identity=identity or settings.identity)
