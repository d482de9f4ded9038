"""Reads how long a server has asked its client to wait."""

import re

# A server that asks for more is asked again after this long, so that one bad header cannot stall a client.
MAX_SECONDS = 300


def parse(text: str) -> int:
    """Read the value of a Retry-After header. It gives 0 unless it is a number of seconds."""
    return min(int(text), MAX_SECONDS) if re.fullmatch(r"[0-9]{1,9}", text) else 0
