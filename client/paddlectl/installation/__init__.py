"""Looking after an installation with cluster credentials, for what the proxy cannot see."""
