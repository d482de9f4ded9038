"""Files in homes and the public folder. Other commands use `api`."""
