"""`corefit evaluate`."""

from typing import Annotated

from typer import Option

from corefit.cli import shared
from corefit.errors import InvalidInput


def evaluate(
    files: shared.Files,
    fit: Annotated[
        str | None, Option(help="A file from `corefit fit --json`, or with --url a job's id.")
    ] = None,
    spec: shared.Spec = None,
    url: shared.Url = None,
    key: shared.Key = None,
    dask: shared.Dask = None,
    columns: shared.Columns = None,
    ignore_columns: shared.Columns = None,
    weight_column: shared.WeightColumn = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    point_set: shared.PointSet = None,
    header: shared.Header = None,
    skip_rows: shared.SkipRows = None,
    skip_footer: shared.SkipFooter = None,
    missing: shared.Missing = None,
    as_json: shared.AsJson = False,
    rows: shared.Rows = None,
) -> None:
    """Cost an earlier fit's shape on new points, and label them."""
    flags = dict(locals())
    from corefit.client.summaries import summary

    fields = shared.fields_of(spec, shared.input_flags(flags) | {"fit": fit})
    if not fields.keys() & {"fit", "shape"}:
        raise InvalidInput("say which fit to use, such as --fit model.json")
    if rows and not fields.get("include"):
        fields["include"] = ["labels", "distances"]
    points = shared.points_of(files, url, dask)
    with shared.door(url, key) as door, shared.progress_bar() as progress:
        save = shared.tables_to_save(rows=rows)
        result = door.evaluate(**points, progress=progress, save=save, **fields)
    print(result.to_json() if as_json else summary(result))
