"""Definitions that stand in for other projects' CRDs, which no package offers. Each takes any spec."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tests.support.people import Person

TRAEFIK = [
    f"traefik.io/v1alpha1/{kind}"
    for kind in (
        "IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "Middleware", "MiddlewareTCP",
        "ServersTransport", "ServersTransportTCP", "TLSOption", "TLSStore", "TraefikService",
    )
]  # fmt: skip
GATEWAY_API = [
    *(
        f"gateway.networking.k8s.io/v1/{kind}"
        for kind in ("BackendTLSPolicy", "Gateway", "GatewayClass", "GRPCRoute", "HTTPRoute", "TLSRoute")
    ),
    "gateway.networking.k8s.io/v1beta1/ReferenceGrant",
]


def _define(name: str) -> dict[str, Any]:
    group, version, kind = name.split("/")
    irregular = {"BackendTLSPolicy": "backendtlspolicies", "GatewayClass": "gatewayclasses"}
    plural = irregular.get(kind, f"{kind.lower()}s")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            # The API server demands this of a group under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": schema}],
        },
    }


@contextlib.contextmanager
def installed(cluster: Person, names: Sequence[str], real: Path | None = None) -> Iterator[None]:
    """Each name is GROUP/VERSION/KIND. `real` is a folder of definitions to use instead."""
    source = f"--filename={real or '-'}"
    stand_ins = {"apiVersion": "v1", "kind": "List", "items": [*map(_define, names)]}
    cluster.kubectl("create", "--validate=false", source, input=stand_ins)
    try:
        cluster.kubectl("wait", "--for=condition=Established", "--timeout=50s", source, input=stand_ins)
        yield
    finally:
        cluster.kubectl("delete", source, input=stand_ins)
