"""Write the Python door's types from the schemas, since an editor cannot read them from a model.

python -m workbench.python_types > app/corefit/client/types.py
"""

import subprocess
import sys
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from corefit.errors import NESTED_FIELDS
from corefit.schemas import (
    datasets,
    evaluations,
    fits,
    inspections,
    jobs,
    parts,
    requests,
    shapes,
    streams,
)
from corefit.schemas.base import FileOptions, Model

_HEAD = '''"""The types of the Python calls' options and results, from `make generated`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray
'''
_STAYS_A_LIST = ("positions",)
_ARGUMENTS = ("points", "weights", "dataset", "stream", "fit")  # that the calls list themselves


def bare(hint):
    """Return the alternatives of a type, without their constraints."""
    if get_origin(hint) is Annotated:
        return bare(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [own for member in get_args(hint) for own in bare(member)]
    return [hint]


def is_model(hint):
    return isinstance(hint, type) and issubclass(hint, BaseModel)


def innermost(hint):
    while get_origin(hint) is list:
        hint = bare(get_args(hint)[0])[0]
    return hint


def fields_of(*models):
    """Merge the fields of alternatives, so that a shape's need no narrowing first."""
    merged = {}
    for model in models:
        model.model_rebuild()
        for name, field in model.model_fields.items():
            hints, words = merged.get(name, ([], None))
            own = [
                hint
                for hint in bare(field.annotation)
                if hint is not NoneType or not field.exclude_if
            ]
            merged[name] = hints + own, words or field.description
    return merged


class Writer:
    def __init__(self):
        self.classes, self.arrays = {}, {}

    def options(self, name, fields, base="TypedDict"):
        lines = {
            field: (self._union([*hints, NoneType], self._option, self._options_of), words)
            for field, (hints, words) in fields.items()
        }
        return self._class(f"{name}({base}, total=False)", lines)

    def result(self, name, *models, **extra):
        lines = {}
        for field, (hints, words) in fields_of(*models).items():
            number = innermost(hints[0]) if get_origin(hints[0]) is list else None
            if number in (int, float) and field not in _STAYS_A_LIST:
                self.arrays[field] = f"np.{number.__name__}64"
                hints = [
                    f"NDArray[{self.arrays[field]}]",
                    *(own for own in hints if own is NoneType),
                ]
            hint = extra.pop(field, None) or self._union(hints, self._value, self._result_of)
            if number or is_model(hints[0]):  # the request says whether it is there, so trust it
                hint = hint.replace(" | None", " | Any")
            lines[field] = hint, words
        return self._class(
            f"{name}(Record)", lines | {field: (hint, None) for field, hint in extra.items()}
        )

    def _class(self, head, lines):
        body = [
            f"    {field}: {hint}"
            + ('\n    """{}"""'.format(words.replace("\n", "\n    ")) if words else "")
            for field, (hint, words) in lines.items()
        ]
        name = head.partition("(")[0]
        self.classes.setdefault(name, "\n".join([f"class {head}:", *body]))
        return name

    def _union(self, hints, plain, of_models):
        values = [
            value for hint in hints if get_origin(hint) is Literal for value in get_args(hint)
        ]
        names = [f"Literal{list(dict.fromkeys(values))}"] if values else []
        if models := list(filter(is_model, hints)):
            names.append(of_models(models))
        names += [
            plain(own) for own in hints if get_origin(own) is not Literal and not is_model(own)
        ]
        return " | ".join(sorted(dict.fromkeys(names), key="None".__eq__))

    def _options_of(self, models):
        if not issubclass(models[0], Model) or "type" in models[0].model_fields:
            return "Mapping[str, Any]"  # part of an earlier result
        name = self.options(f"{_name(models).removesuffix('Options')}Options", fields_of(*models))
        return f"{name} | Record" if len(models) > 1 else name

    def _result_of(self, models):
        return self.result(_name(models), *models)

    def _option(self, hint):
        if get_origin(hint) is list:
            item = self._union(bare(get_args(hint)[0]), self._option, self._options_of)
            return "ArrayLike" if innermost(hint) is float else f"Sequence[{item}]"
        return "Mapping[str, str]" if get_origin(hint) is dict else self._value(hint)

    def _value(self, hint):
        if get_origin(hint) is list:
            return f"list[{self._union(bare(get_args(hint)[0]), self._value, self._result_of)}]"
        if get_origin(hint) is dict:
            return "Any"
        return {NoneType: "None", datetime: "str"}.get(hint) or getattr(hint, "__name__", hint)


def _name(models):
    """Alternatives are named by the word that they end in, such as Shape."""
    name = models[0].__name__
    return (
        name if len(set(models)) == 1 else name[max(map(name.rfind, filter(str.isupper, name))) :]
    )


def _without(fields, *names):
    return {name: own for name, own in fields.items() if name not in names}


def source():
    writer = Writer()
    nested = fields_of(*bare(shapes.Problem), fits.CoresetOptions)
    shorthands = {name: nested[name] for names in NESTED_FIELDS.values() for name in names}
    fit = fields_of(requests.FitRequest, FileOptions) | shorthands
    writer.options("FitOptions", _without(fit, *_ARGUMENTS, "problem"))
    writer.options("StreamOptions", _without(fields_of(streams.StreamSpec), "problem") | shorthands)
    inspection = fields_of(requests.InspectionRequest, FileOptions)
    writer.options("InspectionOptions", _without(inspection, *_ARGUMENTS))
    writer.options("EvaluationOptions", _without(fields_of(requests.EvaluationUpload), *_ARGUMENTS))
    writer.options("PartOptions", _without(fields_of(requests.PartUpload), "plan"))
    writer.options("ReadOptions", fields_of(FileOptions))
    writer.options("BatchOptions", _without(fields_of(requests.BatchFileOptions), "filename"))
    for model in (
        fits.FitResult,
        inspections.InspectionResult,
        parts.PartResult,
        evaluations.EvaluationResult,
    ):
        writer.result(model.__name__, model, job_id="str")
    writer.result(
        "Job",
        jobs.FitJob,
        jobs.InspectionJob,
        jobs.PartJob,
        jobs.EvaluationJob,
        spec="Any",
        result="Any",
    )
    writer.result("Dataset", datasets.Dataset)
    writer.result("Stream", streams.Stream, coreset="Any")
    arrays = ", ".join(f'"{name}": {kind}' for name, kind in writer.arrays.items())
    tail = (
        f"# The fields that hold arrays.\nARRAYS: dict[str, type[np.number[Any]]] = {{{arrays}}}\n"
    )
    text = "\n\n".join(
        [f"{_HEAD}\nfrom corefit.client.record import Record", *writer.classes.values(), tail]
    )
    formatter = [sys.executable, "-m", "ruff", "format", "--line-length=100", "-"]
    return subprocess.run(
        formatter, input=text, capture_output=True, encoding="utf-8", check=True
    ).stdout


if __name__ == "__main__":
    sys.stdout.buffer.write(source().encode())
