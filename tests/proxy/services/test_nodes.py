"""What the proxy answers when the controller's summary of the nodes is current, old, missing or damaged."""

import time

import pytest

from paddle_core import limits, node_summary
from paddle_proxy.base.refusals import Refusal
from paddle_proxy.services import nodes

ALLOWED = limits.parse(limits.shipped_text()).default.job


def store(storage, data):
    (storage / node_summary.FOLDER).mkdir()
    (storage / node_summary.FOLDER / node_summary.FILE).write_bytes(data)


@pytest.mark.parametrize(("age", "stale"), [(0, False), (node_summary.STALE_SECONDS + 1, True)])
def test_a_summary_that_the_controller_has_stopped_writing_is_stale(tmp_path, age, stale):
    written = int(time.time()) - age
    store(tmp_path, node_summary.encode(node_summary.Summary(written, [])))
    report = nodes.read_report(tmp_path, ALLOWED)
    assert (report.updated, report.stale) == (written, stale)


@pytest.mark.parametrize(("data", "words"), [(None, "does paddle-controller run"), (b"{", "damaged")])
def test_no_usable_summary_is_an_error_and_not_an_empty_cluster(tmp_path, data, words):
    if data:
        store(tmp_path, data)
    with pytest.raises(Refusal, match=words) as refused:
        nodes.read_report(tmp_path, ALLOWED)
    assert refused.value.code == 503
