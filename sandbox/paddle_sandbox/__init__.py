"""A whole cluster on one Linux machine, for trying and for tests."""
