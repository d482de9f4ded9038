"""The front end that speaks the Kubernetes API, for kubectl and client libraries."""
