"""Lower bounds for circles, spheres and cylinders."""
