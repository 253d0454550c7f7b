"""Readers of scans and meshes, which give x, y and z alone."""
