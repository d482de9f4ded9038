"""All of the controller's wiring."""

import asyncio
import logging
from collections.abc import Sequence

from paddle_controller.limiting import LimitsWatcher
from paddle_controller.tenants.networks import Network
from paddle_controller.tenants.provisioning import Provisioner
from paddle_core.kube.api import Api
from paddle_core.kube.credentials import Credentials

logger = logging.getLogger(__name__)


async def control(credentials: Credentials, egress: Sequence[Network], closed: Sequence[Network]) -> None:
    await credentials.get()
    async with Api(credentials, "paddle-controller") as api, asyncio.TaskGroup() as tasks:
        limits = LimitsWatcher(api)
        provisioner = Provisioner(api, limits, egress, closed)
        mirrors = [limits.mirror, *provisioner.mirrors]
        for mirror in mirrors:
            tasks.create_task(mirror.run())
        # Acting on half a picture would make again what already exists.
        for mirror in mirrors:
            await mirror.synced.wait()
        tasks.create_task(provisioner.queue.run())
        logger.info("ready")
