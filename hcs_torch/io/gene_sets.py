"""Gene sets from GMT files, gene lists and tables of genes."""

import re
from collections.abc import Sequence
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.files import ending, stem
from hcs_torch.io.reader.dialect import HEADER_SEARCH, mentions
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.reader.text import Rows
from hcs_torch.ledger import Ledger
from hcs_torch.tables.dates import unclear_dates
from hcs_torch.tables.gene_sets import SET_NAMES, sets_in_table
from hcs_torch.tables.values import parse_numbers
from hcs_torch.tables.vocabulary import GENE_HEADERS

SET_ENDINGS = (".gmt", ".gmx")  # of files that hold nothing but named sets
_DESCRIPTION = re.compile(r"|na|.*[\s/].*", re.IGNORECASE)  # what a GMT has in its second cell, and no gene is


def read_gene_sets(paths: Sequence[Path], ledger: Ledger) -> dict[str, list[str]]:
    """Sets by name. A GMT has a set a line; a list is one set, named by its file; a table may have a set column."""
    sets: dict[str, list[str]] = {}
    for path in paths:
        gmt = ending(path) == ".gmt"
        for sheet in read_sheets(path, ledger, tabs=gmt):
            for name, genes in _read_sheet(sheet, gmt, ledger):
                if sets.setdefault(name, genes) != genes:
                    raise InputError(f"{sheet} has a second gene set named {name!r}; rename one")
    if not any(sets.values()):
        raise InputError(f"{paths[0]} names no genes; give a GMT file, or a list with a gene a line")
    named = {gene for own in sets.values() for gene in own}
    unsure = unclear_dates(named, some(path.name for path in paths), ledger)
    return {name: [gene for gene in dict.fromkeys(own) if gene not in unsure] for name, own in sets.items()}


def _read_sheet(sheet: Sheet, gmt: bool, ledger: Ledger) -> list[tuple[str, list[str]]]:
    own_name = sheet.name or stem(sheet.path)
    if sheet.frame is not None or (not gmt and mentions(sheet, GENE_HEADERS)):
        return list(sets_in_table(read_table(sheet, ledger, known=GENE_HEADERS + SET_NAMES).frame, own_name).items())

    rows = sheet.all_rows() if gmt else _below_titles(sheet, ledger)
    rows = [row[next(at for at, cell in enumerate(row) if cell) :] for row in rows if any(row)]
    rows = [row for row in rows if not row[0].startswith(("#", "```"))]
    wide = [row for row in rows if any(row[2:])]
    described = all(_DESCRIPTION.fullmatch(row[1]) or row[1] == row[0] for row in wide)
    described |= len(wide) > 1 and len({row[1] for row in wide}) == 1
    if wide and (gmt or (described and sheet.separator in ("\t", ""))):
        ledger.leave_out("row", "names no genes", (f"{sheet}: {row[0]}" for row in rows if not any(row[2:])))
        return [(row[0], [gene for gene in row[2:] if gene]) for row in wide]
    if sheet.separator == " " and len(rows) > 1:
        rows = [[" ".join(filter(None, row))] for row in rows]  # a name a line, spaces and all
    if len(rows) > 1 and not parse_numbers([cell for row in rows[1:] for cell in row[1:]])[1].any():
        rows = [row[:1] for row in rows]  # genes, perhaps with their scores
    if sum(any(row[1:]) for row in rows) > max(len(rows) / 2, 1):
        raise InputError(
            f"{sheet} has several columns and no header; head them 'gene' and 'set', or end a GMT's name in .gmt"
        )
    return [(own_name, [gene for row in rows for gene in row if gene])]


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
