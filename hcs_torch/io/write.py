"""Writing result tables."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from hcs_torch.tables.threads import parallel_map_batched, streamed_map
from hcs_torch.tables.vocabulary import RUNNABLE

ROW_GROUP_CELLS = 1 << 24  # 128 MB as float64, which is what a reader of Parquet holds at a time
SLICE_CELLS = 1 << 18  # that a thread formats at a time
FEWEST_SLICE_ROWS = 1024  # Arrow has a cost for each column of each slice
WIDE_COLUMNS, MOST_DISTINCT = 200, 0.25  # a matrix with up to this share of distinct values formats each one once


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write ``frame`` as CSV or Parquet, by the ending of ``path``. In a CSV, text stays text in a spreadsheet."""
    if path.suffix == ".parquet":
        _write_parquet(frame, path)
    elif _has_few_values(frame):
        _write_few_values(frame, path)
    else:
        write_pieces([frame], path)


def write_pieces(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Write ``frames``, which have the same columns, as one CSV, so that the table is never whole in memory."""
    with path.open("wb") as stream:
        for at, frame in enumerate(frames):
            stream.writelines(_csv_slices(frame, header=at == 0))


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    import pyarrow.parquet as pq

    table = pa.table(_arrow_columns(frame), [*map(str, frame.columns)])
    text = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    rows = max(ROW_GROUP_CELLS // table.num_columns, 1)
    pq.write_table(table, path, rows, use_dictionary=text, compression="none", write_statistics=False)


def _has_few_values(frame: pd.DataFrame) -> bool:
    """Whether ``frame`` is a column of names beside a wide matrix whose numbers repeat, as distances of ranks do."""
    if frame.shape[1] < WIDE_COLUMNS or frame.empty or set(frame.dtypes.iloc[1:]) != {np.dtype(float)}:
        return False
    first = frame.iloc[: SLICE_CELLS // frame.shape[1] + 1, 1:].to_numpy().ravel()
    is_named = all(isinstance(name, str) for name in frame.iloc[:, 0])
    return is_named and len(pd.unique(first)) < MOST_DISTINCT * len(first)


def _write_few_values(frame: pd.DataFrame, path: Path) -> None:
    """Write the same text as Arrow's writer would, in a fifth of its time."""
    names = pc.replace_substring(_guarded(pa.array(frame.iloc[:, 0].tolist(), pa.string())), '"', '""')
    numbers, rows = frame.iloc[:, 1:].to_numpy(), SLICE_CELLS // frame.shape[1] + 1

    def formatted(start: int) -> bytes:
        cells = pa.array(numbers[start : start + rows].ravel(), from_pandas=True).dictionary_encode()
        texts = cells.dictionary.cast(pa.string()).take(cells.indices).fill_null("")
        lines = pc.binary_join(pa.ListArray.from_arrays(range(0, len(texts) + 1, numbers.shape[1]), texts), ",")
        lines = pc.binary_join_element_wise('"', names[start : start + rows], '",', lines, "\n", "")
        return b"".join(lines.cast(pa.binary()).to_pylist())

    with path.open("wb") as stream:
        stream.writelines(_csv_slices(frame.iloc[:0], header=True))
        stream.writelines(streamed_map(formatted, range(0, len(frame), rows)))


def _csv_slices(frame: pd.DataFrame, header: bool) -> Iterator[pa.Buffer]:
    """Arrow's writer has one thread, so slices of rows are formatted in parallel."""
    names = _guarded(pa.array(map(str, frame.columns), pa.string())).to_pylist()
    table = pa.table([*map(_guarded, _arrow_columns(frame))], names)
    rows = max(SLICE_CELLS // table.num_columns, FEWEST_SLICE_ROWS)

    def formatted(start: int) -> pa.Buffer:
        text = pa.BufferOutputStream()
        options = arrow_csv.WriteOptions(include_header=header and start == 0, batch_size=rows)
        arrow_csv.write_csv(table.slice(start, rows), text, options)
        return text.getvalue()

    return streamed_map(formatted, range(0, max(len(table), 1), rows))


def _arrow_columns(frame: pd.DataFrame) -> list[pa.Array]:
    """Columns of one NumPy type are taken from one array: pandas is slow to hand out thousands of Series."""
    columns, start = [], 0
    for kind, run in groupby(frame.dtypes):
        block = frame.iloc[:, start : (start := start + len([*run]))]
        plain_numbers = isinstance(kind, np.dtype) and kind.kind in "fiu"
        columns += [*block.to_numpy().T] if plain_numbers else [column for _, column in block.items()]
    return parallel_map_batched(pa.Array.from_pandas, columns, frame.size)


def _guarded(cells: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run gets an apostrophe in front."""
    if pa.types.is_dictionary(cells.type):
        return _guarded(cells.dictionary).take(cells.indices)
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        return pc.replace_substring_regex(cells.cast(pa.string()), f"^{RUNNABLE}", r"'\1")
    return cells
