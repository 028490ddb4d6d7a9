"""Gene sets from GMT and GMX files, gene lists and tables of genes."""

import re
from collections.abc import Sequence
from itertools import dropwhile, zip_longest
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.files import stem
from hcs_torch.io.reader.dialect import HEADER_SEARCH, mentions
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.reader.text import Rows
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates
from hcs_torch.tables.dates import unclear_dates
from hcs_torch.tables.gene_sets import SET_NAMES, sets_in_table
from hcs_torch.tables.values import parse_numbers
from hcs_torch.tables.vocabulary import GENE_HEADERS

SET_ENDINGS = (".gmt", ".gmx")  # of files that hold nothing but named sets
_DESCRIPTION = re.compile(r"|na|.*[\s/].*", re.IGNORECASE)  # what a GMT has in its second cell, and no gene is
_SET_NAME = re.compile(r"[A-Za-z]{2,}(_[A-Za-z][A-Za-z0-9]*){2,}|(HALLMARK|KEGG|REACTOME|BIOCARTA|GO(BP|CC|MF))_\w+")

Sets = list[tuple[str, list[str]]]


def read_gene_sets(paths: Sequence[Path], ledger: Ledger) -> dict[str, list[str]]:
    """Sets by name. A GMT has a set a line and a GMX one a column; a list is one set; a table may have a set column."""
    sets: dict[str, list[str]] = {}
    for sheet in (sheet for path in paths for sheet in read_sheets(path, ledger)):
        for name, genes in _read_sheet(sheet, ledger):
            if sets.setdefault(name, genes) != genes:
                raise InputError(f"{sheet} has a second gene set named {name!r}; rename one")
    if not any(sets.values()):
        raise InputError(f"{paths[0]} names no genes; give a GMT file, or a list with a gene a line")
    named = {gene for genes in sets.values() for gene in genes}
    unsure = unclear_dates(named, some(path.name for path in paths), ledger)
    return {name: [gene for gene in dict.fromkeys(genes) if gene not in unsure] for name, genes in sets.items()}


def _read_sheet(sheet: Sheet, ledger: Ledger) -> Sets:
    name = sheet.name or stem(sheet.path)
    if sheet.frame is not None or (sheet.ending not in SET_ENDINGS and _has_header(sheet)):
        table = read_table(sheet, ledger, known=GENE_HEADERS + SET_NAMES).frame
        return list(sets_in_table(table, name).items())
    if sheet.ending == ".gmx":
        return _sets_in_columns(sheet, ledger)
    rows = _without_margin(sheet.all_rows() if sheet.ending == ".gmt" else _below_titles(sheet, ledger))
    if _is_gmt(rows, sheet):
        return _described_sets(rows, sheet, "row", ledger)
    if _is_gmx(rows):
        return _sets_in_columns(sheet, ledger)
    genes = _listed_genes(rows, sheet)
    if sheet.ending == ".grp" and len(genes) > 1 and _names_the_set(genes[0], name, sheet):
        ledger.leave_out("row", "the set's name, not a gene", [f"{sheet}: {genes[0]}"])
        return [(genes[0], genes[1:])]
    return [(name, genes)]


def _has_header(sheet: Sheet) -> bool:
    """Where spaces split the lines, the word "genes" in a comment is no column name."""
    comments = ("#", ">") if sheet.separator == " " else ()
    return mentions(
        sheet,
        lambda row: not "".join(row[:1]).startswith(comments) and bool(candidates(row[:HEADER_SEARCH], GENE_HEADERS)),
    )


def _without_margin(rows: Rows) -> Rows:
    """The rows that are neither empty nor comments, from their first filled cell on."""
    rows = [row[next(at for at, cell in enumerate(row) if cell) :] for row in rows if any(row)]
    return [row for row in rows if not row[0].startswith(("#", "```"))]


def _is_gmt(rows: Rows, sheet: Sheet) -> bool:
    long_rows = [row for row in rows if any(row[2:])]
    if not long_rows:
        return False
    return sheet.ending == ".gmt" or (sheet.separator in ("\t", "") and _are_described(long_rows))


def _are_described(rows: Rows) -> bool:
    """Whether each row has a description in its second cell, as in a GMT under another ending."""
    all_alike = len(rows) > 1 and len({row[1] for row in rows}) == 1
    return all_alike or all(_DESCRIPTION.fullmatch(row[1]) or row[1] == row[0] for row in rows)


def _is_gmx(rows: Rows) -> bool:
    """Whether the second row describes the sets that the first names, as in a GMX under another ending."""
    if len(rows) < 3 or sum(map(bool, rows[0])) < 2:
        return False
    return all(cell.lower() == "na" or "://" in cell for name, cell in zip(rows[0], rows[1], strict=False) if name)


def _described_sets(lines: Rows, sheet: Sheet, kind: str, ledger: Ledger) -> Sets:
    """Each of ``lines`` is a name, a description and the genes."""
    ledger.leave_out(kind, "names no genes", (f"{sheet}: {line[0]}" for line in lines if not any(line[2:])))
    return [(line[0], [gene for gene in line[2:] if gene]) for line in lines if any(line[2:])]


def _sets_in_columns(sheet: Sheet, ledger: Ledger) -> Sets:
    rows = [row for row in _below_titles(sheet, ledger) if not "".join(row).startswith(("#", "```"))]
    columns = [[*column] for column in zip_longest(*_gmx_rows(rows), fillvalue="") if any(column)]
    if not all(column[0] for column in columns):
        raise InputError(f"{sheet} has a column of genes without a name; a GMX names each set in its first row")
    return _described_sets(columns, sheet, "column", ledger)


def _gmx_rows(rows: Rows) -> Rows:
    """The names, the descriptions and then the genes, without empty rows but for descriptions that were left blank."""
    names, *rest = [*dropwhile(lambda row: not any(row), rows)] or [[]]
    descriptions, *genes = [*filter(any, rest)] or [[]]
    if rest and not any(rest[0]) and not any(cell and _DESCRIPTION.fullmatch(cell) for cell in descriptions):
        return [names, [], descriptions, *genes]
    return [names, descriptions, *genes]


def _without_scores(rows: Rows) -> Rows:
    """Only the first cells, if no other below the first row holds a word."""
    is_word = parse_numbers([cell for row in rows[1:] for cell in row[1:]])[1]
    return rows if len(rows) < 2 or is_word.any() else [row[:1] for row in rows]


def _listed_genes(rows: Rows, sheet: Sheet) -> list[str]:
    if sheet.separator == " " and len(rows) > 1:
        rows = [[" ".join(filter(None, row))] for row in rows]  # a name a line, spaces and all
    rows = _without_scores(rows)
    if sum(any(row[1:]) for row in rows) > max(len(rows) / 2, 1):
        raise InputError(
            f"{sheet} has several columns and no header; head them 'gene' and 'set', or end a GMT's name in .gmt"
        )
    return [gene for row in rows if not row[0].startswith(">") for gene in row if gene]


def _names_the_set(first: str, file_name: str, sheet: Sheet) -> bool:
    """MSigDB starts a .grp with the set's name, as in the file's, and puts a description below it."""
    second = "".join([*filter(any, sheet.head), []][1])
    described = second.startswith(">") or (second.startswith("#") and "://" in second)
    as_the_file = "_" in first and file_name.casefold().startswith(first.casefold())
    return described or as_the_file or bool(_SET_NAME.fullmatch(first))


def _below_titles(sheet: Sheet, ledger: Ledger) -> Rows:
    """A list has no header to end its titles: they are phrases, set off by an empty row or longer than any name."""
    rows = sheet.all_rows()
    lines = [" ".join(filter(None, row)) for row in rows[:HEADER_SEARCH]]
    lone = [sheet.separator == " " or sum(map(bool, row)) < 2 for row in rows[:HEADER_SEARCH]]
    end = next((at for at, line in enumerate(lines) if line and not (" " in line and lone[at])), 0)
    if not end or (lines[end - 1] and lines[end - 1].count(" ") < 2):
        return rows
    ledger.leave_out("row", "a title", (f"{sheet}: {line}" for line in lines[:end] if line))
    return rows[end:]
