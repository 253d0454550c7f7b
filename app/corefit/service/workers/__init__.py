"""Worker processes, and the code on each side of their pipes."""
