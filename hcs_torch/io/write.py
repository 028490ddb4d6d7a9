"""Writing result tables."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hcs_torch.tables.threads import parallel_map, parallel_map_batched

ROW_GROUP_CELLS = 1 << 24
SLICE_CELLS = 1 << 18  # that a thread formats at a time
_RUNNABLE = r"^('*[-=+@\t\r])"  # what a spreadsheet would take for a formula; the reader removes the apostrophe


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write ``frame`` as CSV or Parquet, by the ending of ``path``. In a CSV, text stays text in a spreadsheet."""
    (_write_parquet if path.suffix == ".parquet" else _write_csv)(frame, path)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    import pyarrow.parquet as pq

    columns = parallel_map_batched(pa.Array.from_pandas, [column for _, column in frame.items()], frame.size)
    table = pa.table(columns, [*map(str, frame.columns)])
    text = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    rows = max(ROW_GROUP_CELLS // table.num_columns, 1)
    pq.write_table(table, path, rows, use_dictionary=text, compression="none", write_statistics=False)


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Arrow's own writer has one thread, and a cost for each column of each slice. Here floats go as one array."""
    fields, start = [], 0
    for kind, run in groupby(frame.dtypes):
        block = frame.iloc[:, start : (start := start + len([*run]))]
        floats = isinstance(kind, np.dtype) and kind.kind == "f"
        fields += [_floats(block.to_numpy())] if floats else [_column(column) for _, column in block.items()]
    step = max(SLICE_CELLS // frame.shape[1], 1)

    def lines(start: int) -> pa.Buffer:
        cells = [field(slice(start, start + step)) for field in fields]
        return _joined(pc.binary_join_element_wise(*cells, ",", null_handling="replace"), "\n")[0].as_buffer()

    with path.open("wb") as stream:
        stream.write(_joined(_spelled(pa.array(map(str, frame.columns), pa.string())), ",")[0].as_buffer())
        for text in parallel_map(lines, range(0, len(frame), step)):
            stream.writelines((b"\n", text))
        stream.write(b"\n")


def _floats(values: np.ndarray) -> Callable[[slice], pa.Array]:
    def field(rows: slice) -> pa.Array:
        cells = _spelled(pa.array(values[rows].ravel(), from_pandas=True))
        return _joined(cells.fill_null("") if cells.null_count else cells, ",", values.shape[1])

    return field


def _column(column: pd.Series) -> Callable[[slice], pa.Array]:
    cells = pa.array(column, from_pandas=True)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return lambda rows: _spelled(cells[rows])


def _spelled(cells: pa.Array) -> pa.Array:
    """Cells as a CSV holds them: text is guarded and quoted."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if cells.type not in (pa.string(), pa.large_string()):
        return cells.cast(pa.string())
    guarded = pc.replace_substring_regex(cells.cast(pa.string()), _RUNNABLE, r"'\1")
    return pc.binary_join_element_wise('"', pc.replace_substring(guarded, '"', '""'), '"', "")


def _joined(cells: pa.Array, separator: str, size: int = 0) -> pa.Array:
    """Every ``size`` cells, or all, as one string."""
    offsets = np.arange(0, len(cells) + 1, size or len(cells), dtype=np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, cells), separator)
