"""What the job commands do, apart from their command lines."""
