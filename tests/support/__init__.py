"""Helpers that several test folders share. The shared fixtures are in conftest.py."""
