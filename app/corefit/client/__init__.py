"""The Python door: the same calls in this process, or against a service."""
