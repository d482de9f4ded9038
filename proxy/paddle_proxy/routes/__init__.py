"""Answers on our own paths, under /paddle/v1/."""
