"""Keeps a placeholder for each pod of each job that waits for nodes, and deletes every other placeholder.

It runs with --autoscale off too, to delete those that an earlier run has left.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from paddle_controller.base.settings import Settings
from paddle_controller.base.work_queue import WorkQueue
from paddle_controller.jobs import placeholder_pods, resize, state_machine
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.scheduler_loop import SchedulerLoop
from paddle_controller.scheduler.model import Decision, JobKey
from paddle_core import names
from paddle_core.job_status import Reason
from paddle_core.kube.api import MERGE_PATCH, Api, ApiError, Object
from paddle_core.kube.informer import Informer

_PATH = f"/api/v1/namespaces/{placeholder_pods.NAMESPACE}/pods"
_WORKERS = 4
# A namespace's demand is looked at again after this many writes, so that a large job delays no withdrawal.
_BATCH = 20
_RETRY_SECONDS = 5
_MAX_ERROR_LENGTH = 500


class NodeDemand:
    def __init__(self, api: Api, jobs: JobInformer, scheduler: SchedulerLoop, settings: Settings) -> None:
        # Each listener is called with the key of a job for which `explain` has something new to say.
        self.listeners: list[Callable[[JobKey], None]] = []
        self.informer = Informer(api, _PATH, self._on_pod_change, labelSelector=names.PLACEHOLDER_LABEL)
        # The work is by namespace, so that what one job withdraws is gone before another shows more.
        self._queue = WorkQueue(self._reconcile, _WORKERS)
        self._api = api
        self._jobs = jobs
        self._scheduler = scheduler
        self._settings = settings
        # The jobs that have placeholders or may need some, by namespace.
        self._tracked: defaultdict[str, set[str]] = defaultdict(set)
        # The stored placeholders of each job, by name.
        self._pods: dict[JobKey, dict[str, Object]] = {}
        self._refusals: dict[JobKey, str] = {}
        jobs.listeners.append(self._on_job_change)
        scheduler.listeners.append(self._on_job_change)

    async def run(self) -> None:
        await self._queue.run()

    def explain(self, key: JobKey, decision: Decision | None) -> Decision | None:
        """Tell a job that waits for nodes that they were asked for, or why they were not."""
        if not (decision and decision.needs_nodes and self._settings.autoscale):
            return decision
        if refusal := self._refusals.get(key):
            note = f"The autoscaler could not be asked for nodes, because the cluster refused ({refusal})."
            return replace(decision, message=f"{decision.message} {note}")
        message = f"{decision.message} Asked the cluster's autoscaler for nodes."
        return replace(decision, reason=Reason.WAITING_FOR_NODES, message=message)

    def _track(self, key: JobKey) -> None:
        namespace, name = key
        self._tracked[namespace].add(name)
        self._queue.add(namespace)

    def _on_job_change(self, key: JobKey) -> None:
        decision = self._scheduler.decision(key) if self._settings.autoscale else None
        if key in self._pods or key in self._refusals or (decision and decision.needs_nodes):
            self._track(key)

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if old:
            self._pods[key := _job_key_of(old)].pop(old["metadata"]["name"])
            if not self._pods[key]:
                del self._pods[key]
            self._track(key)
        if new:
            self._pods.setdefault(key := _job_key_of(new), {})[new["metadata"]["name"]] = new
            self._track(key)

    def _build_wanted(self, key: JobKey) -> dict[str, Object] | None:
        """Build the job's placeholders, or return None while the scheduler has yet to decide on the job."""
        if not self._settings.autoscale or key not in self._jobs.cache:
            return {}
        decision = self._scheduler.decision(key)
        observed = self._jobs.observe(key)
        spec, attempt = observed.spec, observed.status.current
        # A running job asks for the trainers that it lacks since its minimum was raised.
        lacking = spec.min_trainers - attempt.trainers if spec and attempt else 0
        is_short = spec and lacking > 0 and resize.can_resize(observed, spec)
        if not spec or not (is_short or state_machine.is_schedulable(observed)):
            return {}
        if not decision:
            return None
        if not decision.needs_nodes:
            return {}
        counts = (lacking, 0) if attempt else (spec.min_trainers, spec.pservers)
        return placeholder_pods.build(spec, *counts, self._settings.pods)

    async def _reconcile(self, namespace: str) -> None:
        unwanted: list[Object] = []
        unshown: dict[JobKey, list[Object]] = {}
        for name in sorted(self._tracked[namespace]):
            stored = self._pods.get(key := (namespace, name), {})
            if (wanted := self._build_wanted(key)) is None:
                continue
            surplus = (stored[pod_name] for pod_name in stored.keys() - wanted.keys())
            unwanted += (pod for pod in surplus if "deletionTimestamp" not in pod["metadata"])
            shown = {pod_name for pod_name, pod in stored.items() if placeholder_pods.is_shown(pod)}
            if missing := [pod for pod_name, pod in wanted.items() if pod_name not in shown]:
                unshown[key] = missing
            else:
                self._record_refusal(key, "")
            if not wanted and not stored:
                self._tracked[namespace].remove(name)
        if not self._tracked[namespace]:
            del self._tracked[namespace]
        # Each write comes back through the informer, which queues the namespace again.
        if unwanted:
            await asyncio.gather(*map(self._withdraw, unwanted[:_BATCH]))
            return
        for key, pods in unshown.items():
            if await self._try_to_show(key, pods[:_BATCH]):
                return
            self._queue.add_after(namespace, _RETRY_SECONDS)

    async def _withdraw(self, pod: Object) -> None:
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}, "gracePeriodSeconds": 0}
        await self._api.unless(404, "DELETE", f"{_PATH}/{pod['metadata']['name']}", options)

    async def _try_to_show(self, key: JobKey, pods: list[Object]) -> bool:
        try:
            for pod in pods:
                name = pod["metadata"]["name"]
                if name not in self._pods.get(key, {}):
                    await self._api.unless(409, "POST", _PATH, pod)
                patch = {"status": {"conditions": [placeholder_pods.UNSCHEDULABLE]}}
                path = f"{_PATH}/{name}/status"
                self.informer.offer(await self._api.call("PATCH", path, patch, content_type=MERGE_PATCH))
        except ApiError as error:
            if error.code == 429:
                raise
            self._record_refusal(key, " ".join(error.message.split())[:_MAX_ERROR_LENGTH])
            return False
        return True

    def _record_refusal(self, key: JobKey, refusal: str) -> None:
        before = self._refusals.pop(key, "")
        if refusal:
            self._refusals[key] = refusal
        if refusal != before:
            for listener in self.listeners:
                listener(key)


def _job_key_of(pod: Object) -> JobKey:
    labels = pod["metadata"]["labels"]
    return labels.get(placeholder_pods.TENANT_LABEL, ""), labels[names.PLACEHOLDER_LABEL]
