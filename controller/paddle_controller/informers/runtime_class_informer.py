"""A cache of the RuntimeClasses that jobs' pods get.

The API server adds a class's node selector, tolerations and overhead to each pod. Our scheduler must count
with them beforehand, or it would admit jobs that kube-scheduler cannot place.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from paddle_controller.base.pod_settings import PodSettings
from paddle_core.compute_resources import Amounts
from paddle_core.job_spec import JobSpec, Placement, Role, Toleration
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer, key_of

_PATH = "/apis/node.k8s.io/v1/runtimeclasses"


class RuntimeClassInformer:
    def __init__(self, api: Api, settings: PodSettings) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._informer = Informer(api, _PATH, self._on_change)
        self.informers = [self._informer] if settings.runtime_classes else []
        self._settings = settings

    def placement_for(self, requested: Collection[str]) -> Placement:
        """The selector and the tolerations that a pod gets if it asks for these resources."""
        scheduling = self._class_for(requested).get("scheduling", {})
        # A toleration that expires is left to the API server, since a copy of it would not expire.
        lasting = (one for one in scheduling.get("tolerations", ()) if "tolerationSeconds" not in one)
        return Placement(
            tuple(sorted(scheduling.get("nodeSelector", {}).items())),
            tuple(Toleration(**{"key": ""} | fields) for fields in lasting),
        )

    def add_scheduling(self, spec: JobSpec) -> JobSpec:
        """Add the selector and the tolerations of each role's class to the job's own."""
        if not self.informers:
            return spec
        return replace(
            spec, trainer=self._add_placement(spec.trainer), pserver=self._add_placement(spec.pserver)
        )

    def _add_placement(self, role: Role) -> Role:
        own, added = role.placement, self.placement_for(role.requests.write())
        # A label with two values stays twice, so that the pod matches no node.
        selector, tolerations = added.selector + own.selector, own.tolerations + added.tolerations
        return replace(
            role, placement=Placement(tuple(dict.fromkeys(selector)), tuple(dict.fromkeys(tolerations)))
        )

    def add_overhead(self, spec: JobSpec) -> JobSpec:
        """Raise the requests to what nodes and quotas are charged. The result is not for building pods."""
        if not self.informers:
            return spec
        trainer, pserver = (
            replace(role, requests=role.requests + self._overhead_of(role))
            for role in (spec.trainer, spec.pserver)
        )
        return replace(spec, trainer=trainer, pserver=pserver)

    def _overhead_of(self, role: Role) -> Amounts:
        return Amounts.read(self._class_for(role.requests.write()).get("overhead", {}).get("podFixed", {}))

    def _class_for(self, requested: Collection[str]) -> Object:
        """A missing class adds nothing. The API server refuses the pods, and the job's status says why."""
        return self._informer.objects.get(("", self._settings.runtime_class_for(requested)), {})

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        if key_of(new or old or {})[1] in self._settings.runtime_classes.values():
            for listener in self.listeners:
                listener()
