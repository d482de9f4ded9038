"""Why a pod does not start."""


class NotYetError(Exception):
    """Something that the pod refers to is missing, and may still come."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class StartError(Exception):
    """The pod's command can never be run."""
