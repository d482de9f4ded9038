"""Installs a job's requirements on top of its image. Pods run it before the job's own command."""

# The longest that pip may take. No stall limit applies to an install, so this is what ends one that hangs.
INSTALL_SECONDS = 3600
