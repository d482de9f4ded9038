"""The listener, TLS, the router, the stages of a request in order, start-up and shutdown."""
