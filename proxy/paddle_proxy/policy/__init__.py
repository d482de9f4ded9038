"""The Casbin policy: reading it, asking it and keeping it."""
