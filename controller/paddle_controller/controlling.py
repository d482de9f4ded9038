"""All of the controller's wiring."""

import asyncio
import logging

from paddle_controller import metrics
from paddle_controller.accounting import Accountant
from paddle_controller.electing import Election
from paddle_controller.jobs.gauging import Gauge
from paddle_controller.jobs.running import Runner
from paddle_controller.jobs.watching import JobWatcher
from paddle_controller.limiting import LimitsWatcher
from paddle_controller.planning.nodes import NodeWatcher
from paddle_controller.planning.surveying import Planner
from paddle_controller.settings import Settings
from paddle_controller.tenants.provisioning import Provisioner
from paddle_core.kube import monitoring
from paddle_core.kube.api import Api
from paddle_core.kube.credentials import Credentials

logger = logging.getLogger(__name__)


async def control(
    credentials: Credentials, identity: str, settings: Settings, monitor: monitoring.Address
) -> None:
    await credentials.get()
    metrics.TASKS.set_function(lambda: len(asyncio.all_tasks()))
    async with Api(credentials, "paddle-controller") as api:
        election = Election(api, identity)
        async with monitoring.serving(monitor, election.why_not_ready, election.why_not_live):
            await election.lead(lambda: _work(api, settings))


async def _work(api: Api, settings: Settings) -> None:
    """Everything is read afresh, after the last leader's last write."""
    limits, nodes = LimitsWatcher(api), NodeWatcher(api)
    tenants = Provisioner(api, limits, nodes, settings)
    jobs = JobWatcher(api, limits, settings)
    planner = Planner(jobs, nodes, limits, tenants.is_tenant, settings.patience_seconds)
    tenants.listeners.append(planner.stir)
    runner = Runner(api, jobs, planner, Gauge(settings.storage_dir, limits), settings, tenants.is_tenant)
    accountant = Accountant(jobs, settings.storage_dir)
    mirrors = [limits.mirror, *nodes.mirrors, *tenants.mirrors, *jobs.mirrors]
    async with asyncio.TaskGroup() as tasks:
        for mirror in mirrors:
            tasks.create_task(mirror.run())
        # Acting on half a picture would make again what already exists.
        for mirror in mirrors:
            await mirror.synced.wait()
        for part in (tenants.queue, planner, runner, accountant):
            tasks.create_task(part.run())
        with metrics.leading(jobs):
            logger.info("ready")
            await asyncio.Future()
