"""What orders a table of genes, and at which ends its hits lie."""

import re

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.read.columns import (
    EFFECT_NAMES,
    FDR_NAMES,
    HIT_MARKS,
    HIT_NAMES,
    P_NAMES,
    RATIO_NAMES,
    End,
    both_ends,
    fdr_of,
    minus_log,
    numbers_in,
    numbers_under,
)
from hcs_torch.experiments.context.read.programs import program_ends
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import OFF, is_bookkeeping, plain
from hcs_torch.tables.genes import column_for
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import NO

# Numbers that describe a gene, and not how it fared.
ANNOTATIONS = ("chr", "chrom", "chromosome", "start", "end", "strand", "length", "genelength", "taxid")
_P_LIKE = re.compile(r"[pq][\W_]?val|fdr|padj|(^|[\W_\d]|log)[pq]($|[\W_])", re.IGNORECASE)


def ends_of(table: pd.DataFrame, name: str, options: ContextOptions, ledger: Ledger) -> list[End]:
    """The ends at which the hits of ``table`` lie."""
    named_rank, named_score = options.columns.get("rank"), options.columns.get("score")
    chosen_score = column_for(table, (), named_score)
    automatic = not chosen_score and not column_for(table, (), named_rank)
    if automatic and (ends := program_ends(table, name) or _by_prize(table, name)):
        return ends
    rank = numbers_under(table, name, *(() if chosen_score else ("rank",)), named=named_rank)
    if rank is None:
        return _without_ranks(table, name, automatic, options, ledger)
    score, fdr = numbers_under(table, name, "score", named=named_score), fdr_of(table, name)
    known = {"score": score, "fdr": fdr}
    return both_ends(rank, np.nan, known) if options.best == "both" else [End((), {"key": rank, **known})]


def _without_ranks(
    table: pd.DataFrame, name: str, automatic: bool, options: ContextOptions, ledger: Ledger
) -> list[End]:
    """By the table's marks, by a score, or as a plain list. It is ``automatic`` if the user named no column."""
    named_score = options.columns.get("score")
    column = column_for(table, ("score", *EFFECT_NAMES), named_score) or column_for(table, P_NAMES + FDR_NAMES)
    users_cut = column and (options.top or options.best != "auto")  # it goes before the table's
    if automatic and not users_cut and (marks := hit_marks(table, column_for(table, HIT_NAMES))) is not None:
        return [End((), {"hit": marks, "fdr": fdr_of(table, name)})]
    column = column or (None if named_score == OFF else _only_numbers(table, name))
    return _by_score(table, name, column, options, ledger) if column else [End((), {})]


def hit_marks(table: pd.DataFrame, column: str | None) -> np.ndarray | None:
    """Which rows a column of yes and no marks; None if there is no such ``column``."""
    if column is None or column not in table:
        return None
    marks = as_text(table[column]).str.casefold()
    return marks.isin(HIT_MARKS).to_numpy() if marks.isin(HIT_MARKS | NO).all() else None


def _by_prize(table: pd.DataFrame, name: str) -> list[End]:
    if (prize := numbers_under(table, name, "prize")) is None:
        return []
    if (prize < 0).any() or np.isinf(prize).any():
        raise InputError(f"{name} has a negative or infinite prize; call the column 'score' to rank by it")
    return [End((), {"key": -prize, "prize": prize, "fdr": fdr_of(table, name)})]


def _by_score(table: pd.DataFrame, name: str, column: str, options: ContextOptions, ledger: Ledger) -> list[End]:
    values, best = numbers_in(table, column, name), str(options.best)
    if best == "auto":
        best = _best_end(values, column, numbers_under(table, name, *P_NAMES, *FDR_NAMES))
        where = {"both": "both ends", "high": "the high end", "low": "the low end"}[best]
        ledger.note(f"{name} is ranked by {column!r}, with hits at {where}; columns.score and best change that.")
    score = minus_log(values) if _are_p_values(values, column) else None if _is_rank(column) else values
    known = {"score": score, "fdr": fdr_of(table, name)}
    middle = _no_effect(values, column, options)
    if best == "both":
        return both_ends(-values, -middle, known)
    # An FDR says nothing of the direction, so the hits of the other end must be kept out.
    sign, parted = -1 if best == "high" else 1, known["fdr"] is not None and not np.isnan(middle)
    return [End((), {"key": sign * values, **known}, middle=sign * middle if parted else None)]


def _no_effect(values: np.ndarray, column: str, options: ContextOptions) -> float:
    """The score that parts the two ends; NaN if it is not known. An unnamed score's sign gives way to ``top``."""
    if plain(column) in RATIO_NAMES and not (values < 0).any():
        return 1
    signed = (values < 0).any() and (values > 0).any()
    return 0 if plain(column) in EFFECT_NAMES or (signed and not options.top) else np.nan


def _are_p_values(values: np.ndarray, column: str) -> bool:
    named = plain(column) in P_NAMES + FDR_NAMES or bool(_P_LIKE.search(column))
    return named and "log" not in plain(column) and not ((values < 0) | (values > 1)).any()


def _only_numbers(table: pd.DataFrame, name: str) -> str | None:
    numeric = [column for column in table if pd.api.types.is_numeric_dtype(table[column]) and table[column].count()]
    numeric = [column for column in numeric if "entrez" not in plain(column) and plain(column) not in ANNOTATIONS]
    ranks = [column for column in numeric if _is_rank(column)]
    numeric = [column for column in numeric if not is_bookkeeping(column)] or ranks
    if len(numeric) > 1:
        raise InputError(
            f"{name} has no rank or score column (found: {some(numeric)}); "
            "set columns.score to one of them, or to none for a plain list"
        )
    return numeric[0] if numeric else None


def _is_rank(column: str) -> bool:
    return plain(column).endswith("rank")


def _best_end(values: np.ndarray, column: str, p: np.ndarray | None) -> str:
    """Signed scores have two ends. Otherwise the p-values tell, or else the order of the rows."""
    if _are_p_values(values, column) or _is_rank(column):
        return "low"
    if _P_LIKE.search(column) and not ((values < 0).any() and (values > 0).any()):  # log p, or minus that
        return "low" if (values < 0).any() else "high"
    if plain(column) in EFFECT_NAMES or (values < 0).any():
        return "both"
    if p is not None and (trend := _trend(values, p)):
        return "low" if trend > 0 else "high"
    return "low" if (np.diff(values[~np.isnan(values)]) >= 0).all() else "high"


def _trend(first: np.ndarray, second: np.ndarray) -> float:
    ranks = pd.DataFrame({"first": first, "second": second}).dropna().rank()
    return float((ranks - ranks.mean()).prod(axis=1).sum())
