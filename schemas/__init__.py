"""Ships this folder in the wheel, as `paddle_schemas`."""
