"""What all of the proxy shares: errors, parsed calls, identities, rate limits and metrics."""
