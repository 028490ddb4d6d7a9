"""The columns of a table of genes, by their usual names."""

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.tables.values import as_numbers
from hcs_torch.tables.vocabulary import YES

RATIO_NAMES = ("foldchange", "fc")
FOLD_CHANGE_NAMES = ("log2foldchange", "log2fc", "logfc", "lfc", *RATIO_NAMES, "log2ratio", "avglog2fc")
EFFECT_NAMES = ("stat", "normz", "zscore", "z", *FOLD_CHANGE_NAMES, "effect", "effectsize", "beta")
P_NAMES = ("p", "pvalue", "pval")
FDR_NAMES = ("fdr", "padj", "adjpval", "adjp", "qvalue", "qval", "q", "adjustedpvalue", "pvaladj", "padjust")
SPLITTING = ("ranking", "contrast", "comparison", "trainingset")
MAY_SPLIT = ("screen", "cellline", "condition", "direction", "set", "list", "group")  # or only describe each gene
# MAGeCK's and drugZ's two rankings: the rank, p-value and FDR of each.
TWO_WAY = (
    {"depleted": ("negrank", "negpvalue", "negfdr"), "enriched": ("posrank", "pospvalue", "posfdr")},
    {"synthetic": ("ranksynth", "pvalsynth", "fdrsynth"), "suppressor": ("ranksupp", "pvalsupp", "fdrsupp")},
)
HIT_NAMES = ("hit", "ishit", "significant")
NUMBER_NAMES = (
    *("rank", "prize", "score", *EFFECT_NAMES, *P_NAMES, *FDR_NAMES),
    *(name for ends in TWO_WAY for names in ends.values() for name in names),
)
TOTALS = ("total", "grand total", "average")  # a spreadsheet's last row
HIT_MARKS = YES | {"hit"}


def numbers_in(table: pd.DataFrame, column: str, name: str) -> np.ndarray:
    """A column that must hold numbers."""
    values, stray = as_numbers(table[column])
    if stray.any():
        raise InputError(f"{name} has {table[column][stray].iloc[0]!r} in column {column!r}; give a number or nothing")
    return values
