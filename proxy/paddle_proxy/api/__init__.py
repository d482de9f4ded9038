"""The proxy's own routes, under /paddle/v1/."""
