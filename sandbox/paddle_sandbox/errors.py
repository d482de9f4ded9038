"""The sandbox's expected failures."""


class SandboxError(Exception):
    """Its message says what went wrong and what to do. The command prints it without a traceback."""
