"""Authorization, a replica's state, and the operations that use more than one store."""
