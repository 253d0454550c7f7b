"""Shards on disk, and results as plain data that can be compared bit for bit."""

import numpy as np
import polars as pl

from workbench.inputs import uneven_clusters

LARGE = 1_100_000  # rows of three numbers, which are too many to be gathered in memory


def frame(n, **more):
    points = uneven_clusters(n, 3, 5).astype(np.float32)
    return pl.DataFrame(points, schema=["x", "y", "z"]).with_columns(**more)


def sharded(whole, folder, shares=(0.3, 0, 0.001, 0.2, 0.15, 0.1, 0.1)):
    """Write uneven shards, every other one with its columns in reverse order."""
    folder.mkdir(parents=True, exist_ok=True)
    cuts = [0, *(np.cumsum(shares) * len(whole)).astype(int).tolist(), len(whole)]
    for at in range(len(cuts) - 1):
        part = whole[cuts[at] : cuts[at + 1]].select(whole.columns[:: -1 if at % 2 else 1])
        part.write_parquet(folder / f"part-{at:02}.parquet", compression="uncompressed")
    (folder / "_SUCCESS").touch()
    (folder / ".part-00.parquet.crc").write_bytes(b"crc\0\1")
    return folder


def bits(result):
    def plain(value):
        if isinstance(value, dict):
            return {name: plain(own) for name, own in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return value.tobytes() if isinstance(value, np.ndarray) else value

    return plain({name: own for name, own in result.items() if name not in ("timings", "job_id")})
