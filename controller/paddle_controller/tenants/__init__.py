"""Accounts into namespaces."""
