"""The proxy as a process."""

import pytest

from tests.support.waiting import eventually

WARNING = "RBAC is no second wall"


@pytest.mark.heavy
def test_the_proxy_warns_when_it_is_given_more_rights_than_its_own(sandbox):
    log = sandbox.folder.log("proxy")
    assert WARNING not in log.read_text()
    try:
        sandbox.start("proxy", f"--kubeconfig={sandbox.folder.kubeconfig('cluster')}")
        eventually(lambda: WARNING in log.read_text())
    finally:
        sandbox.start("proxy")
