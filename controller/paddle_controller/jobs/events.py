"""Events on a job, for `kubectl describe`. Losing one loses nothing: the status says the same."""

import logging
import time

from paddle_controller.jobs import timestamps
from paddle_core import names
from paddle_core.kube.api import Api, ApiError, Object, UnreachableError

logger = logging.getLogger(__name__)

_WARNINGS = (
    "DeadlineExceeded", "Invalid", "LogsNotKept", "NeverFits", "NotBound", "OutOfMemory", "OverLimits",
    "OverStorageQuota", "PodFailed", "PodLost", "Stalled", "StartDeadlineExceeded",
)  # fmt: skip
_MAX_MESSAGE = 1000


async def record(api: Api, job: Object, reason: str, message: str) -> None:
    metadata, now = job["metadata"], timestamps.render(time.time())
    about = {key: metadata[key] for key in ("namespace", "name", "uid")}
    event = {
        "metadata": {"name": f"{metadata['name'][:200]}.{time.time_ns():x}"},
        "involvedObject": {"apiVersion": names.API_VERSION, "kind": names.KIND, **about},
        "type": "Warning" if reason in _WARNINGS else "Normal",
        "reason": reason,
        "message": message[:_MAX_MESSAGE],
        "source": {"component": "paddle-controller"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        # A namespace that is being deleted refuses anything new.
        await api.unless(403, "POST", f"/api/v1/namespaces/{about['namespace']}/events", event)
    except (ApiError, UnreachableError) as error:
        logger.warning("no event for %s/%s: %s", about["namespace"], about["name"], error)
