"""People and names for the tests of the Kubernetes API."""

import itertools

import pytest

from tests.support import kubelets

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def user(new_user):
    """A member whose namespace one file's tests share."""
    return new_user("member")


@pytest.fixture
def name():
    """A name that no other job has."""
    return f"job-{next(_numbers):04}"


@pytest.fixture(scope="module")
def pod(cluster, user):
    """A running pod in `user`'s namespace, whose log the test writes."""
    with kubelets.logging_pod(cluster, user.namespace) as talking:
        yield talking
