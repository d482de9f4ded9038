"""Submitting, watching and changing jobs. `job.Job` and `Client.submit` are the public ways in."""
