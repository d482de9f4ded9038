"""One typed function for each thing that a caller can do. All three front ends go through these."""
