"""Jobs into pods."""
