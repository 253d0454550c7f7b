"""Lower bounds for flats."""
