"""The base of every result in Python."""

import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

_Kind = TypeVar("_Kind", bound="Record")


class Record(dict[str, Any]):
    """A dict whose keys are also attributes: `result.shape` is `result["shape"]`."""

    if not TYPE_CHECKING:  # a type checker should know only the fields that a subclass declares

        def __getattr__(self, name: str) -> Any:
            if name not in self:
                raise AttributeError(f"there is no {name!r} among {', '.join(self)}")
            return self[name]

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self]

    def __getstate__(self) -> None:
        """Only the fields are kept, and not the means to draw them."""

    def _repr_html_(self) -> str | None:
        """In a notebook, a result shows as a short table and its picture."""
        from corefit.client.notebook import as_html

        return as_html(self, vars(self).get("_picture"))

    def to_json(self) -> str:
        """A dropped row's NaN becomes null."""
        return msgspec.json.format(msgspec.json.encode(plain(self)), indent=0).decode()


def drawable(result: _Kind, picture: Callable[[], bytes]) -> _Kind:
    """Keep the means to draw a result, which may hold its input, but only in a notebook."""
    if "IPython" in sys.modules:
        vars(result)["_picture"] = picture
    return result


def plain(value: Any) -> Any:
    """Replace arrays, NumPy scalars and models with what JSON has."""
    return msgspec.to_builtins(value, enc_hook=builtin, builtin_types=[datetime])


def builtin(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "indptr"):
        return {name: getattr(value, name) for name in ("shape", "indptr", "indices", "data")}
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an option cannot be a {type(value).__name__}")
