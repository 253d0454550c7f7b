"""Where on a feature its points lie, and so what they can show: one module for each surface."""
