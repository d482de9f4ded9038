"""Wires the controller's parts together, and runs them while this process is the leader."""

import asyncio
import contextlib
import dataclasses
import logging

import click

from paddle_controller import controller_metrics, namespace_metrics
from paddle_controller.base import address_ranges, existing_claims, mounts
from paddle_controller.base.settings import Settings
from paddle_controller.informers.limits_informer import LimitsInformer
from paddle_controller.informers.node_informer import NodeInformer
from paddle_controller.jobs.job_informer import JobInformer
from paddle_controller.jobs.node_demand import NodeDemand
from paddle_controller.jobs.reconciler import JobReconciler
from paddle_controller.jobs.scheduler_loop import SchedulerLoop
from paddle_controller.jobs.snapshot_collector import SnapshotCollector
from paddle_controller.jobs.storage_quota import StorageQuotaCheck
from paddle_controller.jobs.success_recorder import SuccessRecorder
from paddle_controller.leader_election import LeaderElection
from paddle_controller.tenants.provisioner import Provisioner
from paddle_controller.usage.accountant import Accountant
from paddle_controller.usage.node_publisher import NodePublisher
from paddle_controller.usage.queue_publisher import QueuePublisher
from paddle_controller.usage.use_tracker import UseTracker
from paddle_core import settings_report
from paddle_core.kube import monitoring
from paddle_core.kube.api import Api
from paddle_core.kube.cluster_credentials import Credentials

logger = logging.getLogger(__name__)


async def run(
    credentials: Credentials, identity: str, settings: Settings, monitor: monitoring.Address
) -> None:
    await credentials.get()
    controller_metrics.TASKS.set_function(lambda: len(asyncio.all_tasks()))
    async with Api(credentials, "paddle-controller") as api:
        settings = await resolve_volumes(api, settings)
        election = LeaderElection(api, identity, settings_report.to_annotations(_report(settings), identity))
        async with monitoring.serving(monitor, election.why_not_ready, election.why_not_live):
            await election.lead(lambda: _run_as_leader(api, settings))


async def resolve_volumes(api: Api, settings: Settings) -> Settings:
    """Read the claims that the settings name, and refuse volumes that pods could not or must not mount."""
    volume, datasets = await existing_claims.resolve(api, settings.volume), []
    for dataset in settings.datasets:
        resolved = await existing_claims.resolve(api, dataset.volume, read_only=True)
        datasets.append(dataclasses.replace(dataset, volume=resolved))
        if datasets[-1].overlaps_homes(volume):
            raise click.UsageError(f"the dataset {dataset.name} overlaps the homes, which are private")
    volumes = (volume, *(dataset.volume for dataset in datasets))
    servers = [address for one in volumes for address in one.server_addresses]
    address_ranges.check_egress(settings.egress, settings.egress_except, servers)
    closed = (*settings.egress_except, *servers)
    settings = dataclasses.replace(settings, volume=volume, datasets=tuple(datasets), egress_except=closed)
    try:
        mounts.plan(mounts.list_mounts(settings, "any"))
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return settings


def _report(settings: Settings) -> settings_report.SettingsReport:
    return settings_report.SettingsReport(
        autoscale=settings.autoscale,
        topology_label=settings.topology_label,
        runtime_classes=settings.pods.runtime_classes,
        pod_labels=settings.pods.labels,
        pod_annotations=settings.pods.annotations,
    )


async def _run_as_leader(api: Api, settings: Settings) -> None:
    """Build new caches for each term, so that they include the previous leader's last write."""
    limits, nodes = LimitsInformer(api), NodeInformer(api, settings.topology_label)
    tenants = Provisioner(api, limits, nodes, settings)
    successes = SuccessRecorder(settings.storage_dir, tenants.account_id)
    jobs = JobInformer(api, limits, successes, settings)
    jobs.has_home = tenants.has_home
    tenants.listeners.append(jobs.recheck_mounts)
    scheduler = SchedulerLoop(jobs, nodes, limits, tenants.is_tenant, tenants.list_tenants, settings)
    tenants.listeners.append(scheduler.notify)
    use = UseTracker(jobs, nodes, tenants.account_ids, settings)
    use.listeners.append(scheduler.notify)
    scheduler.recent_use = use.recent
    queue_publisher = QueuePublisher(jobs, scheduler, limits, use, tenants.account_ids, settings.storage_dir)
    demand = NodeDemand(api, jobs, scheduler, settings)
    storage_check = StorageQuotaCheck(settings.storage_dir, limits)
    job_reconciler = JobReconciler(api, jobs, scheduler, demand, storage_check, settings, tenants.is_tenant)
    publisher = NodePublisher(nodes, jobs, limits, settings.storage_dir)
    accountant = Accountant(jobs, settings.storage_dir)
    informers = [limits.informer, *nodes.informers, *tenants.informers, *jobs.informers, demand.informer]
    async with asyncio.TaskGroup() as tasks:
        for informer in informers:
            tasks.create_task(informer.run())
        # Acting before every cache has synced would create objects that already exist.
        for informer in informers:
            await informer.synced.wait()
        jobs.dependencies.start()
        tasks.create_task(successes.run())
        tasks.create_task(SnapshotCollector(api, jobs, tenants.list_tenants, settings.storage_dir).run())
        await use.start()
        for part in (tenants, scheduler, demand, job_reconciler, accountant, publisher, use, queue_publisher):
            tasks.create_task(part.run())
        with controller_metrics.report_as_leader(jobs), contextlib.ExitStack() as optional:
            if settings.namespace_metrics:
                optional.enter_context(namespace_metrics.report(jobs, lambda: queue_publisher.latest))
            logger.info("ready")
            await asyncio.Future()
