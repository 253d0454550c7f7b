"""Judge a whole part by its plan."""
