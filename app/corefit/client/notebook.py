"""Show a result in a notebook."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from html import escape

from corefit.client.record import Record, plain
from corefit.client.summaries import lines_of
from corefit.errors import CorefitError


def as_html(result: Record, picture: Callable[[], bytes] | None) -> str | None:
    """Return a table and a picture, or None for a record that is no result."""
    if not (lines := lines_of(result)):
        return None
    cell = '<{0} style="text-align: left">{1}</{0}>'.format
    rows = "".join(
        f"<tr>{cell('th', escape(name))}{cell('td', escape(text))}</tr>" for name, text in lines
    )
    drawn = b""
    with suppress(CorefitError, OSError):  # its job may be gone
        drawn = (picture() if picture else b"") or _of_coreset(result)
    source = f"data:image/svg+xml;base64,{b64encode(drawn).decode()}"
    image = f'<img src="{source}" alt="The points and the shape" style="max-width: 100%">'
    return f"<table>{rows}</table>{image if drawn else ''}"


def _of_coreset(result: Record) -> bytes:
    if not (result.get("coreset") and result.get("problem")):
        return b""
    from corefit.schemas.fits import FitResult, FitSpec, RowValues
    from corefit.tasks.pictures import fit_svg

    fit = FitResult.model_validate(
        plain({name: own for name, own in result.items() if name not in RowValues.model_fields})
    )
    return fit_svg(FitSpec.model_validate({"problem": fit.problem}), fit, None)
