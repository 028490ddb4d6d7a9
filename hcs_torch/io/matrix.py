"""A genes x samples table: identifiers in the first column, then numbers, with any annotation columns among them.

Repeated identifiers, empty ones and missing values are kept: what to do about them is the method's choice.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.io.files import stem
from hcs_torch.io.reader.dialect import sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, plain, require_named
from hcs_torch.tables.values import FEWEST_NUMBERS, as_numbers, as_text, cell_text, parse_numbers

# Columns that describe a gene even where they hold numbers, or nothing.
_ANNOTATIONS = (
    "id gene geneid genename genesymbol symbol name description entrez entrezid entrezgene entrezgeneid "
    "chr chrom chromosome strand length genelength effectivelength"
)
ANNOTATION_NAMES = frozenset(_ANNOTATIONS.split())
# Rows that a spreadsheet, HTSeq or STAR adds to the genes.
_TALLY = re.compile(r"(?i)(grand )?total|sum|mean|average|__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)")
_BOOKKEEPERS_MINUS = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")  # as gaps, these would take all low values away
_ABOUT_SAMPLES = re.compile(r"(?i)class|group|label|batch|phenotype|condition")  # rows that would leak the labels


class Matrix(NamedTuple):
    """Two frames with one index: the genes' identifiers, as text, in the file's order."""

    values: pd.DataFrame  # float64, a column per sample, NaN where missing
    annotations: pd.DataFrame  # the columns of text, such as symbols


def read_matrix(path: Path, ledger: Ledger, gene: str | None = None, decimal: str = "auto") -> Matrix:
    """Read the table in ``path``; of a workbook, its largest sheet. ``gene`` names the identifiers' column."""
    return sheet_matrix(matrix_sheet(path, ledger), ledger, gene, decimal)


def matrix_sheet(path: Path, ledger: Ledger, tabs: bool = False) -> Sheet:
    """The sheet of ``path`` that holds the matrix."""
    sheets = read_sheets(path, ledger, tabs=tabs)
    largest = max(sheets, key=lambda sheet: sum(map(len, sheet.head)))
    if len({sheet.member for sheet in sheets}) > 1:
        raise InputError(f"{path} holds several tables ({some(sheet.member for sheet in sheets)}); unpack it first")
    ledger.leave_out("sheet", "not the largest of its workbook", (sheet for sheet in sheets if sheet is not largest))
    return largest


def sheet_matrix(
    sheet: Sheet,
    ledger: Ledger,
    gene: str | None = None,
    decimal: str = "auto",
    texts: Collection[str] = (),
    *,
    names: Sequence[str] | None = None,
    skip: int | None = None,
) -> Matrix:
    """The matrix on ``sheet``. The columns named in ``texts`` are annotations, whatever they hold.

    ``names`` and ``skip`` are :func:`read_table`'s.
    """
    if names is None and skip is None:
        names, skip = _missing_header(sheet, gene, ledger)
    header: list[str] = []

    def is_text(name: str) -> bool:
        header.append(name)
        return name == header[0] or name in texts or _is_annotation(name, gene, header)

    frame = read_table(sheet, ledger, is_text=is_text, decimal=decimal, names=names, skip=skip).frame
    return _split(frame, list(dict.fromkeys(header)), str(sheet), ledger, gene, texts)


def as_matrix(table: Any, key: str, ledger: Ledger, gene: str | None = None) -> Matrix:
    """A caller's DataFrame as a matrix. Its identifiers are its index or, if that only counts rows, a column."""
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError(f"{key} must be a path or a pandas DataFrame with a row per gene and a column per sample")
    names = pd.Index([cell_text(name) for name in table.columns])
    if not names.is_unique:
        raise InputError(f"{key} has two columns named {some(names[names.duplicated()].unique())}; rename one")
    table = table.set_axis(names, axis=1)
    first = table.iloc[:, 0]
    in_column = not pd.api.types.is_numeric_dtype(first) or _is_annotation(names[0], gene)
    if not (in_column and table.index.name is None and pd.api.types.is_integer_dtype(table.index)):
        name = str(table.index.name or "gene")
        ids = pd.DataFrame({name if name not in names else "index": table.index.to_flat_index()})
        table = pd.concat([ids, table.reset_index(drop=True)], axis=1)
    return _split(table, list(table.columns), key, ledger, gene)


def join_samples(parts: Sequence[pd.DataFrame], sources: Sequence[Path]) -> pd.DataFrame:
    """The samples of several matrices side by side, with genes matched by identifier; NaN where one lacks a gene."""
    if len(parts) == 1:
        return parts[0]
    # Files of one sample each often give their column the same name, such as "counts".
    if all(part.shape[1] == 1 for part in parts) and len({part.columns[0] for part in parts}) < len(parts):
        parts = [part.set_axis([stem(path)], axis=1) for part, path in zip(parts, sources, strict=True)]
    if not all(part.index.equals(parts[0].index) for part in parts):
        for part, source in zip(parts, sources, strict=True):
            if not part.index.is_unique:
                raise InputError(
                    f"{source} repeats the genes {some(part.index[part.index.duplicated()].unique())}, so its rows "
                    "cannot be matched with the other files'; give every file the same rows, or each gene one row"
                )
    joined = pd.concat(parts, axis=1, sort=False)
    if not joined.columns.is_unique:
        twice = joined.columns[joined.columns.duplicated()].unique()
        raise InputError(f"{some(sources, 3)} share the column names {some(twice)}; rename them, or name one file")
    return joined


def _is_annotation(name: str, gene: str | None, header: Collection[str] = ()) -> bool:
    if plain(name) in ("start", "end"):  # or else two samples of a time course
        return any(plain(other).startswith("chr") for other in header)
    return plain(name) in ANNOTATION_NAMES or (gene is not None and plain(name) == plain(gene))


def _missing_header(sheet: Sheet, gene: str | None, ledger: Ledger) -> tuple[list[str] | None, int | None]:
    """The column names, and the rows to skip, of a table that has no whole header."""
    dialect = sniff(sheet)
    # R and pandas head a table of one sample with a single name, which would pass for a title.
    lone_sample = dialect.caption and len(dialect.first) == dialect.width == 2
    if lone_sample and not parse_numbers([dialect.first[1].replace(",", ".")])[1][0]:
        return ["gene", dialect.caption], dialect.start
    if dialect.has_header or gene is not None:
        return None, None
    # HTSeq and others write no header. Their first gene would be lost, and its values would name the samples.
    ledger.note(
        f"A table that starts with {dialect.first[0]} and numbers has no header; its samples take the file's name."
    )
    name = stem(sheet.path)
    return ["gene", *([name] if dialect.width == 2 else (f"{name}_{at}" for at in range(1, dialect.width)))], None


def _split(
    frame: pd.DataFrame, header: list[str], where: str, ledger: Ledger, gene: str | None, named: Collection[str] = ()
) -> Matrix:
    """Tell identifiers, annotations and samples apart. ``header`` gives the columns' order."""
    frame, header = _identifiers_first(frame, [name for name in header if name in frame], where, gene)
    described = {header[0], *(name for name in header if name in named or _is_annotation(name, gene, header))}
    texts, mended = _sort_columns(frame, header, described, where, ledger)
    samples = [name for name in header if name not in texts]
    if not samples:
        raise InputError(
            f"{where} has no column of numbers (found: {some(header)}); it needs a row per gene and a column per sample"
        )
    _report_text_among_samples(header, samples, gene, ledger)
    ids = texts.pop(_identifier_column(texts, where, gene))
    counts = (name for name, text in texts.items() if name not in named and text.str.fullmatch(r"[-+.\d]+").all())
    ledger.leave_out("column", "holds numbers, but by its name or place describes the genes", counts)
    return _only_genes(_assembled(ids, frame.assign(**mended), samples, texts), ledger)


def _report_text_among_samples(header: list[str], samples: list[str], gene: str | None, ledger: Ledger) -> None:
    """List the columns of text between the first and the last sample, unless they are usual or listed already."""
    among = header[header.index(samples[0]) : header.index(samples[-1])]
    listed = {item for entry in ledger.left_out if entry.kind == "column" for item in entry.items}
    accounted = listed.union(samples)
    unexpected = (name for name in among if name not in accounted and not _is_annotation(name, gene, header))
    ledger.leave_out("column", "stands among the samples, but holds text", unexpected)


def _assembled(ids: pd.Series, frame: pd.DataFrame, samples: list[str], texts: dict[str, pd.Series]) -> Matrix:
    index = pd.Index(ids.to_numpy(), dtype=object, name=None if str(ids.name).startswith("column ") else ids.name)
    numbers = frame[samples].to_numpy(np.float64, na_value=np.nan)
    numbers = numbers.copy() if min(numbers.strides) < 0 else numbers  # torch takes no array that runs backwards
    values = pd.DataFrame(numbers, index, pd.Index(samples, dtype=object), copy=False)
    annotations = pd.DataFrame({name: text.to_numpy() for name, text in texts.items()}, index, dtype=object)
    return Matrix(values, annotations)


def _identifiers_first(
    frame: pd.DataFrame, header: list[str], where: str, gene: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Where the first column holds measurements, the column that ``gene`` names takes its place."""
    if _is_annotation(header[0], gene, header) or (first := _measured(frame[header[0]])) is None:
        return frame, header
    if gene is None:
        raise InputError(
            f"the first column of {where} holds scores or expression values ({header[0]}), not gene identifiers; "
            "put the identifiers first, or name their column with columns.gene"
        )
    require_named(header, {"gene": gene}, where)
    ids = candidates(header, (), gene)[0]
    return frame.assign(**{header[0]: first}), [ids, *(name for name in header if name != ids)]


def _sort_columns(
    frame: pd.DataFrame, header: list[str], described: Collection[str], where: str, ledger: Ledger
) -> tuple[dict[str, pd.Series], dict[str, np.ndarray]]:
    """The columns of text, the ``described`` ones included, and the numbers of samples that also hold words."""
    kinds, texts, mended = frame.dtypes.to_dict(), {}, {}
    for name in header:
        if name in described:
            texts[name] = as_text(frame[name])
        elif not pd.api.types.is_numeric_dtype(kinds[name]):
            numbers = _sample_numbers(frame[name], texts[header[0]], where, ledger)
            if numbers is None:
                texts[name] = as_text(frame[name])
            else:
                mended[name] = numbers
    return texts, mended


def _sample_numbers(column: pd.Series, ids: pd.Series, where: str, ledger: Ledger) -> np.ndarray | None:
    """The numbers of a column that also holds words; None if it holds more words than numbers."""
    numbers, stray = as_numbers(column)
    words = as_text(column[stray]).tolist()
    if words and (~parse_numbers(words, "comma")[1]).mean() > 0.5:
        raise InputError(
            f"{where}: column {column.name} holds {words[0]!r}, with a comma where other numbers have a point; "
            "use one decimal mark"
        )
    if len(words) > np.isfinite(numbers).sum():
        if np.isfinite(numbers).mean() > FEWEST_NUMBERS:  # it may have been meant as a sample
            ledger.leave_out("column", "holds more text than numbers", [column.name])
        return None
    if negative := next(filter(_BOOKKEEPERS_MINUS.fullmatch, words), None):
        raise InputError(f"{where}: column {column.name} holds {negative!r}; write negative numbers as -1.5")
    cells = zip(ids[stray], words, strict=True)
    ledger.leave_out("value", "not a number", (f"{row} in {column.name}: {word}" for row, word in cells))
    return numbers


def _only_genes(matrix: Matrix, ledger: Ledger) -> Matrix:
    index = matrix.values.index
    totals = np.array([bool(_TALLY.fullmatch(name)) for name in index])
    ledger.leave_out("row", "a total, not a gene", index[totals])
    labels = np.array([bool(_ABOUT_SAMPLES.fullmatch(name)) for name in index])
    ledger.leave_out("row", "describes the samples, not a gene", index[labels])
    genes = ~(totals | labels)
    return matrix if genes.all() else Matrix(matrix.values[genes], matrix.annotations[genes])


def _measured(column: pd.Series) -> np.ndarray | None:
    """The numbers of a column of fractions. Identifiers may be numbers too, but whole ones."""
    numbers, stray = parse_numbers(as_text(column).str.replace(",", ".").tolist())
    fractions = (numbers != numbers.round())[~np.isnan(numbers)].sum()
    return numbers if not stray.any() and fractions > len(numbers) / 2 else None


def _identifier_column(texts: dict[str, pd.Series], where: str, gene: str | None) -> str:
    if gene is not None:
        require_named(texts, {"gene": gene}, where)
        return candidates(texts, (), gene)[0]
    first, *others = texts
    if others and plain(first) in ("column1", "unnamed0", "index"):  # R and pandas write row numbers there
        count = len(texts[first])
        if any(texts[first].tolist() == [str(row) for row in range(start, start + count)] for start in (0, 1)):
            return others[0]
    return first
