import pytest

from tests.support import console_clients


@pytest.fixture(scope="module")
def user(new_user):
    return new_user("surfer")


@pytest.fixture(scope="module")
def surfer(admin, user):
    """Signed in as `user`. A test that ends its sign-in takes a surfer of its own."""
    return console_clients.signed_in(admin, user.name)


@pytest.fixture(scope="module")
def chief(admin):
    return console_clients.signed_in(admin, "admin")
