"""The reconciler: asks the state machine for a job's next step, and carries it out against the cluster."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace

from paddle_controller.base.settings import APPLY_QUERY, Settings
from paddle_controller.base.work_queue import WorkQueue
from paddle_controller.jobs import log_archive, pod_builder, pod_state, state_machine, termination
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.log_archive import LogFolder, LogFollowers
from paddle_controller.jobs.node_demand import NodeDemand
from paddle_controller.jobs.observed import ObservedJob, Step
from paddle_controller.jobs.pod_state import PEERS_ANNOTATION, PSERVER, PodState
from paddle_controller.jobs.scheduler_loop import SchedulerLoop
from paddle_controller.jobs.stall_monitor import StallMonitor
from paddle_controller.jobs.storage_quota import StorageQuotaCheck
from paddle_controller.jobs.working_folders import WorkingFolders
from paddle_controller.scheduler.model import JobKey, Resources
from paddle_core import job_images, job_secrets, job_status, log_layout, names
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase, Reason, Status
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Api, ApiError, Object, UnreachableError
from paddle_core.training_job import TrainingJob

logger = logging.getLogger(__name__)

# There are many workers because each spends most of its time waiting, up to 20 s when it copies logs.
_WORKERS = 32
# The figures in a waiting job's message change with every pod in the cluster, so a change to the message
# alone is written at most this often.
_MESSAGE_UPDATE_SECONDS = 5
_SECRET_POLL_SECONDS = 3
_MAX_CREATE_ERROR_LENGTH = 500
_MAX_EVENT_LENGTH = 1000
# The reasons whose Events have the type Warning.
_WARNING_REASONS = frozenset(
    {
        Reason.DEADLINE_EXCEEDED,
        Reason.DEPENDENCY_FAILED,
        Reason.DNS_FAILED,
        Reason.INSTALL_FAILED,
        Reason.INVALID,
        Reason.LOGS_NOT_KEPT,
        Reason.MODEL_FAILED,
        Reason.NEVER_FITS,
        Reason.NO_PROGRESS,
        Reason.NO_WORKING_FOLDER,
        Reason.NOT_BOUND,
        Reason.OUT_OF_MEMORY,
        Reason.OVER_LIMITS,
        Reason.OVER_STORAGE_QUOTA,
        Reason.POD_FAILED,
        Reason.POD_LOST,
        Reason.SNAPSHOT_MISSING,
        Reason.STALLED,
        Reason.START_DEADLINE_EXCEEDED,
    }
)


class JobReconciler:
    def __init__(
        self,
        api: Api,
        jobs: JobInformer,
        scheduler: SchedulerLoop,
        demand: NodeDemand,
        storage_check: StorageQuotaCheck,
        settings: Settings,
        is_tenant: Callable[[str], bool],
    ) -> None:
        self._queue = WorkQueue(self._reconcile, _WORKERS)
        self._api = api
        self._jobs = jobs
        self._scheduler = scheduler
        self._demand = demand
        self._storage_check = storage_check
        self._settings = settings
        self._is_tenant = is_tenant
        self._log_followers = LogFollowers(api)
        self._stalls = StallMonitor(settings.storage_dir, self._queue.add)
        self._working_folders = WorkingFolders(settings, self._queue.add)
        self._create_errors: dict[JobKey, str] = {}
        self._status_written_at: dict[JobKey, float] = {}
        jobs.listeners.append(self._queue.add)
        scheduler.listeners.append(self._queue.add)
        demand.listeners.append(self._queue.add)

    async def run(self) -> None:
        try:
            await self._queue.run()
        finally:
            self._working_folders.close()
            self._stalls.close()
            await self._log_followers.close()

    async def _reconcile(self, key: JobKey) -> None:
        await self._check_storage(key)
        await self._check_working_folder(key)
        if (cached := self._jobs.cache.get(key)) is None:
            # The job is gone, and Kubernetes deletes what it owned.
            self._create_errors.pop(key, None)
            self._status_written_at.pop(key, None)
            self._working_folders.update(key, None)
            self._stalls.forget(key)
            await self._log_followers.finish(key, ())
            return
        job = cached.job
        observed = replace(
            self._jobs.observe(key),
            decision=self._demand.explain(key, self._scheduler.decision(key)),
            create_error=self._create_errors.get(key, ""),
            folder_hold=self._working_folders.hold(job),
        )
        observed = replace(observed, has_stalled=self._stalls.has_stalled(key, observed))
        for pod in observed.attempt_pods:
            if pod.was_refused:
                self._scheduler.avoid_node(pod.node)
        step = state_machine.next_step(observed)
        await self._log_followers.finish(key, observed.pods)
        status = await self._archive_logs(job, observed, step)
        if observed.spec:
            status = job_images.record(job, status, observed.spec.image)
        if delay := self._message_update_delay(key, observed.status, status):
            self._queue.add_after(key, delay)
            return

        # The status is written before it is acted on, so a controller that dies here loses nothing.
        if status.current and not job.deleting:
            job = await self._set_finalizer(job, True)
        job = await self._write_status(job, status)
        self._working_folders.update(key, job)
        for event in step.events:
            await self._record_event(job, event.reason, event.message)
        await self._apply_to_pods(job, observed, replace(step, status=status))
        if status.reason not in (observed.status.reason, Reason.STOPPING):
            await self._record_event(job, status.reason, status.message)
        if not status.current:
            self._create_errors.pop(key, None)
            await self._set_finalizer(job, False)
        if step.expire:
            await self._delete(names.jobs_path(*key), job.uid)

        delays = [step.wake_at - time.time() + 0.01] if step.wake_at else []
        is_starting = status.current and not (status.current.start_time or status.current.ending)
        if is_starting and observed.spec and await self._check_awaited_secrets(observed, observed.spec):
            delays.append(_SECRET_POLL_SECONDS)
        if delays:
            self._queue.add_after(key, min(delays))
        self._scheduler.notify(key)

    async def _check_storage(self, key: JobKey) -> None:
        """Hold back a pending job whose home is over its quota.

        A job that is only restarting is let through, since its own checkpoints may have filled the home.
        """
        cached, hold = self._jobs.cache.get(key), None
        if cached and cached.job.status.phase == Phase.PENDING and not cached.job.status.current:
            hold = await self._storage_check.check(cached.job.namespace)
        if hold != self._jobs.storage_holds.pop(key, None):
            self._scheduler.notify(key)
        if hold:
            self._jobs.storage_holds[key] = hold

    async def _check_working_folder(self, key: JobKey) -> None:
        """Look for the working folder of a job that this step is about to admit."""
        cached, decision = self._jobs.cache.get(key), self._scheduler.decision(key)
        if cached and decision and decision.trainers and not cached.job.status.current:
            await self._working_folders.look_before_admission(cached.job)

    # The job's own object.

    def _message_update_delay(self, key: JobKey, old: Status, new: Status) -> float:
        """How long to put off writing a waiting job's status in which only the message has changed."""
        if new.current or new == old or replace(new, message=old.message) != old:
            return 0
        return max(0, self._status_written_at.get(key, 0) + _MESSAGE_UPDATE_SECONDS - time.monotonic())

    async def _set_finalizer(self, job: TrainingJob, is_wanted: bool) -> TrainingJob:
        finalizers = job.manifest["metadata"].get("finalizers", [])
        if (names.FINALIZER in finalizers) == is_wanted:
            return job
        others = [finalizer for finalizer in finalizers if finalizer != names.FINALIZER]
        finalizers = [*others, names.FINALIZER] if is_wanted else others
        patch = {"metadata": {"resourceVersion": job.resource_version, "finalizers": finalizers}}
        path = names.jobs_path(job.namespace, job.name)
        written = await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH)
        # Removing the last finalizer deletes the job, but the response still looks like a stored job.
        if not job.deleting:
            self._jobs.job_watch.offer(written)
        return TrainingJob.read(written)

    async def _write_status(self, job: TrainingJob, status: Status) -> TrainingJob:
        """Store the status. If the job has changed since it was observed, a conflict ends the whole step."""
        fields = job_status.write(status, job.manifest, time.time())
        # An empty status is not written. A new job's first is the scheduler's answer, which is moments away.
        if fields == job.manifest.get("status") or status == Status():
            return job
        path = f"{names.jobs_path(job.namespace, job.name)}/status"
        written = await self._api.call("PUT", path, job.manifest | {"status": fields})
        self._jobs.job_watch.offer(written)
        self._status_written_at[job.namespace, job.name] = time.monotonic()
        return TrainingJob.read(written)

    async def _record_event(self, job: TrainingJob, reason: Reason, message: str) -> None:
        """Record an Event for `kubectl describe`. A failure is only logged: the status says the same."""
        now = job_status.format_time(time.time())
        reference = {"namespace": job.namespace, "name": job.name, "uid": job.uid}
        event = {
            "metadata": {"name": f"{job.name[:200]}.{time.time_ns():x}"},
            "involvedObject": {"apiVersion": names.API_VERSION, "kind": names.KIND, **reference},
            "type": "Warning" if reason in _WARNING_REASONS else "Normal",
            "reason": reason.value,
            "message": message[:_MAX_EVENT_LENGTH],
            "source": {"component": "paddle-controller"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            # A namespace that is being deleted answers 403 to anything new.
            await self._api.unless(403, "POST", _path(job.namespace, "events"), event)
        except (ApiError, UnreachableError) as error:
            logger.warning("cannot record an event for %s/%s: %s", job.namespace, job.name, error)

    # The job's logs.

    def _log_folder(self, job: TrainingJob, observed: ObservedJob) -> LogFolder:
        current = observed.status.current
        pod_count = max(len(observed.attempt_pods), current.trainers + current.pservers if current else 0)
        return LogFolder(self._settings.storage_dir, job.namespace, log_layout.job_folder(job), pod_count)

    async def _archive_logs(self, job: TrainingJob, observed: ObservedJob, step: Step) -> Status:
        """Copy the logs that the step names, and return its status with their folder filled in."""
        if not step.archive_logs or not self._is_tenant(job.namespace):
            return step.status
        folder = self._log_folder(job, observed)
        is_urgent = step.status.preemptions > observed.status.preemptions
        result = await log_archive.archive(self._api, folder, step.archive_logs, is_urgent=is_urgent)
        if result.error:
            message = f"Kept {result.archived} of {len(step.archive_logs)} logs: {result.error}."
            await self._record_event(job, Reason.LOGS_NOT_KEPT, message)
        path = f"{names.home_path(self._settings.datacenter, job.namespace)}/{folder.path}"
        return replace(step.status, logs=path) if result.archived else step.status

    async def _follow_terminating_logs(self, job: TrainingJob, observed: ObservedJob, step: Step) -> None:
        terminating = (*step.delete, *(pod for pod in observed.attempt_pods if pod.deletion_time))
        still_writing = [
            pod
            for pod in terminating
            if pod.job_uid == job.uid and pod.running and pod.peers and not pod.node_unreachable
        ]
        if still_writing and self._is_tenant(job.namespace):
            folder = self._log_folder(job, observed)
            await self._log_followers.follow((job.namespace, job.name), folder, still_writing)

    # The job's pods and its Service.

    async def _apply_to_pods(self, job: TrainingJob, observed: ObservedJob, step: Step) -> None:
        await self._follow_terminating_logs(job, observed, step)
        await asyncio.gather(*(self._delete_pod(job.namespace, pod) for pod in step.delete))
        if not step.status.current:
            await self._delete_service(job)
        elif observed.spec and not step.status.current.ending:
            await self._create_pods(replace(observed, status=step.status), observed.spec, step)
        await asyncio.gather(*(self._release_pod(observed, pod, step) for pod in step.release))

    async def _create_pods(self, observed: ObservedJob, spec: JobSpec, step: Step) -> None:
        key, membership = (spec.namespace, spec.name), observed.membership
        try:
            if not membership.is_single_pod:
                await self._ensure_service(spec)
            secret_index = await self._read_secret_index(spec) if step.create else {}
            if step.create:
                library = pod_builder.build_library(spec, self._settings)
                await self._api.unless(409, "POST", _path(spec.namespace, "configmaps"), library)
            charged = self._jobs.runtime_classes.add_overhead(spec)
            for member in step.create:
                size = Resources.of((charged.pserver if member.role == PSERVER else charged.trainer).requests)
                node = self._scheduler.planned_node(key, size)
                pod = pod_builder.build_pod(
                    spec,
                    membership,
                    member,
                    observed.status.attempt,
                    self._settings,
                    joins_late=bool(observed.attempt.start_time),
                    secret_index=secret_index,
                    planned_node=node,
                )
                self._jobs.pod_watch.offer(await self._api.call("POST", _path(spec.namespace, "pods"), pod))
                self._scheduler.note_pod_created(key, (node, size))
        except ApiError as error:
            if not step.create or error.code == 429:
                raise
            # The next step puts this in the status, where the job's owner will look. A 500 counts too,
            # because an admission webhook causes one for as long as it is down.
            self._create_errors[key] = " ".join(error.message.split())[:_MAX_CREATE_ERROR_LENGTH]
        else:
            self._create_errors.pop(key, None)

    async def _read_secret_index(self, spec: JobSpec) -> dict[str, str]:
        if not any(variable.secret for variable in spec.env):
            return {}
        index = await self._api.find(_path(spec.namespace, "configmaps", job_secrets.INDEX))
        return dict((index or {}).get("data", {}))

    async def _check_awaited_secrets(self, observed: ObservedJob, spec: JobSpec) -> bool:
        """Delete each pod whose awaited key was stored in another Secret, so that it is created again.

        Return whether any pod waits for a key. The caller then polls, since no watch reports a stored key.
        """
        waiting = [
            pod for pod in observed.member_pods.values() if pod.awaited_secrets and not pod.deletion_time
        ]
        if not waiting:
            return False
        index = await self._read_secret_index(spec)
        references = {
            pod_builder.secret_reference(variable, index) for variable in spec.env if variable.secret
        }
        for pod in waiting:
            if not pod.awaited_secrets <= references:
                await self._delete_pod(spec.namespace, pod)
        return True

    async def _release_pod(self, observed: ObservedJob, pod: PodState, step: Step) -> None:
        assert observed.spec
        seconds = termination.lookup_seconds(observed, observed.spec, pod, step.peers)
        annotations = {PEERS_ANNOTATION: pod_state.format_release(step.peers, seconds, step.job_state)}
        patch = {"metadata": {"uid": pod.uid, "annotations": annotations}}
        path = _path(observed.spec.namespace, "pods", pod.name)
        if written := await self._api.unless(404, "PATCH", path, patch, content_type=MERGE_PATCH):
            self._jobs.pod_watch.offer(written)

    async def _delete_pod(self, namespace: str, pod: PodState) -> None:
        """A step names a terminating pod only once it has outstayed its grace period, so force is used."""
        options = {"gracePeriodSeconds": 0} if pod.deletion_time else {}
        deleted = await self._delete(_path(namespace, "pods", pod.name), pod.uid, **options)
        if deleted and deleted["metadata"].get("deletionGracePeriodSeconds"):
            self._jobs.pod_watch.offer(deleted)

    async def _ensure_service(self, spec: JobSpec) -> None:
        existing = self._jobs.service_watch.objects.get((spec.namespace, spec.name))
        service = pod_builder.build_service(spec)
        if (
            not existing
            or existing["metadata"].get("ownerReferences") != service["metadata"]["ownerReferences"]
        ):
            path = _path(spec.namespace, "services", spec.name)
            written = await self._api.call(
                "PATCH", path, service, query=APPLY_QUERY, content_type=APPLY_PATCH
            )
            self._jobs.service_watch.offer(written)

    async def _delete_service(self, job: TrainingJob) -> None:
        if service := self._jobs.service_watch.objects.get((job.namespace, job.name)):
            await self._delete(_path(job.namespace, "services", job.name), service["metadata"]["uid"])

    async def _delete(self, path: str, uid: str, **options: int) -> Object | None:
        return await self._api.unless(404, "DELETE", path, {"preconditions": {"uid": uid}, **options})


def _path(namespace: str, *parts: str) -> str:
    return "/".join(("/api/v1/namespaces", namespace, *parts))
