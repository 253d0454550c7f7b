"""`corefit fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from corefit.cli import shared
from corefit.cli.shared import OUTPUT
from corefit.errors import InvalidInput

_PROBLEM = ("shape", "k", "j", "objective", "power", "through_origin", "metric", "cutoff")


def fit(
    files: shared.Files,
    shape: Annotated[
        str | None,
        Option(
            help="What to fit: centers (implied by -k), flats (by -j), circle, sphere, "
            "cylinder or cone."
        ),
    ] = None,
    k: Annotated[int | None, Option("--k", "-k", help="How many centers or flats to fit.")] = None,
    j: Annotated[int | None, Option("--j", "-j", help="The dimension of each flat.")] = None,
    objective: Annotated[
        str | None,
        Option(
            help="What to minimize: the sum of the distances, or their max.", show_default="sum"
        ),
    ] = None,
    power: Annotated[
        float | None, Option(help="The power of each distance in the sum.", show_default="2")
    ] = None,
    through_origin: Annotated[
        bool | None, Option("--through-origin", help="Make every flat pass through the origin.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="How to measure to a centre: euclidean, cosine or great_circle.")
    ] = None,
    cutoff: Annotated[
        float | None, Option(help="Farther points are outliers, and pull no more.")
    ] = None,
    standardize: Annotated[
        bool | None, Option("--standardize", help="Give every column a deviation of 1.")
    ] = None,
    init: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Start from a saved fit's shape.")
    ] = None,
    sweep: Annotated[bool | None, Option("--sweep", help="Also cost every smaller k.")] = None,
    epsilon: Annotated[
        float | None, Option(help="The coreset's error.", show_default="0.1")
    ] = None,
    size: Annotated[int | None, Option(help="The coreset's size, in place of its error.")] = None,
    method: Annotated[
        str | None,
        Option(help="How to draw the coreset: auto, sensitivity, peeling, uniform, or none."),
    ] = None,
    effort: Annotated[
        str | None, Option(help="How hard to search: normal, or quick for speed before quality.")
    ] = None,
    max_gap: Annotated[float | None, Option(help="Improve until this gap is proved.")] = None,
    time_limit: Annotated[
        float | None, Option(help="The most seconds to spend on improving the fit.")
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same result.")] = None,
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
    plot: shared.Plot = None,
    coreset: Annotated[
        Path | None, Option(help="Write the coreset as .csv or .npz.", rich_help_panel=OUTPUT)
    ] = None,
    rows: shared.Rows = None,
    include: Annotated[
        str | None,
        Option(
            help="Values to give for each row, with commas: labels, distances, "
            "sensitivities or coordinates.",
            rich_help_panel=OUTPUT,
        ),
    ] = None,
) -> None:
    """Fit a shape to a file or to shards, here or on a service."""
    flags = dict(locals())
    from corefit.client.summaries import summary

    fields = shared.fields_of(
        spec,
        shared.input_flags(flags)
        | {f"problem.{name}": flags[name] for name in _PROBLEM}
        | {f"coreset.{name}": flags[name] for name in ("epsilon", "size", "method")}
        | {
            name: flags[name]
            for name in ("standardize", "sweep", "effort", "max_gap", "time_limit", "seed")
        }
        | {"include": include and include.split(",")},
    )
    if init is not None:
        from corefit.client.arguments import fitted_of

        fields["init"] = fitted_of(init).shape
    if "problem" not in fields:
        raise InvalidInput("say what to fit, such as -k 5 for clusters or --shape circle")
    if rows and not fields.get("include"):
        fields["include"] = ["labels", "distances"]
    save = ({"plot.svg": plot} if plot else {}) | shared.tables_to_save(coreset=coreset, rows=rows)
    points = shared.points_of(files, url, dask)
    with shared.door(url, key) as door, shared.progress_bar() as progress:
        result = door.fit(**points, progress=progress, save=save, **fields)
    print(result.to_json() if as_json else summary(result))
