"""Turns accounts into namespaces and jobs into pods."""
