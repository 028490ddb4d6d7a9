"""Gene sets from a table of genes."""

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.tables.columns import candidates
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import GENE_HEADERS, NO, YES

SET_NAMES = ("trainingset", "geneset", "set", "pathway", "category", "term", "group", "class", "label")
MOST_UNCLEAR_MARKS = 0.2  # of the rows; with more other words, T and N are classes like them
_MEMBER, _NO_MEMBER = YES | {"positive", "pos", "+"}, NO | {"negative", "neg", "-1", "-"}


def sets_in_table(table: pd.DataFrame, name: str) -> dict[str, list[str]]:
    """The sets that a set column names, or one called ``name``: all genes, or those that a yes-or-no column marks."""
    found = candidates(table.columns, GENE_HEADERS) or (list(table.columns) if table.shape[1] == 1 else [])
    if not found:
        raise InputError(f"{name} has no gene column (found: {some(table.columns)}); call one 'gene'")
    genes = as_text(table[found[0]])
    labels = next((as_text(table[column]) for column in candidates(table.columns, SET_NAMES)), None)
    if labels is None:
        labels = _only_marks(table.drop(columns=found[0]))
    if labels is None or not labels.any():
        return {name: genes[genes != ""].tolist()}
    if _are_marks(labels, name):
        return {name: genes[labels.str.casefold().isin(_MEMBER) & (genes != "")].tolist()}
    named = (genes != "") & (labels != "")
    return {
        str(label): members.tolist() for label, members in genes[named].groupby(labels[named].to_numpy(), sort=False)
    }


def _only_marks(others: pd.DataFrame) -> pd.Series | None:
    """The one column beside the genes, whatever its header, if it says yes of some and no of the rest."""
    if others.shape[1] != 1:
        return None
    column = as_text(others.iloc[:, 0])
    words = set(column.str.casefold())
    return column if words <= YES | NO and words & YES else None


def _are_marks(labels: pd.Series, name: str) -> bool:
    """Whether ``labels`` say yes or no. A few other words among those would make sets called "Y" and "N"."""
    words = labels.str.casefold()
    is_mark = words.isin(_MEMBER | _NO_MEMBER)
    spelled = {word for word in words if word.isalpha()}  # numbers may be those of clusters
    if spelled & _MEMBER and spelled & _NO_MEMBER and 0 < (~is_mark).mean() <= MOST_UNCLEAR_MARKS:
        raise InputError(
            f"{name}: the column {labels.name!r} says yes or no, but also {some(labels[~is_mark].unique())}; "
            "make each of those a yes or a no"
        )
    return bool(is_mark.all())
