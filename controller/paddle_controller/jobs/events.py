"""Events on a job, for `kubectl describe`. Losing one loses nothing: the status says the same."""

import logging
import time

from paddle_core import job_status, names
from paddle_core.job_status import Reason
from paddle_core.kube.api import Api, ApiError, Object, UnreachableError

logger = logging.getLogger(__name__)

_WARNINGS = (
    Reason.DEADLINE_EXCEEDED,
    Reason.INVALID,
    Reason.LOGS_NOT_KEPT,
    Reason.NEVER_FITS,
    Reason.NOT_BOUND,
    Reason.OUT_OF_MEMORY,
    Reason.OVER_LIMITS,
    Reason.OVER_STORAGE_QUOTA,
    Reason.POD_FAILED,
    Reason.POD_LOST,
    Reason.STALLED,
    Reason.START_DEADLINE_EXCEEDED,
)
_MAX_MESSAGE = 1000


async def record(api: Api, job: Object, reason: Reason, message: str) -> None:
    metadata, now = job["metadata"], job_status.format_time(time.time())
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
