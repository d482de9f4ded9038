"""A cache of every job and its pods. Each job is validated and parsed once for each change."""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from paddle_controller.jobs import pod_state, resize
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import Pod
from paddle_controller.limits_informer import LimitsInformer
from paddle_controller.scheduler.model import Decision
from paddle_controller.settings import Settings
from paddle_core import job_spec, job_status, names, validation
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Status
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer, Key, key_of
from paddle_core.limits import JobLimits

logger = logging.getLogger(__name__)

_SHOWN_FAULTS = 3


@dataclass(frozen=True)
class CachedJob:
    item: Object
    status: Status
    job: JobSpec | None
    faults: str
    excesses: str
    # The job exceeds a limit other than the one on the number of trainers.
    forbidden: bool = False

    @property
    def created(self) -> int:
        return job_status.parse_time(self.item["metadata"]["creationTimestamp"])


class JobInformer:
    def __init__(self, api: Api, limits: LimitsInformer, settings: Settings) -> None:
        self.records: dict[Key, CachedJob] = {}
        self.pods: defaultdict[Key, dict[str, Pod]] = defaultdict(dict)
        # The waiting jobs whose homes are over the storage quota. The reconciler writes this.
        self.storage: dict[Key, Decision] = {}
        # Each is told the key of a job that has changed, or whose pod or Service has.
        self.listeners: list[Callable[[Key], None]] = []
        self.jobs_informer = Informer(api, names.jobs_path(), self._job_changed)
        self.pods_informer = Informer(api, "/api/v1/pods", self._pod_changed, labelSelector=names.JOB_LABEL)
        self.services = Informer(
            api, "/api/v1/services", self._service_changed, labelSelector=names.JOB_LABEL
        )
        self.informers = [self.jobs_informer, self.pods_informer, self.services]
        self._limits = limits
        self._settings = settings
        limits.listeners.append(self._limits_changed)

    def observed(self, key: Key) -> ObservedJob:
        record = self.records[key]
        metadata, limits = record.item["metadata"], self._limits.current.of(key[0]).job
        return ObservedJob(
            now=time.time(),
            uid=metadata["uid"],
            status=record.status,
            job=record.job and resize.apply_limit(record.job, record.status, limits.trainers),
            faults=record.faults,
            excesses=record.excesses,
            storage=self.storage.get(key),
            run_limit=limits.run_seconds,
            deleting="deletionTimestamp" in metadata,
            pods=tuple(self.pods.get(key, {}).values()),
            bind_seconds=self._settings.bind_seconds,
            cooldown_seconds=self._settings.cooldown_seconds,
            forbidden=record.forbidden,
        )

    def _tell(self, key: Key) -> None:
        for listener in self.listeners:
            listener(key)

    def _limits_changed(self) -> None:
        for record in list(self.records.values()):
            if not record.status.is_finished:
                self._job_changed(None, record.item)

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        held = self.records.pop(key, None)
        try:
            if new and old and held and _same_spec(old, new):
                self.records[key] = replace(held, item=new, status=job_status.read(new))
            elif new:
                self.records[key] = _check(new, self._limits.current.of(key[0]).job)
        except Exception:
            # One job, however it was written, must not stop the others.
            logger.exception("passing over the job %s/%s, which cannot be read", *key)
        self._tell(key)

    def _pod_changed(self, old: Object | None, new: Object | None) -> None:
        """Listeners are told only at the end. In between, a pod that was updated would seem to be gone."""
        keys = []
        for item in filter(None, (old, new)):
            keys.append(key := (key_of(item)[0], item["metadata"]["labels"][names.JOB_LABEL]))
            if item is new:
                self.pods[key][key_of(item)[1]] = pod_state.read(item)
                # All that matters of it has been read, and a pod is large.
                item["spec"] = item["status"] = {}
            else:
                self.pods[key].pop(key_of(item)[1], None)
                if not self.pods[key]:
                    del self.pods[key]
        for key in dict.fromkeys(keys):
            self._tell(key)

    def _service_changed(self, old: Object | None, new: Object | None) -> None:
        self._tell(key_of(new or old or {}))


def _same_spec(old: Object, new: Object) -> bool:
    return all(old["metadata"][field] == new["metadata"][field] for field in ("uid", "generation"))


def _check(item: Object, limits: JobLimits) -> CachedJob:
    """The proxy has checked it already, unless it was written past the proxy."""
    metadata = {field: item["metadata"][field] for field in ("namespace", "name", "uid")}
    manifest = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata}
    manifest |= {"spec": item["spec"]} if "spec" in item else {}

    def faults(limits: JobLimits | None) -> str:
        return "; ".join(problem.describe() for problem in validation.check(manifest, limits)[:_SHOWN_FAULTS])

    excesses = faults(limits)
    if invalid := excesses and faults(None):
        return CachedJob(item, job_status.read(item), None, invalid, "")
    forbidden = bool(excesses and faults(replace(limits, trainers=sys.maxsize)))
    return CachedJob(item, job_status.read(item), job_spec.read(manifest), "", excesses, forbidden)
