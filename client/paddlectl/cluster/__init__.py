"""Doctor, backup and restore, which reach the cluster with kubectl and not through the proxy."""
