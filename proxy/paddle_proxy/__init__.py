"""The filter between users and the Kubernetes API server."""
