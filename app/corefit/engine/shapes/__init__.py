"""Each family of shapes, with its own solvers, bounds and coresets."""
