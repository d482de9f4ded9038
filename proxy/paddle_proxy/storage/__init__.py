"""Files in the homes and the public folder. Nothing here reads a request, so any front end can use it."""
