"""What every request passes: authentication, its context and its audit line."""
