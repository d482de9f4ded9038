"""What the readers of versioned files on the shared volume have in common."""


class NewerFormatError(Exception):
    """A later release wrote the file, so this one must neither guess at it nor replace it.

    It is no ValueError, because readers take that for damage, and start the file anew.
    """
