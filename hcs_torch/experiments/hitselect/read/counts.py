"""Count tables of pooled screens as MAGeCK, BAGEL, drugZ and HiTSelect take them, and tables of contrasts."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.options import refuse_reads
from hcs_torch.experiments.hitselect.read.columns import GENE_NAMES, GUIDE_NAMES, PAIR_NAMES, PEEK, CountTable, is_text
from hcs_torch.experiments.hitselect.read.design import DESIGN_COLUMNS
from hcs_torch.experiments.hitselect.read.samples import NUMBERED
from hcs_torch.io.files import sheet_source
from hcs_torch.io.reader.dialect import HEADER_SEARCH, sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_each, read_table
from hcs_torch.io.records import read_record
from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import MatrixOffer
from hcs_torch.run.result import Result
from hcs_torch.tables.columns import plain
from hcs_torch.tables.values import as_numbers, decimal_evidence, with_text_header

COUNTS = "counts"  # the table that a run which has counted reads offers


def read_counts(
    paths: Sequence[Path], named: Mapping[str, str], ledger: Ledger, decimal: str = "auto", repeated: str = "replicates"
) -> list[CountTable]:
    """Read every table of ``paths``. Among several, one that holds no guides with counts is passed over."""
    known = {*GENE_NAMES, *chain(*PAIR_NAMES), *GUIDE_NAMES, *map(plain, named.values())}
    paths = [path for path in paths if not _beside_counts(path)] or paths
    refuse_reads(paths)

    def read(path: Path, source: str, ledger: Ledger) -> list[CountTable]:
        found = []
        for sheet in read_sheets(path, ledger):
            name = sheet_source(source, sheet.name, len(paths) > 1)
            if not _has_counts(sheet):
                refuse_reads(path.parent.iterdir() if len(paths) == 1 and not sheet.name else ())
            if (len(paths) == 1 and not sheet.name) or _has_counts(sheet):
                frame = _read_sheet(sheet, known, ledger, decimal, repeated != "error")
                found.append(CountTable(str(sheet), name, _with_repeats(frame, repeated, ledger)))
            else:
                ledger.leave_out("file", "holds no guides with counts", [sheet])
        return found

    tables = [table for found in read_each(read, paths, ledger) for table in found]
    if not tables:
        refuse_reads(paths[0].parent.iterdir())
        raise InputError(f"{paths[0]} and the other inputs hold no guides with counts; name the count table")
    return tables


def given_counts(given: Any, repeated: str, ledger: Ledger) -> list[CountTable]:
    """A caller's DataFrame, a dict of them by sample, or the result of a run that offers counts."""
    if isinstance(given, Result):
        if not any(isinstance(offer, MatrixOffer) and offer.table == COUNTS for offer in given.offers()):
            raise InputError("input is a result without guide counts; give one of count, or a table")
        given = given.tables()[COUNTS]
    tables = []
    for key, frame in (given if isinstance(given, Mapping) and given else {"input": given}).items():
        if isinstance(frame, pd.DataFrame) and frame.index.names == [None] and frame.index.inferred_type == "string":
            frame = frame.rename_axis("index")  # ids without a name, which so become a column
        frame = with_text_header(frame, "input", number_repeats=repeated != "error")
        tables.append(CountTable(str(key), str(key), _with_repeats(frame, repeated, ledger)))
    return tables


def _beside_counts(path: Path) -> bool:
    """Whether ``path`` is another table of a run that offers counts."""
    record = read_record(path.parent)
    offered = any(offer["kind"] == "matrix" and offer["table"] == COUNTS for offer in record.get("offers", ()))
    return offered and path.name in record["outputs"] and path.stem != COUNTS


def _with_repeats(frame: pd.DataFrame, repeated: str, ledger: Ledger) -> pd.DataFrame:
    """Columns of one name arrive as NAME (1), NAME (2) and so on. Keep them so, or add them up."""
    groups: dict[str, list[str]] = {}
    for name in frame:
        if (numbered := NUMBERED.fullmatch(name)) and numbered[1] not in frame:
            groups.setdefault(numbered[1], []).append(name)
    for name, columns in groups.items():
        if len(columns) < 2:
            continue
        if is_text(frame[columns[0]]):
            frame = frame.rename(columns={columns[0]: name})
        elif repeated == "sum":
            ledger.note(f"The {len(columns)} columns named {name!r} were added up.")
            frame = frame.assign(**{columns[0]: _sum_of(frame[columns])}).drop(columns=columns[1:])
            frame = frame.rename(columns={columns[0]: name})
        else:
            ledger.note(
                f"The {len(columns)} columns named {name!r} count as replicates; repeated_names=sum adds them up."
            )
    return frame


def _sum_of(lanes: pd.DataFrame) -> pd.Series:
    """Where a lane has no proper count, its cell stands for the sum, to be refused or skipped as any such cell is."""
    parsed = [as_numbers(lanes[name])[0] for name in lanes]
    total = pd.Series(sum(parsed), lanes.index)
    for name, values in zip(lanes, parsed, strict=True):
        if (improper := ~(values >= 0)).any():
            total = total.astype(object).mask(improper, lanes[name])
    return total


def _has_counts(sheet: Sheet) -> bool:
    rows = [row for row in sheet.head[: HEADER_SEARCH + PEEK] if any(row)]
    counted = sum(any(cell[:1].isdigit() and cell[-1].isdigit() for cell in row[1:]) for row in rows)
    return sheet.frame is not None or counted > max(len(rows) / 2, 2)


def _read_sheet(sheet: Sheet, known: set[str], ledger: Ledger, decimal: str, repeats: bool) -> pd.DataFrame:
    if sheet.frame is not None:
        return read_table(sheet, ledger, is_text=lambda name: plain(name) in known, number_repeats=repeats).frame
    read = partial(read_table, known=known, names=_missing_header(sheet, known), number_repeats=repeats)
    # The first rows tell the columns of names from those of counts, so that a gene called NA stays a name.
    peek = read(sheet.preview(HEADER_SEARCH + PEEK), Ledger()).frame
    texts = {name for name in peek if plain(name) in known or is_text(peek[name])}
    if decimal == "auto":
        _refuse_thousands(peek.drop(columns=list(texts)).to_numpy().ravel().tolist(), sheet)
    return read(sheet, ledger, is_text=texts.__contains__, decimal=decimal).frame


def _refuse_thousands(cells: list[str], sheet: Sheet) -> None:
    """Among whole counts below 1000, a count of 1.987 is more likely to be 1987 than a fraction."""
    proofs, doubtful = decimal_evidence(cells)
    whole = [cell for cell in cells if cell.isdigit() and cell != "0"]
    if "point" in doubtful and not any(proofs.values()) and 20 * len(whole) > len(cells) and max(map(len, whole)) < 4:
        raise InputError(
            f"{sheet}: the point in {doubtful['point']!r} may set off thousands; "
            "set decimal=comma if it does, or else decimal=point"
        )


def _missing_header(sheet: Sheet, known: set[str]) -> list[str] | None:
    """Column names for one sample's file that starts with its first guide, which would pass for the header."""
    dialect = sniff(
        sheet, lambda row: sum(map(bool, row)) > 1 and not known.isdisjoint(map(plain, row)), assume_header=False
    )
    words = dialect.numeric.index(True) if any(dialect.numeric) else 0
    if (
        dialect.has_header
        or not 0 < words <= 2
        or not all(dialect.numeric[words:])
        or len(dialect.first) != dialect.width
    ):
        return None
    if dialect.width > words + 1:
        raise InputError(
            f"{sheet} seems to start with counts ({some(dialect.first)}); add a header: guide, gene, the samples"
        )
    return ["guide", "count"] if words == 1 else ["first", "second", "count"]


def read_design(paths: Sequence[Path], ledger: Ledger) -> pd.DataFrame:
    """The table of contrasts, all as text."""
    if len(paths) > 1:
        raise InputError(f"design names {len(paths)} files; name one")
    sheet, *others = read_sheets(paths[0], ledger)
    ledger.leave_out("sheet", "a design is read from the first sheet", others)
    return read_table(sheet, ledger, known={name for names in DESIGN_COLUMNS.values() for name in names}).frame
