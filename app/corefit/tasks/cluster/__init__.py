"""Passes on a Dask cluster, whose workers each keep their own shards."""
