"""A simulated cluster for the real scheduler and the real steps of a job to run."""
