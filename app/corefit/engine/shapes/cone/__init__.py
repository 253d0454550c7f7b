"""The cone: one nappe, from its apex on and without an end."""
