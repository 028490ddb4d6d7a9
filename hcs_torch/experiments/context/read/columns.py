"""The columns of a table of genes, by their usual names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.method.rankings import CLASS, LIBRARY, REAGENTS
from hcs_torch.tables.genes import column_for
from hcs_torch.tables.values import as_numbers, as_text
from hcs_torch.tables.vocabulary import YES

RATIO_NAMES = ("foldchange", "fc")
FOLD_CHANGE_NAMES = ("log2foldchange", "log2fc", "logfc", "lfc", *RATIO_NAMES, "log2ratio", "avglog2fc")
EFFECT_NAMES = ("stat", "normz", "zscore", "z", *FOLD_CHANGE_NAMES, "effect", "effectsize", "beta")
P_NAMES = ("p", "pvalue", "pval")
FDR_NAMES = ("fdr", "padj", "adjpval", "adjp", "qvalue", "qval", "q", "adjustedpvalue", "pvaladj", "padjust")
SPLITTING = ("ranking", "contrast", "comparison", "trainingset")
MAY_SPLIT = ("screen", "cellline", "condition", "direction", "set", "list", "group")  # or only describe each gene
HIT_NAMES = ("hit", "ishit", "significant")
TRAIT_NAMES = {
    REAGENTS: ("guides", "nguides", "numguides", "sgrnas", "sgrna", "num", "numobs", "sirnas", "shrnas", "reagents"),
    CLASS: ("biotype", "genebiotype", "genetype", "geneclass", "class", "locusgroup", "locustype"),
    LIBRARY: ("sublibrary", "library", "subpool", "pool", "batch"),
}
NUMBER_NAMES = ("rank", "prize", "score", *EFFECT_NAMES, *P_NAMES, *FDR_NAMES)
TOTALS = ("total", "grand total", "average")  # a spreadsheet's last row
HIT_MARKS = YES | {"hit"}


def numbers_in(table: pd.DataFrame, column: str, name: str) -> np.ndarray:
    """A column that must hold numbers."""
    values, stray = as_numbers(table[column])
    if stray.any():
        raise InputError(f"{name} has {table[column][stray].iloc[0]!r} in column {column!r}; give a number or nothing")
    return values


def numbers_under(table: pd.DataFrame, name: str, *usual: str, named: str | None = None) -> np.ndarray | None:
    """The numbers of the ``named`` column, or else of the first with a ``usual`` name, if there is one."""
    column = column_for(table, usual, named)
    return None if column is None else numbers_in(table, column, name)


def fdr_of(table: pd.DataFrame, name: str) -> np.ndarray | None:
    """The table's FDR as a share, also where its header gives it in percent, as "q-value(%)" does."""
    if (column := column_for(table, FDR_NAMES)) is None:
        return None
    in_percent = "%" in column and pd.api.types.is_numeric_dtype(table[column]) and (table[column] > 1).any()
    return numbers_in(table, column, name) / (100 if in_percent else 1)


def minus_log(p: np.ndarray | None) -> np.ndarray | None:
    """-log10 of p-values, where 0 counts as the least of the others."""
    return None if p is None else -np.log10(np.maximum(p, p[p > 0].min(initial=1)))


@dataclass
class End:
    """One end of a table at which hits lie."""

    parts: tuple[str, ...]  # what it adds to a ranking's name
    columns: dict[str, np.ndarray | None]  # of a ranking's table; None if not known
    middle: float | None = None  # this and the next are a ranking's
    from_bottom: bool = False


def with_traits(ends: list[End], table: pd.DataFrame) -> list[End]:
    """``ends`` with the columns of ``table`` that say what kind of gene a row is."""
    found = {trait: column_for(table, names) for trait, names in TRAIT_NAMES.items()}
    traits = {
        trait: as_numbers(table[column])[0] if trait == REAGENTS else as_text(table[column]).to_numpy(object)
        for trait, column in found.items()
        if column
    }
    return [replace(end, columns=end.columns | traits) for end in ends]


def both_ends(
    key: np.ndarray,
    middle: float,
    more: dict[str, np.ndarray | None],
    names: Sequence[tuple[str, ...]] = (("top",), ("bottom",)),
) -> list[End]:
    """The end of the low ``key`` and that of the high one, which part at ``middle`` and share ``more`` columns."""
    return [
        End(names[0], {"key": key, **more}, middle=middle),
        End(names[1], {"key": -key, **more}, middle=-middle, from_bottom=True),
    ]
