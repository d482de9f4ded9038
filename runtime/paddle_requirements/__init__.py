"""Installs a job's requirements on top of its image. Pods run it before the job's own command."""
