import pytest

from tests.controller.jobs.cluster_jobs import visitor


@pytest.fixture
def user(farm):
    with visitor(farm) as person:
        yield person


@pytest.fixture(scope="module")
def regular(farm):
    """One user for the jobs that a module submits together."""
    with visitor(farm) as person:
        yield person
