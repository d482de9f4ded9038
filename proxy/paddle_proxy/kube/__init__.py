"""Answers on the paths of the Kubernetes API."""
