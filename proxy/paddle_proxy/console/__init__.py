"""The web console: pages that are rendered here, from what the proxy's own API answers."""
