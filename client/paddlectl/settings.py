"""Which proxy to talk to, and as whom."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from paddle_core import kubeconfigs, names
from paddle_core.problems import quote
from paddlectl.errors import Failure, NotSignedIn


@dataclass(frozen=True)
class Settings:
    server: str
    # PEM text, or None for the system's public CAs.
    ca: str | None
    namespace: str
    token: str = field(repr=False)


def load(kubeconfig: Path | None) -> Settings:
    """Unless a file is named, only a context that our proxy issued is used: no other token is sent."""
    if kubeconfig:
        found = _from_kubeconfigs([kubeconfig], named=True)
    else:
        listed = [Path(one) for one in os.environ.get("KUBECONFIG", "").split(os.pathsep) if one]
        paths = listed or [Path.home() / ".kube" / "config"]
        found = _from_kubeconfigs([path for path in paths if path.exists()], named=False)
    if found is None:
        raise NotSignedIn(
            "no PaddleCloud account is set up here; pass the kubeconfig that your admin gave you"
            " with --kubeconfig or $KUBECONFIG"
        )
    return found


def _from_kubeconfigs(paths: list[Path], *, named: bool) -> Settings | None:
    """As in kubectl, the first file to define a context wins.

    Unlike in kubectl, that file's own cluster and user come first, so that a namesake in another file neither
    gets our token nor gives us its own.
    """
    entries: dict[tuple[str, str], dict[Path, dict[str, Any]]] = {}

    def find(kind: str, name: str, preferred: Path | None = None) -> tuple[dict[str, Any], Path]:
        found = entries[kind, name]
        path = preferred if preferred and preferred in found else next(iter(found))
        return found[path], path

    current, source = "", ", ".join(map(str, paths))
    try:
        for path in paths:
            config = yaml.safe_load(path.read_bytes()) or {}
            current = current or config.get("current-context", "")
            for kind in ("cluster", "user", "context"):
                for entry in config.get(f"{kind}s") or ():
                    entries.setdefault((kind, entry["name"]), {}).setdefault(path, entry[kind])
        ours = [name for kind, name in entries if kind == "context" and _is_ours(find(kind, name)[0])]
        if current not in ours and len(ours) > 1:
            raise Failure(f"choose one of {', '.join(ours)} with `kubectl config use-context`")
        if not ours and not named:
            return None
        context, path = find("context", current if current in ours or not ours else ours[0])
        return _build(context, find("cluster", context["cluster"], path), find("user", context["user"], path))
    except OSError as error:
        raise Failure(f"cannot read {error.filename}: {error.strerror}") from None
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError, RecursionError):
        # A parser's own message would quote the file, and so perhaps the token.
        raise Failure(f"{source} is not a kubeconfig with a context, its cluster and its user") from None


def _is_ours(context: dict[str, Any]) -> bool:
    return any(one["name"] == kubeconfigs.EXTENSION for one in context.get("extensions") or ())


def _build(
    context: dict[str, Any], cluster: tuple[dict[str, Any], Path], user: tuple[dict[str, Any], Path]
) -> Settings:
    ca = None
    if encoded := cluster[0].get("certificate-authority-data"):
        ca = base64.b64decode(encoded).decode()
    elif file := cluster[0].get("certificate-authority"):
        ca = (cluster[1].parent / file).read_text()
    token = user[0].get("token") or (
        user[0].get("tokenFile") and (user[1].parent / user[0]["tokenFile"]).read_text()
    )
    if not token or not (token := token.strip()).isascii() or not token.isprintable():
        raise NotSignedIn("the kubeconfig holds no token; paddlectl needs one that points at the proxy")
    if (namespace := str(context.get("namespace") or "")) and not names.is_dns_label(namespace):
        raise Failure(f"the kubeconfig's namespace, {quote(namespace)}, is not a valid name")
    return Settings(cluster[0]["server"].rstrip("/"), ca, namespace, token)
