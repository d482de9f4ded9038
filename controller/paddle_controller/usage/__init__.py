"""The record of what each tenant's pods have held."""
