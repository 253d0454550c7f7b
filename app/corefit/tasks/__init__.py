"""From a spec and its input to a result, with no database. Every door shares these."""
