"""The RBAC ceiling, which is the most that the cluster's RBAC lets any tenant do.

The API server enforces it. The proxy reads it only so that it never promises more.
"""

from dataclasses import dataclass

from paddle_core import names
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer
from paddle_proxy.base.calls import Resource, granted_by


@dataclass(frozen=True)
class Ceiling:
    rules: list[Object]

    @property
    def groups(self) -> set[str]:
        return {group for rule in self.rules for group in rule.get("apiGroups", ())}

    def allows(self, resource: Resource, verb: str) -> bool:
        resource = granted_by(resource)
        spellings = {"*", resource.plural}
        if resource.subresource:
            spellings = {"*", f"{resource.plural}/{resource.subresource}", f"*/{resource.subresource}"}
        return any(
            {"*", verb}.intersection(rule.get("verbs", ()))
            and {"*", resource.group}.intersection(rule.get("apiGroups", ()))
            and spellings.intersection(rule.get("resources", ()))
            and not rule.get("resourceNames")
            for rule in self.rules
        )


class CeilingWatcher:
    def __init__(self, api: Api) -> None:
        self.current = Ceiling([])
        self.informer = Informer(
            api,
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            self._on_event,
            fieldSelector=f"metadata.name={names.TENANT_IDENTITY}",
        )

    def _on_event(self, _: Object | None, role: Object | None) -> None:
        self.current = Ceiling((role or {}).get("rules") or [])
