"""A table keeps its header, or is refused; text that is no table is refused as such."""

import json
import random
import textwrap

import numpy as np
import pytest

from corefit import InvalidInput
from corefit.formats import export
from corefit.formats.reader import read_table
from tests.formats.choosing import choose
from tests.formats.test_other_formats import workbook

VALUES = np.random.default_rng(0).uniform(100, 5000, (12, 3)).round(1).tolist()
LABELLED = [[f"P{index}", *row] for index, row in enumerate(VALUES)]


def format_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture(params=[format_csv, lambda rows: workbook(a=rows)], ids=["csv", "xlsx"])
def write(request):
    return request.param


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ([["lat", "lon", "t"], ["degrees_north", "degrees_east", "K"]], ["lat", "lon", "t"]),
        ([["depth", "speed", "t"], ["m", "m/s", "°C"]], ["depth [m]", "speed", "t"]),
        ([["x", "y", "t"], ["mm", "mm", "s"]], ["x [mm]", "y [mm]", "t"]),
        ([["Size", "Size", "Mass"], ["a", "b", "c"]], ["a", "b", "c"]),
        ([["Part", "Shift", "Line"], [], ["a", "b", "c"]], ["a", "b", "c"]),
    ],
)
def test_header_is_found_among_two_rows_of_text(read, write, rows, names):
    table = read(write([*rows, *VALUES]))

    assert (table.names, table.values.tolist()) == (names, VALUES)


def test_two_possible_headers_need_an_option(read, write):
    content = write([["age", "spend", "mass"], ["years", "EUR", "kg"], *VALUES])

    with pytest.raises(InvalidInput, match=r"row 1 or row 2 .*`skip_rows`.*`header`"):
        read(content)
    assert read(content, header=True).names == ["age", "spend", "mass"]
    assert read(content, header=True).values.tolist() == VALUES
    assert read(content, skip_rows=1).names == ["years", "EUR", "kg"]


WAVELENGTHS = [400.5, 401.2, 402.1, 402.6, 403.4, 404.1, 404.7, 405.5]
NUMERIC_HEADERS = {
    "years": [["name", 2022, 2023, 2024], *LABELLED],
    "years without labels": [[2022, 2023, 2024], *VALUES],
    "two years": [["name", 2023, 2024], *(row[:3] for row in LABELLED)],
    "years above integers": [[2022, 2023, 2024], *np.round(VALUES).astype(int).tolist()],
    "uneven years": [[1990, 2000, 2024], *(np.array(VALUES) / 1024).tolist()],
    "wavelengths": [WAVELENGTHS, *np.random.default_rng(0).random((9, 8)).round(3).tolist()],
}


@pytest.mark.parametrize("kind", NUMERIC_HEADERS)
def test_header_of_numbers_is_not_taken_for_a_point(read, write, kind):
    header, *rows = NUMERIC_HEADERS[kind]
    content = write([header, *rows])

    with pytest.raises(InvalidInput, match="`header`"):
        read(content)
    assert [field.name for field in read(content, header=True).fields] == list(map(str, header))
    assert len(read(content, header=False).values) == len(rows) + 1


def test_json_header_of_quoted_numbers_is_a_header(read):
    table = read(json.dumps([["name", "2022", "2023", "2024"], *LABELLED]))

    assert (table.names, table.values.tolist()) == (["2022", "2023", "2024"], VALUES)


def test_input_of_a_finished_job_is_read_again_without_ambiguity_errors(tmp_path):
    (tmp_path / "a.csv").write_text(format_csv(NUMERIC_HEADERS["years"]))

    assert read_table(tmp_path / "a.csv", is_accepted=True).shape == (13, 3)


@pytest.mark.parametrize("header", [[["name", *"abc"]], [["name", *"abc"], ["", "mm", "mm", "mm"]]])
def test_repeated_header_is_skipped(points, write, header):
    assert points(write([*header, *LABELLED] * 3)) == VALUES * 3


def test_repeated_header_is_skipped_with_its_byte_order_mark_or_numbers(points):
    part = format_csv(NUMERIC_HEADERS["years"]).replace("\n", "\r\n").encode("utf-8-sig")

    assert points(part * 2, header=True) == VALUES * 2


@pytest.mark.parametrize("name", ["+x", "+1", "+5 V", "-", "-1 m", "=a", "@b", "a;=1"])
def test_exported_coreset_reads_back_with_a_name_like_a_formula(read, name):
    table = read(export.coreset_csv(VALUES, np.full(12, 1.5), range(12), [name, "b", "c"]))

    assert choose(table, weight_column="weight").names == [name, "b", "c"]


@pytest.mark.parametrize("seed", range(20))
def test_prose_is_refused_as_holding_no_table(read, seed):
    rng = random.Random(seed)
    words = ["the", "licence", "applies", "to", "copies,", "of", "any", "work;", "see", "section"]
    text = " ".join(rng.choices([*words * 8, "2", "4.", "2004,"], k=280))
    content = "Version 2.0, January 2004\n\n" + textwrap.fill(text, 72) + "\n"

    with pytest.raises(InvalidInput, match='"LICENSE" holds no table'):
        read(content, "LICENSE")
