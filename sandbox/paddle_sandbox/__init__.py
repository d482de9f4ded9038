"""A Kubernetes cluster with PaddleCloud on one Linux machine, for trying it out and for tests."""
