"""Gives each account its namespace, its quota and its home."""
