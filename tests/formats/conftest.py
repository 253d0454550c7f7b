import numpy as np
import pytest

from corefit.formats.reader import read_table
from corefit.schemas.base import FileOptions
from tests.formats.choosing import choose


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or a path, and return the table."""

    def read(content, name="points.csv", **options):
        path = tmp_path / "upload"
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path, name = content, content.name
        return read_table(path, name, FileOptions(**options))

    return read


@pytest.fixture
def points(read):
    """Read a file, and return the columns that a fit would use."""

    def points(content, name="points.csv", geometric=False, **options):
        table = read(content, name, **options)
        chosen = choose(table, geometric=geometric).slots
        return np.asarray(table.values[:, chosen], float).tolist()

    return points
