"""What orders a table of genes, and at which ends its hits lie."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.columns import (
    EFFECT_NAMES,
    FDR_NAMES,
    HIT_MARKS,
    HIT_NAMES,
    P_NAMES,
    RATIO_NAMES,
    TWO_WAY,
    numbers_in,
)
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import OFF, is_bookkeeping, plain
from hcs_torch.tables.genes import column_for
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import NO

# Numbers that describe a gene, and not how it fared.
ANNOTATIONS = ("chr", "chrom", "chromosome", "start", "end", "strand", "length", "genelength", "taxid")
_P_LIKE = re.compile(r"[pq][\W_]?val|fdr|padj|(^|[\W_\d]|log)[pq]($|[\W_])", re.IGNORECASE)


def ends_of(table: pd.DataFrame, name: str, options: ContextOptions, ledger: Ledger) -> Iterator[tuple[str, dict]]:
    """For each end at which hits lie, its name and the columns of :attr:`Ranking.table`."""

    def numbers(*usual: str, named: str | None = None) -> np.ndarray | None:
        column = column_for(table, usual, named)
        return None if column is None else numbers_in(table, column, name)

    def known(**columns: np.ndarray | None) -> dict[str, np.ndarray]:
        return {key: values for key, values in columns.items() if values is not None}

    named = {key: options.columns.get(key) for key in ("rank", "score")}
    own_score = column_for(table, (), named["score"])
    automatic = not own_score and not column_for(table, (), named["rank"])
    for ends in TWO_WAY if automatic else ():
        if all(column_for(table, names[:1]) for names in ends.values()):
            for end, names in ends.items():
                rank, p_values, fdr = map(numbers, names)
                yield end, known(key=rank, score=_surprise(p_values), fdr=fdr)
            return
    fdr, prize = numbers(*FDR_NAMES), numbers("prize")
    if prize is not None and automatic:
        if (prize < 0).any() or np.isinf(prize).any():
            raise InputError(f"{name} has a negative or infinite prize; call the column 'score' to rank by it")
        yield "", known(key=-prize, prize=prize, fdr=fdr)
        return
    rank = numbers(named=named["rank"]) if own_score else numbers("rank", named=named["rank"])
    if rank is not None:
        both = options.best == "both" or column_for(table, ("trainingset",))  # M-RAM's hits lie at both ends
        for end, sign in {"top": 1, "bottom": -1}.items() if both else [("", 1)]:
            score, middle = numbers("score", named=named["score"]), np.full(len(rank), np.nan) if both else None
            yield end, known(key=sign * rank, score=score, fdr=fdr, middle=middle)
        return
    p = column_for(table, P_NAMES + FDR_NAMES)
    column = own_score or column_for(table, ("score", *EFFECT_NAMES), named["score"]) or p
    own_cut = column and (options.top or options.best != "auto")  # the user's cut goes before the table's
    if automatic and not own_cut and (hit := column_for(table, HIT_NAMES)):
        marks = as_text(table[hit]).str.casefold()
        if marks.isin(HIT_MARKS | NO).all():
            yield "", known(hit=marks.isin(HIT_MARKS).to_numpy(), fdr=fdr)
            return
    column = column or (None if named["score"] == OFF else _only_numbers(table, name))
    if column is None:
        yield "", {}
        return
    values = numbers_in(table, column, name)
    best = _best_end(values, column, numbers(*P_NAMES, *FDR_NAMES)) if options.best == "auto" else options.best
    if options.best == "auto":
        where = {"both": "both ends", "high": "the high end", "low": "the low end"}[best]
        ledger.note(f"{name} is ranked by {column!r}, with hits at {where}; columns.score and best change that.")
    score = _surprise(values) if _are_p_values(values, column) else values
    middle = np.full(len(values), _no_effect(values, column, options))
    for end, sign in {"top": -1, "bottom": 1}.items() if best == "both" else [("", -1 if best == "high" else 1)]:
        yield end, known(key=sign * values, score=score, fdr=fdr, middle=sign * middle if end else None)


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


def _surprise(p: np.ndarray | None) -> np.ndarray | None:
    return None if p is None else -np.log10(np.maximum(p, p[p > 0].min(initial=1)))
