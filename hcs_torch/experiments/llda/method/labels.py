"""Matching function labels to the genes of a screen."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.names import CATEGORY_COLUMNS, GENE_COLUMNS, WORDING_COLUMNS
from hcs_torch.experiments.llda.method.screen import Screen
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, require_named
from hcs_torch.tables.dates import two_genes
from hcs_torch.tables.values import MISSING, as_text, cell_text
from hcs_torch.tables.vocabulary import NO, YES

FEW_MATCHED = 0.1  # of the genes; less than any catalogue covers

Annotations: TypeAlias = pd.DataFrame | Mapping[str, Iterable[str]]  # a table of pairs, or genes by category


class Labels(NamedTuple):
    """The functions of the fitted genes."""

    functions: pd.Index
    marks: np.ndarray  # (genes, functions), bool


def match_labels(
    sources: Sequence[Annotations], screen: Screen, rows: np.ndarray, category: str | None, ledger: Ledger
) -> Labels | None:
    """Label the genes at ``rows`` of the screen, by identifier or symbol. Unused functions are dropped."""
    pairs = pd.concat([_pairs(source, screen, category) for source in sources])
    pairs = pairs[~two_genes(pairs["gene"], "annotations", ledger)]
    gene, named = pd.factorize(pairs["gene"])
    found = screen.find(named)
    if not (found >= 0).any():
        raise InputError(
            f"the annotations match no gene: they name {some(named, 3)}, and input has {some(screen.names, 3)}; "
            "use the same kind of identifier in both, or set columns.gene to the input's column that has it"
        )
    ledger.leave_out("annotated gene", "not in the input", named[found < 0])
    place = pd.Index(rows).get_indexer(found)[gene]
    function, functions = pd.factorize(pairs["function"][place >= 0])
    ledger.leave_out("function", "none of its genes is a hit", pd.Index(pairs["function"]).difference(functions))
    if functions.empty:
        ledger.note("No annotated gene is a hit, so this is plain LDA.")
        return None
    marks = np.zeros((len(rows), len(functions)), bool)
    marks[place[place >= 0], function] = True
    if (share := marks.any(1).mean()) < FEW_MATCHED:
        ledger.note(f"Only {share:.1%} of the fitted genes have a function; do the annotations use the same names?")
    return Labels(pd.Index(functions, dtype=object), marks)


def _pairs(source: Annotations, screen: Screen, category: str | None) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return _table_pairs(source.apply(as_text), screen, category)
    members = ((name, [genes] if isinstance(genes, str) else genes) for name, genes in source.items())
    pairs = [(cell_text(gene), cell_text(name)) for name, genes in members for gene in genes]
    return pd.DataFrame(pairs, columns=["gene", "function"], dtype=object)


def _table_pairs(table: pd.DataFrame, screen: Screen, category: str | None) -> pd.DataFrame:
    """The genes are in the column that names the most of the screen's."""
    if category is not None:
        require_named(table.columns, {"category": category}, "annotations")
    labelled = candidates(table.columns, CATEGORY_COLUMNS, category)
    usual = candidates(table.columns, GENE_COLUMNS)
    gene = _gene_column(table, [name for name in usual or table.columns if name not in labelled], screen)
    others = [name for name in table.columns if name != gene and name not in usual]
    if not others:
        raise InputError(f"annotations has only the columns {some(table.columns)}; it needs genes and their categories")
    words = table[others].apply(lambda column: column.str.casefold())
    marks = words.isin(YES)
    if not labelled and len(others) > 1 and words.isin(YES | NO).all(axis=None):
        row, column = marks.to_numpy().nonzero()
        return pd.DataFrame({"gene": table[gene].to_numpy()[row], "function": marks.columns[column]}, dtype=object)

    function = table[(labelled or others)[0]]
    return _split_cells(table[gene], _spelled_out(function, table[others]) if category is None else function)


def _gene_column(table: pd.DataFrame, columns: Sequence[str], screen: Screen) -> str:
    matches = {name: (screen.find(table[name].unique()) >= 0).sum() for name in columns}
    return max(matches, key=matches.__getitem__, default=table.columns[0])


def _spelled_out(codes: pd.Series, table: pd.DataFrame) -> pd.Series:
    """The column of ``table`` that words the categories' ``codes`` one to one, or else the codes."""
    for name in candidates(table.columns, WORDING_COLUMNS):
        if table[name].all() and codes.nunique() == table[name].nunique() == codes.str.cat(table[name]).nunique():
            codes = table[name]
    return codes


def _split_cells(genes: pd.Series, cells: pd.Series) -> pd.DataFrame:
    """A pair for each category in a gene's cell."""
    split = {cell: [part for part in re.split(r"\s*[;|]\s*", cell) if part not in MISSING] for cell in set(cells)}
    pairs = [(name, part) for name, cell in zip(genes, cells, strict=True) if name for part in split[cell]]
    return pd.DataFrame(pairs, columns=["gene", "function"], dtype=object)
