"""Gene sets from a table of genes."""

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.tables.columns import candidates
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import GENE_HEADERS, NO, YES

SET_NAMES = ("trainingset", "geneset", "set", "pathway", "category", "term", "group", "class", "label")
_MEMBER, _NO_MEMBER = YES | {"positive", "pos", "+"}, NO | {"negative", "neg", "-1", "-"}


def sets_in_table(table: pd.DataFrame, name: str) -> dict[str, list[str]]:
    """The sets that a set column names, or one called ``name``: all genes, or those that a yes-or-no column marks."""
    found = candidates(table.columns, GENE_HEADERS) or (list(table.columns) if table.shape[1] == 1 else [])
    if not found:
        raise InputError(f"{name} has no gene column (found: {some(table.columns)}); call one 'gene'")
    genes = as_text(table[found[0]])
    labels = next((as_text(table[column]) for column in candidates(table.columns, SET_NAMES)), None)
    if labels is None or labels.str.casefold().isin(_MEMBER | _NO_MEMBER).all():
        chosen = genes if labels is None or not labels.any() else genes[labels.str.casefold().isin(_MEMBER)]
        return {name: chosen[chosen != ""].tolist()}
    named = (genes != "") & (labels != "")
    return {
        str(label): members.tolist() for label, members in genes[named].groupby(labels[named].to_numpy(), sort=False)
    }
