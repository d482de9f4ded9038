"""The servers' access to the Kubernetes API, and how they run. The client never imports this package."""
