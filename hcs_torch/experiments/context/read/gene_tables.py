"""Tables and lists of genes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.read.columns import HIT_NAMES, MAY_SPLIT, NUMBER_NAMES, SPLITTING
from hcs_torch.experiments.context.read.names import named_sheets
from hcs_torch.experiments.context.read.programs import TWO_WAY_NAMES
from hcs_torch.io.gene_sets import SET_ENDINGS, read_gene_sets
from hcs_torch.io.reader.dialect import Dialect, sniff
from hcs_torch.io.reader.sheets import Sheet
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import plain
from hcs_torch.tables.vocabulary import LOOSE_GENE_HEADERS

_TEXT = {*LOOSE_GENE_HEADERS, *SPLITTING, *MAY_SPLIT, *HIT_NAMES}


def read_gene_tables(
    paths: Sequence[Path], named: Mapping[str, str], decimal: str, ledger: Ledger, text: Collection[str] = ()
) -> dict[str, pd.DataFrame]:
    """Tables of genes by name. Without a header, a file is a GMT, a list, or GSEA's pairs of gene and score."""
    given = {key: plain(name) for key, name in named.items()}
    genes = {*LOOSE_GENE_HEADERS, *(given[key] for key in ("gene", "expression_gene") if key in given)}
    texts = {*genes, *_TEXT, *map(plain, text), given.get("ranking")}
    known, tables = {*genes, *NUMBER_NAMES, *TWO_WAY_NAMES, *given.values()}, {}
    for name, sheet in named_sheets(paths, ledger):
        dialect = sniff(sheet, genes, assume_header=False)
        if dialect.has_header and sheet.ending not in SET_ENDINGS:
            table = read_table(sheet, ledger, is_text=lambda name: plain(name) in texts, known=known, decimal=decimal)
            tables[name] = table.frame
        else:
            tables[name] = _without_header(sheet, dialect, decimal, ledger)
    return tables


def _without_header(sheet: Sheet, dialect: Dialect, decimal: str, ledger: Ledger) -> pd.DataFrame:
    if sheet.ending in SET_ENDINGS:
        return _sets_as_rows(sheet, ledger)
    if len(dialect.rows) < 2 or dialect.width == 1:
        return _sets_as_rows(sheet, ledger)[["gene"]]
    if not _names_and_scores(dialect):
        raise InputError(
            f"{sheet} has no gene column (it starts with {some(dialect.rows[0])}); add a header, or set columns.gene"
        )
    return read_table(
        sheet, ledger, is_text=lambda name: name != "score", decimal=decimal, names=["gene", "score"]
    ).frame


def _sets_as_rows(sheet: Sheet, ledger: Ledger) -> pd.DataFrame:
    sets = read_gene_sets([sheet.path], ledger)
    listed = [(key, gene) for key, members in sets.items() for gene in members if not sheet.name or key == sheet.name]
    return pd.DataFrame(listed, columns=["ranking", "gene"])


def _names_and_scores(dialect: Dialect) -> bool:
    """Whether the rows pair a symbol or an Entrez number with a number."""
    return dialect.numeric[1:] == [True] and (not dialect.numeric[0] or all(row[0].isdigit() for row in dialect.rows))
