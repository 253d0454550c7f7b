"""Matrix Market and libsvm files give their values or a refusal."""

import pytest

from corefit import InvalidInput

MATRIX = [[10.5, 0, 0], [0, -2, 0], [0, 0.25, 3], [0, 0, 1500]]
BANNER = "%%MatrixMarket matrix coordinate real general\n"
ENTRIES = "4 3 5\n1 1 10.5\n2 2 -2\n3 2 0.25\n3 3 3\n4 3 1500\n"
ROWS = ["1:10.5", "2:-2", "2:0.25 3:3", "3:1500"]


def format_libsvm(*labels):
    return "".join(f"{label} {row}\n" for label, row in zip(labels, ROWS, strict=True))


EQUIVALENT = {
    "one percent sign": BANNER[1:] + ENTRIES,
    "upper case": BANNER.upper() + ENTRIES,
    "text before the banner": f"\n% exported\n  {BANNER}{ENTRIES}",
    "byte order mark": "\ufeff" + (BANNER + ENTRIES).replace("\n", "\r\n"),
    "Fortran exponents": BANNER + ENTRIES.replace("10.5", "1.05D+01").replace("1500", "+1.5d3"),
    "fractions under integer": BANNER.replace("real", "integer") + ENTRIES,
    "comments and tabs": BANNER + ENTRIES.replace(" ", " \t").replace("\n3", "\n\n% note\n3"),
    "no final line end": BANNER + ENTRIES.strip(),
    "libsvm": format_libsvm(0, 1, 0, 1),
    "libsvm count line": "4 3 2\n" + format_libsvm(0, 1, 0, 1),
    "libsvm row without labels": format_libsvm("0,1", "", "1", "0"),
}


@pytest.mark.parametrize("form", EQUIVALENT)
def test_sparse_text_gives_the_matrix(read, form):
    table = read(EQUIVALENT[form], "upload")

    assert table.sparse.toarray().tolist() == MATRIX
    assert table.weights is None


def test_xgboost_weights_are_not_features(read):
    table = read(format_libsvm("1:0.5", "0:2", "-1:1", "1:3"), "upload")

    assert table.sparse.toarray().tolist() == MATRIX
    assert table.weights.tolist() == [0.5, 2, 1, 3]


def test_count_line_sets_the_column_count(read):
    assert read("4 9 2\n" + format_libsvm(0, 1, 0, 1), "upload").shape == (4, 9)


def test_symmetric_matrix_is_mirrored(read):
    coordinates = "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n"
    array = "%%MatrixMarket matrix array real symmetric\n2 2\n1\n1D0\n0\n"

    assert read(coordinates).sparse.toarray().tolist() == [[1, 1], [1, 0]]
    assert read(array).values.tolist() == [[1, 1], [1, 0]]


REFUSED = {
    'line 3: "1 1 10,5"': BANNER + ENTRIES.replace("10.5", "10,5"),
    'line 3: "1 1 10.5kg"': BANNER + ENTRIES.replace("10.5", "10.5kg"),
    'line 3: "1 1 10 5"': BANNER + ENTRIES.replace("10.5", "10 5"),
    "is not a row and a column": BANNER.replace("real", "pattern") + ENTRIES,
    "states 5 entries, but holds 4": BANNER + ENTRIES.removesuffix("4 3 1500\n"),
    "for a real matrix": BANNER.replace("real", "complex") + ENTRIES,
    "add a Matrix Market banner": ENTRIES,
    "both triangles": BANNER.replace("general", "symmetric") + "2 2 2\n1 2 5\n2 1 5\n",
    "may be `label:weight`": format_libsvm(*["0:0.5"] * 4),
    "give every line a weight": format_libsvm("1:0.5", "0", "1:1", "1:3"),
    "states 5 rows": "5 3 2\n" + format_libsvm(0, 1, 0, 1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_irregular_sparse_text_is_refused_with_the_cause(read, message):
    with pytest.raises(InvalidInput, match=message):
        read(REFUSED[message], "upload")
