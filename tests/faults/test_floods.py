"""What one user sends, or fails to read, does not pile up in the proxy."""

import pytest

from tests.faults import floods
from tests.support import replicas
from tests.support.apis import MERGE, create, jobs_path
from tests.support.storage import MIB
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy


@pytest.fixture
def proxy(own, tmp_path):
    """A new one, which has no freed memory to hide growth in."""
    with replicas.replica(own.sandbox, tmp_path) as running:
        yield running


def memory(proxy):
    found = proxy.metric("process_resident_memory_bytes")
    assert found
    return found


def test_a_flood_is_refused_in_level_memory_while_another_user_is_served(own, proxy):
    def refused(count):
        eventually(lambda: proxy.metric("paddle_proxy_limited_total") > count, 60)
        assert other.request("GET", jobs_path(other.namespace)).status == 200
        return memory(proxy)

    other = proxy.seen_by(own.new_user())
    with floods.flood(proxy.seen_by(own.new_user()), 300):
        # Each connection has buffers of its own, so the measure starts once all are open.
        eventually(lambda: proxy.metric("paddle_proxy_connections") >= 300, 90)
        start = proxy.metric("paddle_proxy_limited_total")
        early, late = refused(start + 300), refused(start + 2300)
    assert late - early < 4 * MIB
    eventually(lambda: proxy.metric("paddle_proxy_connections") == 0)


def test_requests_sent_ahead_of_their_answers_wait_at_the_sender(own, proxy):
    before = memory(proxy)
    with floods.pipelined(proxy.seen_by(own.new_user()), 64 * MIB) as sent:
        assert sent < 64 * MIB
        assert memory(proxy) - before < 24 * MIB


def test_events_for_watches_that_nobody_reads_wait_upstream(own, proxy):
    user = own.new_user()
    create(user, "large")
    before = memory(proxy)
    with floods.unread_watches(proxy.seen_by(user), 4):
        # 30 MB for each watch, which is several times what the kernel's buffers hold.
        for number in range(150):
            change = {"metadata": {"annotations": {"ballast": f"{number:04}" * 50_000}}}
            assert own.cluster.request("PATCH", jobs_path(user.name, "large"), change, MERGE).status == 200
        assert proxy.metric("paddle_proxy_open_streams") == 4
        assert memory(proxy) - before < 24 * MIB
    eventually(lambda: proxy.metric("paddle_proxy_open_streams") == 0)
