"""Ships this folder in the wheel, as `paddle_examples`."""
