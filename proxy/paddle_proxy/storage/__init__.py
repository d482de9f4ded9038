"""Homes and the public folder. Nothing here reads a request, so any front end can call it."""
