"""Single cells from any mix of tables, databases and CellProfiler exports, as one table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from hcs_torch import progress
from hcs_torch.errors import InputError, some
from hcs_torch.io.cells import cellprofiler
from hcs_torch.io.cells.pieces import (
    anndata_pieces,
    database,
    h5ad_pieces,
    kind_of,
    parquet_pieces,
    sheet_pieces,
    sqlite_pieces,
    table_headers,
    with_labels,
    with_vectors_spread,
)
from hcs_torch.io.files import sheet_source, source_names
from hcs_torch.io.image_runs import CELLS, own_tables
from hcs_torch.io.reader.dialect import mentions
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import CELL_NAMES, CellTable, Collector, IsText, collect, is_place, row_pieces
from hcs_torch.tables.columns import SOURCE, WELL_NAMES, find_well_columns, plain
from hcs_torch.tables.values import with_text_header


def image_runs(paths: Sequence[Path]) -> list[Path]:
    """The folders of the ``images`` runs whose cells are among ``paths``."""
    owners = (place.parent for path in paths for place in (path, path.parent) if place.name == CELLS)
    return [folder for folder in dict.fromkeys(owners) if (folder / "fields.csv").is_file()]


def cells_in_memory(given: Any, is_text: IsText, ledger: Ledger) -> CellTable:
    """A caller's DataFrame or AnnData object."""
    if hasattr(given, "obs"):
        return collect(anndata_pieces(given), is_text, "input", ledger)
    return collect(map(with_vectors_spread, row_pieces(with_text_header(given, "input"))), is_text, "input", ledger)


def read_cells(
    paths: Sequence[Path], named: Mapping[str, str], is_text: IsText, decimal: str, ledger: Ledger, wells: bool = False
) -> CellTable:
    """Read every file of ``paths``. Among several, one that is damaged or holds no cells is named and passed over.

    With ``wells``, tables with a row a well are read too.
    """
    paths = own_tables(paths, CELLS)
    kinds = {path: kind_of(path) for path in paths}
    sizes = {path: path.stat().st_size + 1 for path in paths}
    exports = cellprofiler.Exports(is_text, decimal, ledger)
    tables = _Tables(named=named, is_text=is_text, decimal=decimal, ledger=ledger, several=len(paths) > 1, wells=wells)
    with progress.task("Reading", sum(sizes.values())) as advance:
        sets = cellprofiler.find_exports([path for path in paths if kinds[path] == "sheets"])
        for files in sets:  # a folder for each site lies in its plate's
            folder = files[0].resolve().parent
            plate = folder.parent if len(sets) > 1 else folder
            exports.add_spreadsheets(files, plate.name, lambda path: advance(sizes[path]))
        taken = set(chain(*sets))
        others = [path for path in paths if path not in taken]
        for path, name in zip(others, source_names(others), strict=True):
            source = path.parent.name if path.parent.suffix == ".parquet" else name
            if kinds[path] == "sqlite" and _is_export(path):
                exports.add_database(path, source)
            else:
                tables.add(path, kinds[path], source, sizes[path], advance)
    return _together(exports.finish(), tables.collector, paths, ledger)


def _together(exported: CellTable | None, tables: Collector, paths: Sequence[Path], ledger: Ledger) -> CellTable:
    if exported and not tables.rows:
        return exported
    for piece in exported.pieces() if exported else ():
        tables.add(piece, "CellProfiler's export")
    if not tables.rows:
        faults = [item for entry in ledger.left_out if entry.reason.startswith("damaged") for item in entry.items]
        cause = f"damaged: {some(faults, 3)}" if faults else f"{some(paths, 3)} has no rows of measurements"
        raise InputError(f"the input holds no cells ({cause}); export it again, with a row for each cell")
    return tables.finish()


def _is_export(path: Path) -> bool:
    with database(path) as connection:
        return cellprofiler.is_export(table_headers(connection))


@dataclass(kw_only=True)
class _Tables:
    """Gathers the files that are no export of CellProfiler's."""

    named: Mapping[str, str]
    is_text: IsText
    decimal: str
    ledger: Ledger
    several: bool  # files
    wells: bool  # whether a table with a row a well counts

    def __post_init__(self) -> None:
        self.collector = Collector(self.is_text, self.ledger)

    def add(self, path: Path, kind: str, source: str, size: int, advance: progress.Advance) -> None:
        for name, pieces in self._tables(path, kind):
            where = f"{path} ({name})" if name else path
            first = next(pieces, pd.DataFrame())
            if (self.several or name) and not self._holds_measurements(first):
                self.ledger.leave_out("file", "holds no cells", [where])
                continue
            label = {SOURCE: sheet_source(source, name, self.several)}
            for piece in chain([first], pieces):
                self.collector.add(piece if SOURCE in piece else with_labels(piece, **label), where)
                step = min(8 * piece.size, size)  # about the bytes of a value as text
                size -= step
                advance(step)
        advance(size)

    def _tables(self, path: Path, kind: str) -> Iterator[tuple[str, Iterator[pd.DataFrame]]]:
        """The tables of a file, with their names if there are several."""
        if kind == "parquet":
            yield "", parquet_pieces(path)
        elif kind == "anndata":
            yield "", h5ad_pieces(path)
        elif kind == "sqlite":
            with database(path) as connection:
                headers = table_headers(connection)
                for table, columns in headers.items():
                    yield table if len(headers) > 1 else "", sqlite_pieces(connection, table, columns, self.is_text)
        else:
            yield from self._sheets(path)

    def _sheets(self, path: Path) -> Iterator[tuple[str, Iterator[pd.DataFrame]]]:
        known = {*WELL_NAMES, *CELL_NAMES, *map(plain, self.named.values())}
        try:
            sheets = read_sheets(path, self.ledger)
        except InputError as error:
            if not self.several:
                raise
            self.ledger.leave_out("file", "damaged", [error.cause])
            self.ledger.note("Some files could not be read; they are listed as left out.")
            return
        for sheet in sheets:
            if (self.several or sheet.name) and not mentions(sheet, known):
                self.ledger.leave_out("file", "holds no cells", [sheet])
            else:
                yield sheet.name, sheet_pieces(sheet, self.is_text, known, self.decimal, self.ledger)

    def _holds_measurements(self, piece: pd.DataFrame) -> bool:
        """False for a layout, and for a summary with a row a well where cells are wanted."""
        found = find_well_columns(piece.columns, self.named)
        keys = [found[role][0] for role in ("plate", "well", "row", "column") if role in found]
        numbers = (name for name, kind in piece.dtypes.items() if kind.kind in "fiu")
        measured = any(not self.is_text(name) and not is_place(name) for name in numbers)
        by_well = len(piece) > 1 and bool(found.keys() & {"well", "row"}) and not piece.duplicated(keys).any()
        return measured and not piece.empty and (self.wells or not by_well)
