"""The numerical core: no HTTP, no storage and no pydantic."""
