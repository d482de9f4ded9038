"""Makes jobs from the model definitions of a model zoo."""
