"""Names for the engine's arrays. A kernel's compiled signatures are read from them."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Layout:
    """A C-ordered array of `ndim` dimensions, in any one of `dtypes`."""

    ndim: int
    dtypes: tuple[str, ...]


WRITABLE = "writable"
_Array = TypeVar("_Array")
Out = Annotated[_Array, WRITABLE]  # marks a kernel argument that is written to

Points = Annotated[NDArray[Any], Layout(2, ("float32", "float64"))]  # input rows, as stored
Floats = Annotated[NDArray[np.float64], Layout(1, ("float64",))]
Matrix = Annotated[NDArray[np.float64], Layout(2, ("float64",))]
Cube = Annotated[NDArray[np.float64], Layout(3, ("float64",))]
Floats32 = Annotated[NDArray[np.float32], Layout(1, ("float32",))]
Matrix32 = Annotated[NDArray[np.float32], Layout(2, ("float32",))]
WordMatrix = Annotated[NDArray[np.int32], Layout(2, ("int32",))]
Labels = Annotated[NDArray[np.int32], Layout(1, ("int32",))]
Rows = Annotated[NDArray[np.int64], Layout(1, ("int64",))]
Flags = Annotated[NDArray[np.bool_], Layout(1, ("bool",))]
