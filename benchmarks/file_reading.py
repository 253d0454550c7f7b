"""The table reader beside the library that would read the same file into an array.

python -m benchmarks.file_reading
"""

import gzip
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import polars as pl
import pye57

from corefit.formats.reader import read_table


def best_of(work, repeats=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def polars_csv(path, **options):
    return pl.read_csv(path, **options).to_numpy(order="c")


def text_format(head, prefix=""):
    """A header, then a line for each point. polars reads the lines."""

    def write(points, path):
        lines = pl.DataFrame(points).write_csv(separator=" ", include_header=False)
        path.write_text(
            head.format(n=len(points))
            + prefix
            + lines.replace("\n", "\n" + prefix).removesuffix(prefix)
        )

    options = {"separator": " ", "has_header": False, "skip_lines": head.count("\n")}
    return write, partial(polars_csv, **options, columns=[at + bool(prefix) for at in range(3)])


def binary_format(head):
    def write(points, path):
        path.write_bytes(head.format(n=len(points)).encode() + points.tobytes())

    return write, lambda path: np.fromfile(path, offset=len(head.format(n=ROWS)))


def table_format(write, read, **options):
    return lambda points, path: write(pl.DataFrame(points, list("xyz")), path, **options), read


def write_las(points, path):
    header = laspy.LasHeader(point_format=6)
    header.scales = np.full(3, 1e-4)
    cloud = laspy.LasData(header)
    cloud.xyz = points
    cloud.write(path)


def write_e57(points, path):
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw({f"cartesian{axis}": points[:, at] for at, axis in enumerate("XYZ")})


def write_stl(points, path):
    facets = np.zeros(len(points) - 2, FACET)
    facets["corners"] = np.lib.stride_tricks.sliding_window_view(points, (3, 3))[:, 0]
    path.write_bytes(bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes())


def stl_corners(path):
    corners = np.fromfile(path, FACET, offset=84)["corners"].reshape(-1, 3)
    return pl.DataFrame(corners).unique(maintain_order=True).to_numpy()


def json_array(path):
    return np.array(json.loads(path.read_bytes()))


ROWS, GERMAN = 1_000_000, {"separator": ";", "decimal_comma": True}
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
PLY = "ply\nformat %s 1.0\nelement vertex {n}\n" + "property double %s\n" * 3 + "end_header\n"
PCD = "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH {n}\nHEIGHT 1\nPOINTS {n}\nDATA %s\n"
Frame = pl.DataFrame
FORMATS = {
    "clean.csv": table_format(Frame.write_csv, polars_csv),
    "windows.csv": table_format(Frame.write_csv, polars_csv, line_terminator="\r\n"),
    "german.csv": table_format(Frame.write_csv, partial(polars_csv, **GERMAN), **GERMAN),
    "a.csv.gz": table_format(
        lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
        polars_csv,
    ),
    "a.parquet": table_format(
        Frame.write_parquet, lambda p: pl.read_parquet(p).to_numpy(order="c")
    ),
    "a.feather": table_format(Frame.write_ipc, lambda path: pl.read_ipc(path).to_numpy(order="c")),
    "records.json": table_format(Frame.write_json, lambda p: pl.read_json(p).to_numpy(order="c")),
    "a.jsonl": table_format(Frame.write_ndjson, lambda p: pl.read_ndjson(p).to_numpy(order="c")),
    "rows.json": (lambda points, path: path.write_text(json.dumps(points.tolist())), json_array),
    "a.xlsx": (
        lambda points, path: pd.DataFrame(points[:100_000], columns=list("xyz")).to_excel(
            path, index=False
        ),
        lambda path: pd.read_excel(path, engine="calamine").to_numpy(),
    ),
    "a.npy": (lambda points, path: np.save(path, points), np.load),
    "a.npz": (lambda points, path: np.savez(path, points), lambda path: np.load(path)["arr_0"]),
    "a.xyz": text_format(""),
    "a.obj": text_format("", "v "),
    "text.ply": text_format(PLY % ("ascii", *"xyz")),
    "text.pcd": text_format(PCD % "ascii"),
    "binary.ply": binary_format(PLY % ("binary_little_endian", *"xyz")),
    "binary.pcd": binary_format(PCD % "binary"),
    "a.stl": (write_stl, stl_corners),
    "a.las": (write_las, lambda path: laspy.read(path).xyz),
    "a.laz": (write_las, lambda path: laspy.read(path).xyz),
    "a.e57": (write_e57, lambda path: pye57.E57(str(path)).read_scan_raw(0)),
}


def main():
    points = np.random.default_rng(0).normal(0, 100, (ROWS, 3)).round(4)
    print("| file | corefit, ms | the library, ms | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, (write, peer) in FORMATS.items():
            write(points, path := Path(folder) / name)
            values = read_table(path).values
            np.testing.assert_allclose(values, points[: len(values)], atol=1e-4)
            own, other = best_of(partial(read_table, path)), best_of(partial(peer, path))
            print(
                f"| {name} | {own * 1e3:.0f} | {other * 1e3:.0f} | {own / other:.1f} |", flush=True
            )
            path.unlink()


if __name__ == "__main__":
    main()
