"""A simulated cluster for the real planner and the real steps of a job to run."""
