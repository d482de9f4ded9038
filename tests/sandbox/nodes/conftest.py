import pytest

from tests.support.pods import Pods


@pytest.fixture
def pods(farm):
    pods = Pods.in_new_namespace(farm.cluster)
    yield pods
    farm.cluster.request("DELETE", pods.path(""), {"gracePeriodSeconds": 0})
