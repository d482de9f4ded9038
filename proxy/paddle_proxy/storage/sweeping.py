"""Removes the drafts that nobody came back for."""

import asyncio
import logging
from pathlib import Path

from paddle_proxy.refusals import Refusal
from paddle_proxy.storage import drafts
from paddle_proxy.storage.lanes import Lanes

logger = logging.getLogger(__name__)

_EVERY_SECONDS = 3600


async def run(lanes: Lanes, volume: Path) -> None:
    while True:
        try:
            with lanes.open("(sweeper)") as lane:
                await lane.run(drafts.expire, volume)
        except (OSError, Refusal) as error:
            logger.warning("cannot remove old unfinished uploads: %s", error)
        await asyncio.sleep(_EVERY_SECONDS)
