"""No route to the data files of a table with a transaction log reads them."""

import pytest

import corefit
from corefit.errors import InvalidInput

POINTS = b"x,y\n0,0\n0,2\n"
DATA_FILE = "data/year=2026/part-0.csv"
LOG_FILES = [
    ("_delta_log/00000000000000000000.json", "Delta Lake"),
    ("metadata/v2.metadata.json", "Iceberg"),
    ("metadata/00003-5f1c0a52-7d3e-4b8a-9c1d-2e6f8a0b4c7d.gz.metadata.json", "Iceberg"),
    (".hoodie/hoodie.properties", "Hudi"),
    ("_spark_metadata/0", "Spark streaming"),
]
ROUTES = ["lake", "lake/table/", "lake/table/data/year=2026", f"lake/table/{DATA_FILE}"]
ROUTES += ["lake/**/*.csv", "lake/*/data"]


def create_table(root, log_file):
    for name in (log_file, DATA_FILE):
        path = root / "lake/table" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(POINTS)
    return root / "lake/table"


@pytest.mark.parametrize("route", [*ROUTES, "directory-link", "file-link.csv", "file-*"])
@pytest.mark.parametrize(("log_file", "format_name"), LOG_FILES)
def test_table_on_disk_is_rejected(tmp_path, log_file, format_name, route):
    table = create_table(tmp_path, log_file)
    (tmp_path / "directory-link").symlink_to(table / "data")
    (tmp_path / "file-link.csv").symlink_to(table / DATA_FILE)

    with pytest.raises(InvalidInput, match=f"lake/table is .*{format_name}.*current rows"):
        corefit.fit(tmp_path / route, k=1)


def test_relative_path_and_list_are_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir((create_table(tmp_path, LOG_FILES[0][0]) / DATA_FILE).parent)

    for points in ("part-0.csv", ["part-0.csv"]):
        with pytest.raises(InvalidInput, match="Delta Lake"):
            corefit.fit(points, k=1)


def test_files_beside_a_table_or_unrelated_metadata_are_read(tmp_path):
    table = create_table(tmp_path, LOG_FILES[0][0])
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/scan.metadata.json").write_text("{}")
    (tmp_path / "lake/export.csv").write_bytes(POINTS)

    for points in (tmp_path / "lake/*.csv", table / "../export.csv"):
        assert corefit.fit(points, k=1).input.n == 2


@pytest.mark.slow
@pytest.mark.parametrize(("log_file", "format_name"), LOG_FILES[:2])
def test_table_in_a_bucket_is_rejected(store, log_file, format_name):
    prefix = f"data/{format_name.split()[0]}"
    for name in (f"table/{log_file}", f"table/{DATA_FILE}", "export.csv"):
        store.files.pipe_file(f"{prefix}/lake/{name}", POINTS)

    for route in ROUTES:
        with pytest.raises(InvalidInput, match=format_name):
            corefit.fit(f"s3://{prefix}/{route}", k=1)
    assert corefit.fit(f"s3://{prefix}/lake/*.csv", k=1).input.n == 2
