"""Generate the input for a seed, read it, and classify the outcome."""

import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import get_args

import corefit
from corefit.errors import CorefitError
from corefit.formats.columns import select
from corefit.formats.defaults import Purpose
from corefit.formats.reader import read_table
from corefit.formats.reading import parsing
from corefit.schemas.base import ColumnOptions, FileOptions
from workbench.fuzzing.corpus import CORPUS
from workbench.fuzzing.mutations import mutate_file

_PACKAGE_DIRECTORY = str(Path(corefit.__file__).parent)
_TABLE_OPTIONS = [
    *({"header": value} for value in (True, False)),
    *({"skip_rows": count} for count in (1, 3, 100)),
    *({"skip_footer": count} for count in (0, 2, 100)),
    {"decimal": ","},
]
_OPTIONS = {
    "delimited": [*_TABLE_OPTIONS, *({"delimiter": mark} for mark in ",; "), {"encoding": "utf-8"}],
    "workbook": [*_TABLE_OPTIONS, {"sheet": 0}],
    "json": [{"skip_footer": 2}, {"decimal": ","}, {"point_set": 0}],
    "ptx": [{"point_set": "all"}, {"point_set": 1}],
    "qif": [{"point_set": "all"}, {"point_set": "4"}],
}
# These show a missing check even where a reader translates them into InvalidInput.
_PROGRAMMING_ERRORS = (
    *(ArithmeticError, AssertionError, AttributeError, IndexError, KeyError, NameError),
    *(StopIteration, TypeError),
)


@dataclass(frozen=True)
class FuzzInput:
    filename: str
    content: bytes
    options: FileOptions
    label_columns: list[str] | None


def generate_input(parser: str, seed: int) -> FuzzInput:
    rng = Random(f"{parser} {seed}")
    filename, content = rng.choice(CORPUS[parser])
    content = mutate_file(content, [donor for _, donor in CORPUS[parser]], rng)
    options = rng.choice(_OPTIONS.get(parser, [{}])) if rng.random() < 0.3 else {}
    label_columns = rng.choice([None, None, None, [], ["id", "x"]])
    return FuzzInput(filename, content, FileOptions(**options), label_columns)


def read_input(fuzz_input: FuzzInput, path: Path) -> bool:
    """Write the input to `path`, read it and select its columns. Returns whether it was accepted.

    Raises any exception that is not a CorefitError, and any programming error or MemoryError
    that `parsing` translated into one.
    """
    path.write_bytes(fuzz_input.content)
    try:
        table = read_table(
            path, fuzz_input.filename, fuzz_input.options, labelled=fuzz_input.label_columns
        )
    except CorefitError as error:
        is_from_catch_all = traceback.extract_tb(error.__traceback__)[-1].name == parsing.__name__
        if is_from_catch_all and _is_defect(error.__cause__):
            raise error.__cause__ from None
        return False
    for purpose in get_args(Purpose):
        with suppress(CorefitError):
            select(table, ColumnOptions(missing="drop"), purpose)
    return True


def _is_defect(cause: BaseException | None) -> bool:
    if isinstance(cause, _PROGRAMMING_ERRORS):
        innermost = traceback.extract_tb(cause.__traceback__)[-1]
        return innermost.filename.startswith(_PACKAGE_DIRECTORY)
    return isinstance(cause, MemoryError | TimeoutError)


def format_failure(error: BaseException) -> str:
    """Return the exception's type and its innermost frame in corefit, which identify a defect."""
    frames = traceback.extract_tb(error.__traceback__)
    own_frames = [frame for frame in frames if frame.filename.startswith(_PACKAGE_DIRECTORY)]
    frame = (own_frames or frames)[-1]
    return f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
