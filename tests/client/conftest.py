import pytest

import paddlecloud


@pytest.fixture
def reports():
    """What the clients of `client_of` report to their progress callback."""
    return []


@pytest.fixture
def client_of(reports, capfd):
    """`client_of(person)` gives a client of the SDK. The test fails if anything is printed."""
    clients = []

    def make(person, **options):
        clients.append(
            paddlecloud.Client(kubeconfig=person.kubeconfig, on_progress=reports.append, **options)
        )
        capfd.readouterr()
        return clients[-1]

    yield make
    for client in clients:
        client.close()
    assert capfd.readouterr() == ("", "")
