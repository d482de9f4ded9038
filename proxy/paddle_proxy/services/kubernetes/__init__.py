"""The operations that forward a checked Kubernetes request, and those that describe the API."""
