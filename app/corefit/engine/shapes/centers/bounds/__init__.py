"""Lower bounds for k centres."""
