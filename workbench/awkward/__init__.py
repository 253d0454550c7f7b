"""A seeded search for poor fits and false claims. Only `checks` imports corefit."""
