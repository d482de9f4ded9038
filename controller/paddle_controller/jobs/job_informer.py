"""A cache of every job with its pods and its Service. A job is validated once for each change of its spec."""

import asyncio
import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from paddle_controller.base.settings import Settings
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.informers.runtime_class_informer import RuntimeClassInformer
from paddle_controller.jobs import mount_access, pod_state, resize
from paddle_controller.jobs.dependency_tracker import DependencyTracker
from paddle_controller.jobs.observed import ObservedJob
from paddle_controller.jobs.pod_state import PodState
from paddle_controller.jobs.success_recorder import SuccessRecorder
from paddle_controller.jobs.sweep_slots import SweepSlots
from paddle_controller.scheduler.model import Decision, JobKey
from paddle_core import job_images, job_spec, names
from paddle_core.job_spec import JobSpec
from paddle_core.kube.api import Api, Object
from paddle_core.kube.informer import Informer, key_of
from paddle_core.limits import JobLimits
from paddle_core.problems import Problem
from paddle_core.training_job import TrainingJob

logger = logging.getLogger(__name__)

_SHOWN_PROBLEMS = 3


@dataclass(frozen=True)
class CachedJob:
    """A job and the result of validating it. `ObservedJob` describes the fields.

    Use this `spec` rather than `job.spec`, which would validate the job again after each change of status.
    """

    job: TrainingJob
    spec: JobSpec | None
    validation_errors: str = ""
    limit_violations: str = ""
    pods_forbidden: bool = False


class JobInformer:
    def __init__(
        self, api: Api, limits: LimitsInformer, successes: SuccessRecorder, settings: Settings
    ) -> None:
        self.cache: dict[JobKey, CachedJob] = {}
        # The pods of each job, by name.
        self.pods: defaultdict[JobKey, dict[str, PodState]] = defaultdict(dict)
        # The pending jobs that the storage quota holds back. The reconciler writes this.
        self.storage_holds: dict[JobKey, Decision] = {}
        # Each listener is called with the key of a job that has changed, or whose pod or Service has.
        self.listeners: list[Callable[[JobKey], None]] = []
        # Whether a name is a tenant's, whose home a job may mount. The manager sets this.
        self.has_home: Callable[[str], bool] = lambda _: False
        self.job_watch = Informer(api, names.jobs_path(), self._on_job_change)
        self.pod_watch = Informer(api, "/api/v1/pods", self._on_pod_change, labelSelector=names.JOB_LABEL)
        self.service_watch = Informer(
            api, "/api/v1/services", self._on_service_change, labelSelector=names.JOB_LABEL
        )
        self.runtime_classes = RuntimeClassInformer(api, settings.pods)
        self.informers = [self.job_watch, self.pod_watch, self.service_watch, *self.runtime_classes.informers]
        self.dependencies = DependencyTracker(successes, self._notify)
        self._sweep_slots = SweepSlots(self.dependencies.is_held, self._notify)
        self._last_disrupted: dict[JobKey, PodState] = {}
        self._limits = limits
        self._settings = settings
        limits.listeners.append(self._revalidate_jobs)
        self.runtime_classes.listeners.append(self._revalidate_jobs)

    def observe(self, key: JobKey) -> ObservedJob:
        cached, limits = self.cache[key], self._limits.current.of(key[0]).job
        job, spec = cached.job, cached.spec and self.runtime_classes.add_scheduling(cached.spec)
        return ObservedJob(
            now=time.time(),
            uid=job.uid,
            status=job.status,
            spec=spec and resize.apply_limit(spec, job.status, limits.trainers),
            validation_errors=cached.validation_errors,
            limit_violations=cached.limit_violations,
            pods_forbidden=cached.pods_forbidden,
            mount_denial=mount_access.find_denial(spec, limits, self.has_home) if spec else "",
            run_limit_seconds=limits.run_seconds,
            storage_hold=self.storage_holds.get(key),
            dependencies=self.dependencies.check(job),
            has_sweep_slot=self._sweep_slots.has_slot(key),
            deleting=job.deleting,
            pods=tuple(self.pods.get(key, {}).values()),
            last_disrupted=self._last_disrupted.get(key),
            bind_seconds=self._settings.bind_seconds,
            cooldown_seconds=self._settings.cooldown_seconds,
        )

    def recheck_mounts(self) -> None:
        for key, cached in self.cache.items():
            if cached.spec and cached.spec.mounts and not cached.job.status.is_finished:
                self._notify(key)

    def _notify(self, key: JobKey) -> None:
        for listener in self.listeners:
            listener(key)

    def _revalidate_jobs(self) -> None:
        for cached in list(self.cache.values()):
            if not cached.job.status.is_finished:
                self._on_job_change(None, cached.job.manifest)

    def _on_job_change(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        cached = self.cache.pop(key, None)
        if not new:
            self._last_disrupted.pop(key, None)
        try:
            if new:
                job = TrainingJob.read(new)
                limits = self._limits.current.of(job.namespace).job
                if old and cached and _is_still_valid(cached, job, limits):
                    self.cache[key] = replace(cached, job=job)
                else:
                    self.cache[key] = validate_job(job, limits)
        except Exception:
            # One job must not stop the others, whatever was written into it.
            logger.exception("passing over the job %s/%s, which cannot be read", *key)
        self._update_holds(key, cached, self.cache.get(key))
        self._notify(key)

    def _update_holds(self, key: JobKey, old: CachedJob | None, new: CachedJob | None) -> None:
        job, spec = (new.job, new.spec) if new else (None, None)
        self.dependencies.update(old.job if old else None, job)
        self._sweep_slots.update(key, job, spec)
        if self._sweep_slots.has_changes:
            # A list of jobs arrives in one go, so this runs only when all of it has been taken in.
            asyncio.get_running_loop().call_soon(self._sweep_slots.grant)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        changed_jobs = []
        if old:
            changed_jobs.append(key := _job_key_of_pod(old))
            pod = self.pods[key].pop(old["metadata"]["name"], None)
            if not new and pod and pod.disruption and key in self.cache:
                self._last_disrupted[key] = pod
            if not self.pods[key]:
                del self.pods[key]
        if new:
            changed_jobs.append(key := _job_key_of_pod(new))
            self.pods[key][new["metadata"]["name"]] = pod_state.read(new)
            # A pod's object is large, and all that matters in it has been read.
            new["spec"] = new["status"] = {}
        # Listeners are called only at the end, because in between an updated pod would seem to be gone.
        for key in dict.fromkeys(changed_jobs):
            self._notify(key)

    def _on_service_change(self, old: Object | None, new: Object | None) -> None:
        self._notify(key_of(new or old or {}))


def _job_key_of_pod(pod: Object) -> JobKey:
    return pod["metadata"]["namespace"], pod["metadata"]["labels"][names.JOB_LABEL]


def _is_still_valid(cached: CachedJob, job: TrainingJob, limits: JobLimits) -> bool:
    """Whether the last validation holds. A change of phase can give the job another default image."""
    if (cached.job.uid, cached.job.generation) != (job.uid, job.generation):
        return False
    return cached.spec is None or cached.spec.image == job_images.resolve(job, limits)


def validate_job(job: TrainingJob, limits: JobLimits) -> CachedJob:
    """Validate a stored job again, since it may have been written past the proxy or under other limits."""
    limits = job_images.pin(limits, job.status)
    # Most jobs pass this first check, which includes the other two.
    violations = job.validate(limits)
    if violations and job.problems:
        return CachedJob(job, None, validation_errors=_describe(job.problems))
    spec = job_spec.read(job.manifest)
    return CachedJob(
        job,
        replace(
            spec,
            image=job_images.resolve(job, limits),
            # A job that already runs is not stopped for being over these limits, but gains nothing by it.
            priority=min(spec.priority, limits.max_priority),
            grace_seconds=min(spec.grace_seconds, limits.grace_seconds),
        ),
        limit_violations=_describe(violations),
        pods_forbidden=bool(violations and job.validate(replace(limits, trainers=sys.maxsize))),
    )


def _describe(problems: Sequence[Problem]) -> str:
    return "; ".join(problem.describe() for problem in problems[:_SHOWN_PROBLEMS])
