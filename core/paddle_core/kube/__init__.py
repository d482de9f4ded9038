"""Access to the Kubernetes API, for the servers. The client never imports this."""
