"""The rankings that a table of genes holds, best gene first."""

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.rankings import Ranking
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.read.columns import MAY_SPLIT, SPLITTING, TOTALS, End, with_traits
from hcs_torch.experiments.context.read.ends import ends_of
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import OFF, candidates
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.genes import column_for, gene_column
from hcs_torch.tables.values import as_text

MOST_REPEATED = 0.1  # of the rows; with more, the table is one of guides or of several conditions


def rankings_in(table: pd.DataFrame, name: str, options: ContextOptions, ledger: Ledger) -> list[Ranking]:
    """Split ``table`` by contrast, direction and the like, and find what orders each part."""
    table, genes = with_genes(table, gene_column(table, name, options.columns.get("gene"), "gene"), name, ledger)
    ends = ends_of(table, name, options, ledger)
    ordered = any(end.columns for end in ends)
    labels = _splitting(table, genes, options.columns.get("ranking"), ordered)
    repeated = labels.assign(_gene=genes).duplicated()
    if ordered and repeated.sum() > max(MOST_REPEATED * len(genes), 1):
        raise InputError(
            f"{name} has several rows for {some(genes[repeated].unique(), 3)}; "
            "give a row a gene, or set columns.ranking to the column that tells its rankings apart"
        )
    return split_rankings(genes, labels, with_traits(ends, table), name, ledger)


def with_genes(table: pd.DataFrame, genes: pd.Series, name: str, ledger: Ledger) -> tuple[pd.DataFrame, pd.Series]:
    """The rows of ``table`` that name a gene, without that column; and their ``genes``."""
    named = ~genes.isin([spelled for word in ("", *TOTALS) for spelled in (word, word.title(), word.upper())])
    ledger.leave_out("row", "names no gene", (f"{name} row {row}" for row in table.index[~named]))
    if not named.any():
        raise InputError(f"{name} names no genes; give a table with a gene column, or a list with a gene a line")
    return table[named].drop(columns=genes.name).reset_index(drop=True), genes[named].reset_index(drop=True)


def split_rankings(genes: pd.Series, labels: pd.DataFrame, ends: list[End], name: str, ledger: Ledger) -> list[Ranking]:
    """A ranking for each distinct row of ``labels`` and each of the ``ends``."""
    groups = labels.groupby(list(labels), sort=False).indices if labels.shape[1] else {name: np.arange(len(genes))}
    rankings = []
    for key, rows in sorted(groups.items(), key=lambda group: group[1][0]):
        spelled = keep_apart(genes.iloc[rows], name, ledger).to_numpy()
        for end in ends:
            known = {column: values[rows] for column, values in end.columns.items() if values is not None}
            table = pd.DataFrame({"gene": spelled, **known})
            table = table.drop(columns=[column for column in ("fdr", "score") if table.get(column, genes).isna().all()])
            parts = tuple(filter(None, (*(key if isinstance(key, tuple) else [key]), *end.parts))) or (name,)
            rankings.append(Ranking(parts=parts, table=table, middle=end.middle, from_bottom=end.from_bottom))
    return rankings


def _splitting(table: pd.DataFrame, genes: pd.Series, named: str | None, ordered: bool) -> pd.DataFrame:
    """The columns whose values name the rankings."""
    chosen = candidates(table.columns, (), named) if named else []
    chosen += [column for column in candidates(table.columns, SPLITTING) if column not in chosen and named != OFF]
    labels = pd.DataFrame({column: as_text(table[column]) for column in chosen}, index=genes.index)
    for column in candidates(table.columns, MAY_SPLIT) if named != OFF else ():
        wider = labels.assign(**{column: as_text(table[column])})
        unit = table[rank] if (rank := column_for(table, ("rank",))) else genes
        repeats = [part.assign(_gene=unit).duplicated().sum() for part in (labels, wider)]
        if not ordered or repeats[1] < repeats[0] / 2 or (chosen and wider[column].nunique() == 1):
            labels = wider
    return labels
