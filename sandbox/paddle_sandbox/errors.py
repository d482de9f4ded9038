"""The one error that the command prints as a message instead of a traceback."""


class SandboxError(Exception):
    """Says what went wrong and what to do about it."""
