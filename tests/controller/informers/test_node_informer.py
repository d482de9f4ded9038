"""What the controller reads from a node."""

from paddle_controller.informers import node_informer


def test_a_node_gives_its_addresses_and_not_its_host_name():
    node = {"status": {"addresses": [{"address": one} for one in ("node-1", "10.0.0.2", "fd00::2")]}}
    assert list(map(str, node_informer.read_addresses(node))) == ["10.0.0.2/32", "fd00::2/128"]
    assert list(node_informer.read_addresses({})) == []
