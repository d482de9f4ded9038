"""Records the resources that each tenant's pods have held."""
