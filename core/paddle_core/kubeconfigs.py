"""Builds kubeconfigs that point at the proxy."""

import base64
from typing import Any
from urllib.parse import urlsplit

from paddle_core import yaml_writer

# This extension marks a context as ours, so that paddlectl never uses another cluster's credentials.
EXTENSION = "paddlepaddle.org/proxy"
PLUGIN_API = "client.authentication.k8s.io/v1"


def build(server: str, ca: str | None, user: str, token: str) -> dict[str, Any]:
    """Build a kubeconfig with one context, in the user's namespace. `ca` is PEM, or None for a public CA."""
    url = urlsplit(server)
    cluster_name = "paddle-" + url.netloc.replace(":", "-") + url.path.rstrip("/").replace("/", "-")
    name = f"{user}@{cluster_name}"
    cluster = {"server": server}
    if ca:
        cluster["certificate-authority-data"] = base64.b64encode(ca.encode()).decode()
    context = {
        "cluster": cluster_name,
        "user": name,
        "namespace": user,
        "extensions": [{"name": EXTENSION, "extension": {"format": 1}}],
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster_name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": context}],
        "current-context": name,
    }


def build_with_plugin(server: str, ca: str | None, user: str, namespace: str) -> dict[str, Any]:
    """Build a kubeconfig that holds no secret, and asks paddlectl for the token of a single sign-on."""
    config = build(server, ca, user, "")
    config["users"][0]["user"] = {
        "exec": {
            "apiVersion": PLUGIN_API,
            "command": "paddlectl",
            "args": ["credential", "--server", server, "--user", user],
            "interactiveMode": "Never",
            "installHint": "This kubeconfig needs paddlectl on your PATH. Install PaddleCloud's client.",
        }
    }
    context = config["contexts"][0]["context"]
    if namespace:
        context["namespace"] = namespace
    else:
        del context["namespace"]
    return config


def plugin_account(user_entry: dict[str, Any]) -> tuple[str, str] | None:
    """Return the server and the user for which a kubeconfig's `user` asks paddlectl, if it does."""
    match (user_entry.get("exec") or {}).get("args"):
        case ["credential", "--server", str(server), "--user", str(user)]:
            return server, user
    return None


def render(server: str, ca: str | None, user: str, token: str) -> str:
    return yaml_writer.dump(build(server, ca, user, token))
