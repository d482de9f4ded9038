"""Splits many jobs into requests that the proxy accepts."""

from collections.abc import Iterator, Sequence

from paddle_core import documents, manifests

# The list that wraps the jobs needs less than this many bytes, or values.
_MARGIN = 1000


def split(rows: Sequence[str]) -> Iterator[slice]:
    """Yield the parts of `rows`, each of which is a job as JSON, that fit into one request."""
    start = size = values = 0
    for index, row in enumerate(rows):
        # Each value follows a comma or opens its collection, so this is never too low.
        row_values = 1 + sum(map(row.count, ",[{"))
        size, values = size + len(row), values + row_values
        if index > start and (
            index - start == manifests.MAX_ITEMS
            or size > documents.MAX_TEXT - _MARGIN
            or values > documents.MAX_NODES - _MARGIN
        ):
            yield slice(start, index)
            start, size, values = index, len(row), row_values
    yield slice(start, len(rows))
