"""Whatever the dialect, a file gives its numbers exactly, or an error; never other numbers."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corefit.errors import CorefitError, InvalidInput

seeded = settings(
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-99, 99).map(float)
tables = st.integers(2, 3).flatmap(
    lambda d: st.lists(st.lists(numbers, min_size=d, max_size=d), min_size=4, max_size=12)
)
dialects = st.fixed_dictionaries(
    {
        "marks": st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
        "ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "titles": st.sampled_from([[], ["Prüfung of bore 2"], ["# a, b; c", ""]]),
        "between": st.sampled_from([[], [""], ["# 1,2,3"]]),
        "quote": st.sampled_from(["", '"']),
        "has_header": st.booleans(),
        "has_labels": st.booleans(),
        "has_trailing": st.booleans(),
    }
)


def written(cells, dialect):
    """Return a file's bytes, and the line number of each row of cells."""
    (delimiter, decimal), quote = dialect["marks"], dialect["quote"]

    def line(label, row):
        row = [label] * dialect["has_labels"] + row
        joined = delimiter.join(quote + cell.replace(".", decimal) + quote for cell in row)
        return joined + delimiter * dialect["has_trailing"]

    lines, line_numbers = list(dialect["titles"]), []
    if dialect["has_header"]:
        lines.append(line("name", list("xyz")[: min(map(len, cells))]))
    for at, row in enumerate(cells):
        line_numbers.append(len(lines) + 1)
        lines += [line(f"P{at}", row), *dialect["between"]]
    return dialect["ending"].join(lines).encode(dialect["encoding"]), line_numbers


def cells_of(rows):
    return [[f"{value:.17e}" if value % 1 else repr(value) for value in row] for row in rows]


@pytest.mark.slow
@seeded
@given(tables, dialects)
def test_every_dialect_gives_the_numbers_exactly(read, rows, dialect):
    assert read(written(cells_of(rows), dialect)[0]).values.tolist() == rows


@pytest.mark.slow
@seeded
@given(
    tables, dialects, st.integers(0, 99), st.sampled_from(["1.2.3", "NaN", "n/a", "12x", "1e999"])
)
def test_a_bad_cell_is_reported_on_its_own_line(read, rows, dialect, place, bad):
    cells, row = cells_of(rows), place % len(rows)
    cells[row][place % len(rows[0])] = bad
    content, line_numbers = written(cells, dialect)
    (fault,) = filter(None, (field.fault for field in read(content).fields))
    assert fault.startswith(f"row {line_numbers[row]}, ")


@pytest.mark.slow
@seeded
@given(tables, dialects, st.integers(0, 99))
def test_a_row_with_an_extra_cell_is_never_dropped_or_cut(points, rows, dialect, place):
    cells = cells_of(rows)
    cells[place % len(rows)].append("2.5")
    with pytest.raises(InvalidInput, match="row"):
        points(written(cells, dialect)[0])


pieces = [*'0123456789,;.\t \n\r"#-ex[]{}:\0µ', "x,y\n", "1.5,2.5\n", "1,5;2,5\n", "nan"]


@seeded
@given(st.lists(st.sampled_from(pieces), max_size=40).map("".join) | st.binary(max_size=60))
def test_any_bytes_give_finite_columns_or_a_clear_error(read, content):
    with suppress(CorefitError):
        table = read(content)
        assert table.values.size
        clean = [own.slot for own in table.fields if own.slot is not None and not own.fault]
        assert np.isfinite(table.values[:, clean]).all()
        assert table.low[clean].tolist() == table.values[:, clean].min(axis=0).tolist()
