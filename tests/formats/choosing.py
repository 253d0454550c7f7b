from corefit.formats.columns import select
from corefit.schemas.base import ColumnOptions


def choose(table, columns=None, geometric=False, **options):
    purpose = "surface" if geometric else "features"
    return select(table, ColumnOptions(columns=columns, **options), purpose)
