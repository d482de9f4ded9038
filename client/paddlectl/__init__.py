"""The thin client, for users and admins."""
