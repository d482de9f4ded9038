"""Which proxy to talk to, and as whom."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from paddle_core import kubeconfigs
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
    """As in kubectl, the first file to define a name wins."""
    entries: dict[tuple[str, str], tuple[dict[str, Any], Path]] = {}
    current, source = "", ", ".join(map(str, paths))
    try:
        for path in paths:
            config = yaml.safe_load(path.read_bytes()) or {}
            current = current or config.get("current-context", "")
            for kind in ("cluster", "user", "context"):
                for entry in config.get(f"{kind}s") or ():
                    entries.setdefault((kind, entry["name"]), (entry[kind], path.parent))
        contexts = {name: entry for (kind, name), (entry, _) in entries.items() if kind == "context"}
        ours = [name for name, context in contexts.items() if _is_ours(context)]
        if current not in ours and len(ours) > 1:
            raise Failure(f"choose one of {', '.join(ours)} with `kubectl config use-context`")
        if not ours and not named:
            return None
        context = contexts[current if current in ours or not ours else ours[0]]
        return _build(context, entries["cluster", context["cluster"]], entries["user", context["user"]])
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
        ca = (cluster[1] / file).read_text()
    token = user[0].get("token") or (
        user[0].get("tokenFile") and (user[1] / user[0]["tokenFile"]).read_text()
    )
    if not token or not (token := token.strip()).isascii() or not token.isprintable():
        raise NotSignedIn("the kubeconfig holds no token; paddlectl needs one that points at the proxy")
    return Settings(cluster[0]["server"].rstrip("/"), ca, str(context.get("namespace") or ""), token)
