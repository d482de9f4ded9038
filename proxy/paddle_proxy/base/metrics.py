"""What the proxy tells Prometheus. Every label's values are listed here, so no request can add a series."""

import functools
from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

from paddle_proxy.base.calls import JOBS, NAMESPACES, OWN_RESOURCES, VERBS, Call, Resource

_VERBS = frozenset((*VERBS, "login"))
_RESOURCES = {
    resource: str(resource)
    for resource in (
        JOBS,
        NAMESPACES,
        *OWN_RESOURCES,
        *map(Resource.read, ("pods", "pods/log", "pods/exec", "pods/portforward", "events")),
    )
}

_REQUESTS = Counter("paddle_proxy_requests", "Requests answered.", ("verb", "resource", "code"))
_SECONDS = Histogram(
    "paddle_proxy_request_seconds",
    "Time to the start of the answer.",
    ("verb",),
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30),
)
LIMITED = Counter("paddle_proxy_limited", "Requests and connections that met a limit.", ("limit",))
IN_FLIGHT = Gauge("paddle_proxy_requests_in_flight", "Signed-in requests under way, less streams.")
STREAMS = Gauge("paddle_proxy_open_streams", "Open watches, logs and tunnels.")
CONNECTIONS = Gauge("paddle_proxy_connections", "Open connections from clients.")
TASKS = Gauge("paddle_proxy_tasks", "Tasks on the event loop.")
UNCONFIRMED = Gauge("paddle_proxy_unconfirmed_seconds", "Since the policy and accounts were last confirmed.")
UPSTREAM = Gauge("paddle_proxy_upstream_up", "1 if the API server answered the latest probe.")
CERTIFICATE = Gauge("paddle_proxy_certificate_expiry_timestamp_seconds", "Of the certificate being served.")


def count(call: Call | None, code: int, seconds: float) -> None:
    verb = call.verb if call and call.verb in _VERBS else "other"
    resource = _RESOURCES.get(call.resource, "other") if call and call.resource else "none"
    increment, observe = _series(verb, resource, code if 100 <= code < 600 else 0)
    increment()
    observe(seconds)


@functools.cache
def _series(verb: str, resource: str, code: int) -> tuple[Callable[[], None], Callable[[float], None]]:
    """Looking a series up costs more than counting in it."""
    return _REQUESTS.labels(verb, resource, code).inc, _SECONDS.labels(verb).observe
