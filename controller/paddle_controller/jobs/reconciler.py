"""The reconciler: asks the state machine for a job's next step, and carries it out against the cluster."""

import asyncio
import dataclasses
import time
from collections.abc import Callable

from paddle_controller.jobs import events, log_archive, pod_builder, state_machine
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.log_archive import LogFolder, LogFollowers
from paddle_controller.jobs.observed import ObservedJob, Step
from paddle_controller.jobs.pod_state import PEERS, Pod
from paddle_controller.jobs.scheduler_loop import SchedulerLoop
from paddle_controller.jobs.storage_quota import StorageQuotaCheck
from paddle_controller.settings import APPLY, Settings
from paddle_controller.work_queue import Queue
from paddle_core import job_secrets, job_status, log_layout, names
from paddle_core.job_spec import JobSpec
from paddle_core.job_status import Phase, Reason, Status
from paddle_core.kube.api import APPLY_PATCH, MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.informer import Key

# Most of a worker's time is spent waiting, and copying logs may take it for 20 s.
_WORKERS = 32
# The figures in a waiting job's message change with every pod in the cluster.
_REWORDING_SECONDS = 5
_SECRET_SECONDS = 3


class JobReconciler:
    def __init__(
        self,
        api: Api,
        watcher: JobInformer,
        scheduler: SchedulerLoop,
        storage_check: StorageQuotaCheck,
        settings: Settings,
        is_tenant: Callable[[str], bool],
    ) -> None:
        self.queue = Queue(self._reconcile, _WORKERS)
        self._api = api
        self._watcher = watcher
        self._scheduler = scheduler
        self._storage_check = storage_check
        self._settings = settings
        self._is_tenant = is_tenant
        self._followers = LogFollowers(api)
        self._refusals: dict[Key, str] = {}
        self._written: dict[Key, float] = {}
        watcher.listeners.append(self.queue.add)
        scheduler.listeners.append(self.queue.add)

    async def run(self) -> None:
        try:
            await self.queue.run()
        finally:
            await self._followers.close()

    async def _reconcile(self, key: Key) -> None:
        await self._check_storage(key)
        if (record := self._watcher.records.get(key)) is None:
            # Kubernetes deletes what a job owned.
            self._refusals.pop(key, None)
            self._written.pop(key, None)
            await self._followers.finish(key, ())
            return
        observed = dataclasses.replace(
            self._watcher.observed(key),
            decision=self._scheduler.decision(key),
            refusal=self._refusals.get(key, ""),
        )
        step = state_machine.next_step(observed)
        status, item = await self._keep_logs(key, record.item, observed, step), record.item
        if pause := self._pause(key, record.status, status):
            self.queue.add_after(key, pause)
            return
        if status.current and not observed.deleting:
            item = await self._set_finalizer(item, True)
        item = await self._write_status(item, status)
        for notice in step.notices:
            await events.record(self._api, item, notice.reason, notice.message)

        await self._follow(key, observed, step)
        await asyncio.gather(*(self._remove(key[0], pod) for pod in step.remove))
        if not status.current:
            await self._drop_service(key)
        elif observed.job and not status.current.ending:
            await self._create(key, observed.job, dataclasses.replace(observed, status=status), step)
        await asyncio.gather(*(self._release(key[0], pod, step.peers) for pod in step.release))
        await self._announce(item, record.status, status)
        if not status.current:
            self._refusals.pop(key, None)
            item = await self._set_finalizer(item, False)
        if step.expire:
            await self._delete(names.jobs_path(*key), observed.uid)
        wakes = [step.wake - time.time() + 0.01] if step.wake else []
        starting = status.current and not (status.current.start_time or status.current.ending)
        if starting and observed.job and await self._follow_secrets(key, observed.job, observed):
            wakes.append(_SECRET_SECONDS)
        if wakes:
            self.queue.add_after(key, min(wakes))
        self._scheduler.notify(key)

    async def _check_storage(self, key: Key) -> None:
        """A job that is only restarting is let through: its own checkpoints may be what filled the home."""
        record, obstacle = self._watcher.records.get(key), None
        if record and record.status.phase == Phase.PENDING and not record.status.current:
            obstacle = await self._storage_check.obstacle(key[0])
        if obstacle != self._watcher.storage.pop(key, None):
            self._scheduler.notify(key)
        if obstacle:
            self._watcher.storage[key] = obstacle

    def _pause(self, key: Key, old: Status, new: Status) -> float:
        if new.current or new == old or dataclasses.replace(new, message=old.message) != old:
            return 0
        return max(0, self._written.get(key, 0) + _REWORDING_SECONDS - time.monotonic())

    def _log_folder(self, key: Key, observed: ObservedJob) -> LogFolder:
        current, folder = observed.status.current, log_layout.folder(key[1], observed.uid)
        pods = max(len(observed.made), current.trainers + current.pservers if current else 0)
        return LogFolder(self._settings.storage_dir, key[0], folder, pods)

    async def _follow(self, key: Key, observed: ObservedJob, step: Step) -> None:
        going = (*step.remove, *(pod for pod in observed.made if pod.deadline))
        talking = [
            pod
            for pod in going
            if pod.job_uid == observed.uid and pod.running and pod.peers and not pod.stranded
        ]
        if talking and self._is_tenant(key[0]):
            await self._followers.follow(key, self._log_folder(key, observed), talking)

    async def _keep_logs(self, key: Key, item: Object, observed: ObservedJob, step: Step) -> Status:
        await self._followers.finish(key, observed.pods)
        if not step.keep_logs or not self._is_tenant(key[0]):
            return step.status
        log_folder = self._log_folder(key, observed)
        outcome = await log_archive.archive(self._api, log_folder, step.keep_logs)
        if outcome.fault:
            message = f"Kept {outcome.kept} of {len(step.keep_logs)} logs: {outcome.fault}."
            await events.record(self._api, item, Reason.LOGS_NOT_KEPT, message)
        path = "/".join((names.home_path(self._settings.datacenter, key[0]), log_folder.folder))
        return dataclasses.replace(step.status, logs=path) if outcome.kept else step.status

    async def _set_finalizer(self, item: Object, wanted: bool) -> Object:
        metadata = item["metadata"]
        held = metadata.get("finalizers", [])
        if (names.FINALIZER in held) == wanted:
            return item
        finalizers = [*held, names.FINALIZER] if wanted else [one for one in held if one != names.FINALIZER]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}}
        path = names.jobs_path(metadata["namespace"], metadata["name"])
        item = await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH)
        # Removing the last finalizer deletes the job, but the response still looks like a stored job.
        if "deletionTimestamp" not in metadata:
            self._watcher.jobs_informer.offer(item)
        return item

    async def _write_status(self, item: Object, new: Status) -> Object:
        """Fails with a conflict if the job has changed since it was seen, and then nothing more is done."""
        fields, metadata = job_status.write(new, item, time.time()), item["metadata"]
        # A new job's first status is the scheduler's answer, which is moments away.
        if fields == item.get("status") or new == Status():
            return item
        path = names.jobs_path(metadata["namespace"], metadata["name"])
        item = await self._api.call("PUT", f"{path}/status", item | {"status": fields})
        self._watcher.jobs_informer.offer(item)
        self._written[metadata["namespace"], metadata["name"]] = time.monotonic()
        return item

    async def _announce(self, item: Object, old: Status, new: Status) -> None:
        if new.reason not in (old.reason, Reason.STOPPING):
            await events.record(self._api, item, new.reason, new.message)

    async def _drop_service(self, key: Key) -> None:
        if found := self._watcher.services.objects.get(key):
            await self._delete(_service_path(key), found["metadata"]["uid"])

    async def _ensure_service(self, key: Key, job: JobSpec) -> None:
        found, wanted = self._watcher.services.objects.get(key), pod_builder.service(job)
        if not found or found["metadata"].get("ownerReferences") != wanted["metadata"]["ownerReferences"]:
            path = _service_path(key)
            made = await self._api.call("PATCH", path, wanted, query=APPLY, content_type=APPLY_PATCH)
            self._watcher.services.offer(made)

    async def _create(self, key: Key, job: JobSpec, observed: ObservedJob, step: Step) -> None:
        membership, joins = observed.membership, bool(observed.attempt.start_time)
        try:
            if not membership.alone:
                await self._ensure_service(key, job)
            index = await self._secret_index(job) if step.create else {}
            if step.create:
                maps = f"/api/v1/namespaces/{job.namespace}/configmaps"
                await self._api.unless(409, "POST", maps, pod_builder.library(job))
            for member in step.create:
                pod = pod_builder.pod(
                    job,
                    membership,
                    member,
                    observed.status.attempt,
                    self._settings,
                    joins=joins,
                    secret_index=index,
                )
                made = await self._api.call("POST", f"/api/v1/namespaces/{job.namespace}/pods", pod)
                self._watcher.pods_informer.offer(made)
        except ApiError as error:
            if not step.create or error.code == 429:
                raise
            # The next step puts this in the status, where the job's owner will look. A 500 counts too:
            # that is what an admission webhook gives for as long as it is down.
            self._refusals[key] = " ".join(error.message.split())[:500]
        else:
            self._refusals.pop(key, None)

    async def _secret_index(self, job: JobSpec) -> dict[str, str]:
        path = f"/api/v1/namespaces/{job.namespace}/configmaps/{job_secrets.INDEX}"
        found = await self._api.find(path) if any(variable.secret for variable in job.env) else None
        return dict((found or {}).get("data", {}))

    async def _follow_secrets(self, key: Key, job: JobSpec, observed: ObservedJob) -> bool:
        """Has a pod made again if the key that it waits for was stored in another Secret than it names.

        Returns whether any pod waits, since nothing tells of a stored key.
        """
        waiting = [pod for pod in observed.own.values() if pod.awaited_secrets and not pod.deadline]
        index = await self._secret_index(job) if waiting else {}
        wanted = {pod_builder.secret_reference(one, index) for one in job.env if one.secret}
        for pod in waiting:
            if not pod.awaited_secrets <= wanted:
                await self._remove(key[0], pod)
        return bool(waiting)

    async def _release(self, namespace: str, pod: Pod, peers: str) -> None:
        patch = {"metadata": {"uid": pod.uid, "annotations": {PEERS: peers}}}
        path = f"/api/v1/namespaces/{namespace}/pods/{pod.name}"
        if written := await self._api.unless(404, "PATCH", path, patch, content_type=MERGE_PATCH):
            self._watcher.pods_informer.offer(written)

    async def _remove(self, namespace: str, pod: Pod) -> None:
        """A pod that is asked for a second time has outstayed its grace period."""
        force = {"gracePeriodSeconds": 0} if pod.deadline else {}
        gone = await self._delete(f"/api/v1/namespaces/{namespace}/pods/{pod.name}", pod.uid, **force)
        if gone and gone["metadata"].get("deletionGracePeriodSeconds"):
            self._watcher.pods_informer.offer(gone)

    async def _delete(self, path: str, uid: str, **options: int) -> Object | None:
        return await self._api.unless(404, "DELETE", path, {"preconditions": {"uid": uid}, **options})


def _service_path(key: Key) -> str:
    return f"/api/v1/namespaces/{key[0]}/services/{key[1]}"
