"""Single cells from any mix of tables, databases and CellProfiler exports, as one table."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd

from hcs_torch import progress
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.phenotypes.read import cell_pieces, cellprofiler
from hcs_torch.io.files import sheet_source, source_names
from hcs_torch.io.image_runs import CELLS, own_tables
from hcs_torch.io.reader.dialect import mentions
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import CELL_NAMES, CellTable, Collector, IsText, is_place
from hcs_torch.tables.columns import SOURCE, WELL_NAMES, find_well_columns, plain


def image_runs(paths: Sequence[Path]) -> list[Path]:
    """The folders of the ``images`` runs whose cells are among ``paths``."""
    owners = (place.parent for path in paths for place in (path, path.parent) if place.name == CELLS)
    return [folder for folder in dict.fromkeys(owners) if (folder / "fields.csv").is_file()]


def read_cells(
    paths: Sequence[Path], named: Mapping[str, str], is_text: IsText, decimal: str, ledger: Ledger
) -> CellTable:
    """Read every file of ``paths``. Among several, one that is damaged or holds no cells is named and passed over."""
    paths = own_tables(paths, CELLS)
    kinds = {path: cell_pieces.kind_of(path) for path in paths}
    sizes = {path: path.stat().st_size + 1 for path in paths}
    exports, tables = cellprofiler.Exports(is_text, decimal, ledger), Collector(is_text, ledger)
    with progress.task("Reading cells", sum(sizes.values())) as advance:
        sets = cellprofiler.find_exports([path for path in paths if kinds[path] == "sheets"])
        for files in sets:  # a folder for each site lies in its plate's
            folder = files[0].resolve().parent
            plate = folder.parent if len(sets) > 1 else folder
            exports.add_spreadsheets(files, plate.name, lambda path: advance(sizes[path]))
        taken = set(chain(*sets))
        others = [path for path in paths if path not in taken]
        for path, source in zip(others, source_names(others), strict=True):
            source, left = path.parent.name if path.parent.suffix == ".parquet" else source, sizes[path]
            if kinds[path] == "sqlite" and _is_export(path):
                exports.add_database(path, source)
                continue
            for name, pieces in _tables(path, kinds[path], named, is_text, decimal, ledger, len(paths) > 1):
                where = f"{path} ({name})" if name else path
                for piece in _if_cells(pieces, where, named, is_text, ledger, len(paths) > 1 or bool(name)):
                    label = {SOURCE: sheet_source(source, name, len(paths) > 1)}
                    tables.add(piece if SOURCE in piece else cell_pieces.with_labels(piece, **label), where)
                    step = min(8 * piece.size, left)  # about the bytes of a value as text
                    left -= step
                    advance(step)
            advance(left)
    joined = exports.finish()
    if joined and not tables.rows:
        return joined
    for piece in joined.pieces() if joined else ():
        tables.add(piece, "CellProfiler's export")
    if not tables.rows:
        faults = [item for entry in ledger.left_out if entry.reason.startswith("damaged") for item in entry.items]
        cause = f"damaged: {some(faults, 3)}" if faults else f"{some(paths, 3)} has no rows of measurements"
        raise InputError(f"the input holds no cells ({cause}); export it again, with a row for each cell")
    return tables.finish()


def _is_export(path: Path) -> bool:
    with cell_pieces.database(path) as connection:
        return cellprofiler.is_export(cell_pieces.table_headers(connection))


def _tables(
    path: Path, kind: str, named: Mapping[str, str], is_text: IsText, decimal: str, ledger: Ledger, several: bool
) -> Iterator[tuple[str, Iterator[pd.DataFrame]]]:
    """The tables of a file, with their names if there are several."""
    if kind == "parquet":
        yield "", cell_pieces.parquet_pieces(path)
    elif kind == "anndata":
        yield "", cell_pieces.h5ad_pieces(path)
    elif kind == "sqlite":
        with cell_pieces.database(path) as connection:
            headers = cell_pieces.table_headers(connection)
            for table, columns in headers.items():
                name = table if len(headers) > 1 else ""
                yield name, cell_pieces.sqlite_pieces(connection, table, columns, is_text)
    else:
        known = {*WELL_NAMES, *CELL_NAMES, *map(plain, named.values())}
        try:
            sheets = read_sheets(path, ledger)
        except InputError as error:
            if not several:
                raise
            ledger.leave_out("file", "damaged", [str(error).partition(";")[0]])
            ledger.note("Some files could not be read; they are listed as left out.")
            return
        for sheet in sheets:
            if (several or sheet.name) and not mentions(sheet, known):
                ledger.leave_out("file", "holds no cells", [sheet])
            else:
                yield sheet.name, cell_pieces.sheet_pieces(sheet, is_text, known, decimal, ledger)


def _if_cells(
    pieces: Iterator[pd.DataFrame],
    where: object,
    named: Mapping[str, str],
    is_text: IsText,
    ledger: Ledger,
    several: bool,
) -> Iterator[pd.DataFrame]:
    """The pieces, unless they are one of ``several`` tables and a layout or a summary with a row a well."""
    first = next(pieces, pd.DataFrame())
    found = find_well_columns(first.columns, named)
    keys = [found[role][0] for role in ("plate", "well", "row", "column") if role in found]
    measured = any(
        kind.kind in "fiu" and not is_text(name) and not is_place(name) for name, kind in first.dtypes.items()
    )
    by_well = len(first) > 1 and found.keys() & {"well", "row"} and not first.duplicated(keys).any()
    if several and (by_well or not measured or first.empty):
        ledger.leave_out("file", "holds no cells", [where])
        return iter(())
    return chain([first], pieces)
