"""The servers' listening sockets. tests/k8s/test_dual_stack.py tries the wildcard in a private network."""

import socket

import pytest

from paddle_core.kube import listen_sockets


@pytest.mark.parametrize("host", ["::", "[::]", ""])
@pytest.mark.parametrize(("has_ipv6", "family"), [(True, socket.AF_INET6), (False, socket.AF_INET)])
def test_the_wildcard_means_every_family_that_the_node_has(monkeypatch, host, has_ipv6, family):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    monkeypatch.setattr(socket, "create_server", lambda address, **options: (address, options))
    ((address, options),) = listen_sockets.bind(host, 8443)
    assert (address, options["family"], options["dualstack_ipv6"]) == (("", 8443), family, has_ipv6)


@pytest.mark.parametrize(
    ("host", "shown"), [("127.0.0.1", "127.0.0.1:1"), ("::1", "[::1]:1"), ("[::1]", "[::1]:1")]
)
def test_one_address_is_listened_on_alone_and_shown_as_in_a_url(host, shown):
    (listening,) = listen_sockets.bind(host, 0)
    with listening:
        assert listening.getsockname()[0] == host.strip("[]")
    assert listen_sockets.describe(host, 1) == shown
