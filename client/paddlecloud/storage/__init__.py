"""Files in homes and in the public folder. `files.Files` is the public way in."""
