"""What every part of the controller shares: its settings, the work queue and calls to the storage."""
