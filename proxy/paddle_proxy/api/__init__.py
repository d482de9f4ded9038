"""The front end for /paddle/v1/. schemas/openapi.yaml describes its routes."""
