"""One file of single cells as a series of DataFrames, so that it never has to fit in memory as it is written."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.io.h5ad import HDF5, open_anndata
from hcs_torch.io.reader.sheets import PARQUET, Sheet, parquet_file
from hcs_torch.io.reader.table import read_pieces
from hcs_torch.io.reader.text import first_bytes, refusing
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import IsText, is_label, is_wordy, piece_rows
from hcs_torch.tables.columns import find_well_columns
from hcs_torch.tables.values import with_text_header

_MAGIC = {PARQUET: "parquet", b"SQLite format 3\0": "sqlite", HDF5: "anndata"}


def kind_of(path: Path) -> str:
    """What a file holds: parquet, sqlite, anndata, or else sheets."""
    try:
        start = first_bytes(path)
    except InputError:  # reading its sheets will say so
        return "sheets"
    return next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), "sheets")


def sheet_pieces(
    sheet: Sheet,
    is_text: IsText,
    known: Collection[str],
    decimal: str,
    ledger: Ledger,
    *,
    trusted: bool = False,
    names: Sequence[str] | None = None,
    skip: int | None = None,
) -> Iterator[pd.DataFrame]:
    """A text file or a workbook's sheet. Unless ``is_text`` is ``trusted``, the first rows tell which else is text."""
    sheet = sheet.without_cut_row(ledger, max((skip or 0) - 1, 0))
    read = partial(read_pieces, known=known, decimal=decimal, names=names, skip=skip)
    wordy: set[str] = set()
    if not trusted:
        (head,) = read(sheet.preview(), Ledger(), is_text=is_text)
        wordy = {name for name in head.frame.select_dtypes(object) if not is_text(name) and is_wordy(head.frame[name])}
    for piece in read(sheet, ledger, is_text=lambda name: name in wordy or is_text(name)):
        frame = piece.frame.astype(dict.fromkeys(wordy, "category")) if wordy else piece.frame
        unplaced = piece.plate and "plate" not in find_well_columns(frame, {})
        yield with_labels(frame, plate=piece.plate) if unplaced else frame


def with_labels(frame: pd.DataFrame, **labels: Any) -> pd.DataFrame:
    """``frame`` with more columns of text."""
    return pd.concat([frame, pd.DataFrame(labels, frame.index, dtype="category")], axis=1)


def with_vectors_spread(frame: pd.DataFrame) -> pd.DataFrame:
    """``frame`` with each column of vectors, as embeddings are often stored, replaced by a column a dimension.

    >>> list(with_vectors_spread(pd.DataFrame({"well": ["A1"], "dino": [[0.5, 2.0]]})))
    ['well', 'dino_0', 'dino_1']
    """
    for name in [name for name, kind in frame.dtypes.items() if kind == np.dtype(object)]:
        vectors = frame[name].dropna()
        first = vectors.iloc[0] if len(vectors) else None
        if isinstance(first, list | np.ndarray) and np.asarray(first).dtype.kind == "f" and len(first):
            try:
                values = pd.DataFrame(np.array(vectors.tolist(), np.float32), vectors.index)
            except ValueError:
                raise InputError(f"the vectors in column {name!r} differ in length; export them again") from None
            spread = values if len(values) == len(frame) else values.reindex(frame.index)
            frame = pd.concat([frame.drop(columns=name), spread.add_prefix(f"{name}_")], axis=1)
    return frame


def parquet_pieces(path: Path) -> Iterator[pd.DataFrame]:
    """A Parquet file, with the columns that folders such as plate=P1 above it stand for."""
    with parquet_file(path, pre_buffer=False, buffer_size=1 << 20) as file:
        fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
        names = [field.name for field in fields]
        texts = [field.name for field in fields if field.type in ("string", "large_string")]
        parts = (part.split("=", 1) for part in path.parent.parts if "=" in part)
        above = {key: unquote(value) for key, value in parts if key not in names and find_well_columns([key], {})}
        for batch in file.iter_batches(piece_rows(len(names)), columns=names):
            frame = with_text_header(batch.to_pandas(categories=texts, ignore_metadata=True), str(path))
            frame = with_vectors_spread(frame)
            yield with_labels(frame, **above) if above else frame


def anndata_pieces(data: Any) -> Iterator[pd.DataFrame]:
    """An AnnData object, which may be backed by a file: X holds the features, and obs says what each cell is."""
    if data.X is None:
        raise InputError("the AnnData input has no X; put the features there")
    about = data.obs.drop(columns=data.obs.columns.intersection(data.var_names))
    about = about[[name for name, kind in about.dtypes.items() if kind.kind != "f" or is_label(str(name))]]
    rows = piece_rows(data.n_vars)
    for start in range(0, data.n_obs, rows):
        values, labels = data.X[start : start + rows], about.iloc[start : start + rows].reset_index(drop=True)
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
        frame = pd.concat([labels.astype("category"), pd.DataFrame(values, columns=data.var_names)], axis=1)
        yield with_text_header(frame, "input")


def h5ad_pieces(path: Path) -> Iterator[pd.DataFrame]:
    """An AnnData file."""
    data = open_anndata(path, "r")
    with closing(data.file):
        yield from anndata_pieces(data)


@contextmanager
def database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open an SQLite file for reading."""
    with (
        refusing(f"{path} is a damaged database ({{}}); copy or export it again", sqlite3.Error, UnicodeError),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection,
    ):
        connection.execute("pragma trusted_schema = off")
        yield connection


def table_headers(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """The column names of each table."""
    tables = [name for (name,) in connection.execute("select name from sqlite_master where type = 'table'")]
    query = "select name from pragma_table_info(?)"
    return {table: [name for (name,) in connection.execute(query, [table])] for table in tables}


def sqlite_pieces(
    connection: sqlite3.Connection, table: str, columns: list[str], is_text: IsText
) -> Iterator[pd.DataFrame]:
    """Some ``columns`` of a table. CellProfiler stores a missing number as NULL, or as the text nan."""
    texts, numbers = [name for name in columns if is_text(name)], [name for name in columns if not is_text(name)]
    *quoted, source = ('"' + name.replace('"', '""') + '"' for name in (*texts, *numbers, table))
    cursor = connection.execute(f"select {', '.join(quoted)} from {source}")
    while rows := cursor.fetchmany(piece_rows(8 * len(columns))):  # as Python objects, values take 8 times the room
        cells = np.array(rows, object)
        try:
            values = pd.DataFrame(cells[:, len(texts) :].astype(np.float64), columns=numbers)
        except (TypeError, ValueError):
            values = pd.DataFrame(cells[:, len(texts) :], columns=numbers).infer_objects()
        yield pd.concat([pd.DataFrame(cells[:, : len(texts)], columns=texts, dtype=object), values], axis=1)
