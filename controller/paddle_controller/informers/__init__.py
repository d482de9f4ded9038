"""The caches that both jobs and tenants read: the nodes, and the limits in force."""
