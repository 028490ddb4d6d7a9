"""From rankings to hit lists: their genes, background and prizes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.method.rankings import Ranking
from hcs_torch.experiments.context.options import HIT_SHARE, MOST_HITS, ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.ranking.enrichment import normal_scores
from hcs_torch.tables.columns import matching, select

AGREEMENT = 0.9  # the rank correlation at which a score is taken to be what the ranks were made from
ONLY_HITS_FDR = 0.1  # a table in which no gene has a larger FDR was cut down to its hits before it came here


@dataclass
class HitList:
    """One ranking, in gene numbers."""

    name: str
    genes: np.ndarray  # best first, if `ordered`
    ordered: bool
    hits: np.ndarray
    background: np.ndarray | None  # the screened genes, if they are known
    table: pd.DataFrame  # a row a hit: rank, score, fdr, prize
    own_prizes: bool  # the user gave them, in the units of the costs
    edges: pd.DataFrame | None


def pick(rankings: Sequence[Ranking], patterns: Sequence[str]) -> list[Ranking]:
    """The rankings that ``patterns`` name, whole or by a part such as "depleted"."""
    names = [ranking.name for ranking in rankings]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two rankings are called {repeated[0]!r}; rename one's file, folder or contrast")
    chosen: set[str] = set()
    for pattern in patterns:
        by_part = [ranking.name for ranking in rankings if matching(ranking.parts, pattern)]
        chosen.update(by_part, matching(names, pattern) if by_part else select(names, [pattern], "ranking", "ranking"))
    return [ranking for ranking in rankings if ranking.name in chosen or not patterns]


def hit_lists(
    rankings: Sequence[Ranking], background: Sequence[str], genes: Genes, options: ContextOptions, ledger: Ledger
) -> list[HitList]:
    """Order each ranking and cut off its hits. One without any is left out."""
    numbered = [ranking.table.assign(number=genes.number(ranking.table["gene"])) for ranking in rankings]
    screened = np.unique(genes.number(background, rename=True)) if len(background) else None
    # Ties fall in a seeded order. Rows are often alphabetical, and that would put whole gene families on top.
    keys = pd.util.hash_array(np.array(list(genes.numbers), dtype=object), hash_key=f"{options.seed:016}"[-16:])
    lists = []
    for ranking, table in zip(rankings, numbered, strict=True):
        table = _in_order(table, keys, ranking.name, options, ledger)
        if len(own := _cut(table, ranking, screened, options, ledger)) and screened is not None:
            genes.require_shared(screened, own["number"].to_numpy(), "background")
        if len(own):
            lists.append(_hit_list(table, own, ranking, screened, options))
        else:
            ledger.leave_out("ranking", "has no hits", [ranking.name])
    if not lists:
        remedy = "raise hit_fdr, or leave it out" if options.hit_fdr is not None else "give a ranking that has some"
        raise InputError(f"there are no hits in {some(ranking.name for ranking in rankings)}; {remedy}")
    return lists


def _in_order(
    table: pd.DataFrame, keys: np.ndarray, name: str, options: ContextOptions, ledger: Ledger
) -> pd.DataFrame:
    if "trained" in table and not options.training_genes:
        ledger.leave_out("gene", "in the training set", table["gene"][table["trained"]] + f" in {name}")
        table = table[~table["trained"]]
    if "key" in table:
        ledger.leave_out("gene", "has no rank or score", table["gene"][table["key"].isna()] + f" in {name}")
        table = table[table["key"].notna()]
        table = table.iloc[np.lexsort([keys[table["number"]], table["key"]])]
    elif "hit" in table:
        table = table.sort_values("hit", ascending=False, kind="stable")
    again = table["number"].duplicated()
    ledger.leave_out("row", "repeats a gene, whose best row counts", table["gene"][again] + f" in {name}")
    return table[~again].reset_index(drop=True)


def _cut(
    table: pd.DataFrame, ranking: Ranking, screened: np.ndarray | None, options: ContextOptions, ledger: Ledger
) -> pd.DataFrame:
    """The rows of the hits."""
    top, hits = options.top, table[table["hit"]] if "hit" in table else table
    if options.hit_fdr is not None:
        if "fdr" not in table:
            raise InputError(f"hit_fdr is set, but {ranking.name} has no FDR column; set top instead")
        hits = hits[hits["fdr"] <= options.hit_fdr]
    elif top is None and "key" in table and "prize" not in table and not _only_hits(table, ranking):
        top = min(MOST_HITS, max(int(HIT_SHARE * max(len(table), 0 if screened is None else len(screened))), 1))
    if "middle" in table:
        by_count = options.top and options.hit_fdr is None  # the user's number may reach past the median
        hits = hits[~(hits["key"] >= hits["middle"].fillna(np.nan if by_count else table["key"].median()))]
        if by_count and len(hits) < min(options.top or 0, len(table)):
            ledger.note(f"{ranking.name} has fewer hits than top={top}: the other genes lie towards the other end.")
    if top is not None and top < len(hits) and "hit" not in table:
        if "key" in table and hits["key"].iloc[top] == hits["key"].iloc[top - 1]:
            tied = counted(int((hits["key"] == hits["key"].iloc[top]).sum()), "gene")
            ledger.note(f"In {ranking.name}, {tied} tie for the last place among the hits; the seed chose among them.")
        hits = hits[:top]
    if ranking.whole_screen and len(hits) == len(table):
        ledger.note(f"All {len(table):,} genes of {ranking.name} are hits, so no term can be enriched among them.")
    if "trained" in hits and hits["trained"].any():
        ledger.note(
            "The hits include genes that M-RAM was trained on, so terms that describe the training set are no "
            "discovery. Leave training_genes out to avoid that."
        )
    return hits


def _only_hits(table: pd.DataFrame, ranking: Ranking) -> bool:
    return not ranking.whole_screen and "fdr" in table and bool((table["fdr"] <= ONLY_HITS_FDR).all())


def _hit_list(
    table: pd.DataFrame, hits: pd.DataFrame, ranking: Ranking, screened: np.ndarray | None, options: ContextOptions
) -> HitList:
    numbers, partial = table["number"].to_numpy(), len(hits) < len(table)
    ordered = "key" in table or (partial and "hit" not in table)  # `top` makes a ranking of a plain list
    prizes = hits["prize"].to_numpy() if "prize" in hits else _prizes(table, hits) if ordered else np.ones(len(hits))
    about = {
        "rank": pd.array(hits.index + 1 if ordered else [None] * len(hits), "Int64"),
        **{column: hits[column].to_numpy() if column in hits else np.nan for column in ("score", "fdr")},
        "prize": prizes * options.prize_scale,
    }
    whole = ranking.whole_screen or (partial and not _only_hits(table, ranking))
    background = np.union1d(screened, numbers) if screened is not None else numbers if whole else None
    own = hits["number"].to_numpy()
    return HitList(ranking.name, numbers, ordered, own, background, pd.DataFrame(about), "prize" in hits, ranking.edges)


def _prizes(table: pd.DataFrame, hits: pd.DataFrame) -> np.ndarray:
    """How far each hit lies from the middle of the ranking, in units of the hits' mean."""
    if "score" in table and 2 * len(hits) <= len(table) and np.isfinite(hits["score"]).all():
        scores = table["score"].dropna()
        sizes = (hits["score"] - scores.median()).abs().to_numpy()
        if scores.nunique() > 1 and sizes.any() and abs(np.corrcoef(scores.rank(), scores.index)[0, 1]) > AGREEMENT:
            return sizes / sizes.mean()
    length = torch.tensor(max(len(table), 2 * (hits.index[-1] + 1)))  # so that every hit lies in the upper half
    sizes = normal_scores(torch.tensor(hits.index.to_numpy() + 1), length).numpy()
    return sizes / sizes.mean()


def marks(members: Sequence[np.ndarray], genes: int, device: torch.device) -> torch.Tensor:
    """Which genes (lists, genes) each list of ``members`` holds."""
    marked = np.zeros((len(members), genes), bool)
    for row, own in zip(marked, members, strict=True):
        row[own] = True
    return torch.from_numpy(marked).to(device)
