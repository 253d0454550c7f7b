"""Write the files in this directory. It needs pyarrow, which the tests do not."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

frame = pd.DataFrame(
    {
        "a": [1.5, 2.5, 4.0],
        "region": pd.Categorical([10, 20, 10]),
        "month": pd.period_range("2020-01", periods=3, freq="M"),
        "b": [7.0, 0.5, 3.0],
    },
    index=pd.Index([5000, 9000, 2000], name="customer"),
)
wide_decimals = pa.array([Decimal("1.25")] * 3, pa.decimal256(50, 2))
table = pa.table(frame).append_column("wide", wide_decimals)
directory = Path(__file__).parent
pyarrow.parquet.write_table(table, directory / "frame.parquet")
for name, open_writer in (("frame.arrow", pa.ipc.new_file), ("frame.arrows", pa.ipc.new_stream)):
    with open_writer(directory / name, table.schema) as writer:
        writer.write_table(table)
