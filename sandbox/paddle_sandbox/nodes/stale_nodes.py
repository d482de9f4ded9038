"""Removing the nodes of an earlier `up` that had more of them."""

import json

from paddle_sandbox.clusters import Cluster, output
from paddle_sandbox.nodes.settings import LABEL


def retire_surplus(cluster: Cluster) -> None:
    """kube-controller-manager then fails and deletes their pods, as for any node that left."""
    wanted = cluster.state.nodes.names if cluster.state.has_nodes else []
    listed = json.loads(cluster.call("kube-apiserver", f"/api/v1/nodes?labelSelector={LABEL}").expect(200))
    if surplus := {node["metadata"]["name"] for node in listed["items"]} - set(wanted):
        output(cluster.kubectl("cluster", "delete", "nodes", "--wait=false", *sorted(surplus)))
