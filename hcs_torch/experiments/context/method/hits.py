"""From rankings to hit lists: their genes, background and prizes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.method.rankings import ROWS, TRAITS, Ranking
from hcs_torch.experiments.context.options import HIT_FDR, HIT_SHARE, MOST_HITS, ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.ranking.enrichment import normal_scores
from hcs_torch.ops.sort import MAD_TO_SD
from hcs_torch.tables.columns import matching, select

AGREEMENT = 0.99  # the rank correlation at which a score is taken to be what the ranks were made from
OUTLYING = 3.0  # robust sd from the median score
IN_ORDER = 0.8  # rising less falling steps of a sorted run of names, as a share; programs differ in how they sort
FEWEST_IN_ORDER = 7  # such steps, which chance gives once in 20,000 runs
ONLY_HITS_FDR = 0.1  # a table in which no gene has a larger FDR was cut down to its hits before it came here


@dataclass(kw_only=True)
class HitList:
    """One ranking, in gene numbers."""

    name: str
    genes: np.ndarray  # best first, if `ordered`
    ordered: bool
    all_tied: bool  # every gene has the same score, and nothing else marks hits
    hits: np.ndarray
    background: np.ndarray | None  # the screened genes, if they are known
    table: pd.DataFrame  # a row a hit: rank, score, fdr, prize
    scores: np.ndarray | None  # of `genes`, if each has one and they follow the ranks
    stands_out: np.ndarray  # whether each of `genes` has an effect, in either direction
    rule: str  # what made the hits, in words
    given_prizes: bool  # the user gave them, in the units of the costs
    edges: pd.DataFrame | None
    traits: dict[str, pd.Series]  # by gene number: what may sway a gene's rank and is no pathway

    @property
    def is_walked(self) -> bool:
        """Whether GSEA can test it. A table of hits alone has no top at which a set could gather."""
        return self.ordered and not self.all_tied and len(self.hits) < len(self.genes)

    @property
    def weighted_by_scores(self) -> bool:
        """Whether GSEA can weigh the genes by the size of their scores.

        It would be blind if the best genes weighed least, as with a survival in percent, or if most weighed nothing.
        """
        return self.scores is not None and 0 < np.median(np.abs(self.scores)) < abs(self.scores[0])

    @property
    def weights(self) -> np.ndarray:
        """What each of the genes weighs in GSEA: the size of its score, or else of its rank's normal score."""
        if self.scores is not None and self.weighted_by_scores:
            return np.abs(self.scores)
        ranks = torch.arange(1, len(self.genes) + 1, device="cpu")
        return normal_scores(ranks, ranks[-1:]).abs().numpy()


def with_effects(rankings: Sequence[Ranking]) -> list[Ranking]:
    """``rankings`` that know which genes are significant in any direction of their contrast."""
    significant: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for ranking in rankings:
        if "fdr" in ranking.table:
            significant[ranking.contrast].update(ranking.table["gene"][ranking.table["fdr"] <= HIT_FDR])
    return [replace(ranking, significant=significant[ranking.contrast]) for ranking in rankings]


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
    """Order each ranking and cut off its hits. It may have none."""
    numbered = [ranking.table.assign(number=genes.number(ranking.table["gene"])) for ranking in rankings]
    screened = np.unique(genes.number(background, rename=True)) if len(background) else None
    # Ties fall in a seeded order. Rows are often alphabetical, and that would put whole gene families on top.
    keys = pd.util.hash_array(np.array(list(genes.numbers), dtype=object), hash_key=f"{options.seed:016}"[-16:])
    lists = []
    for ranking, table in zip(rankings, numbered, strict=True):
        table = _in_order(table, ~keys if ranking.from_bottom else keys, ranking.name, options, ledger)
        if screened is not None and len(table):
            genes.require_shared(screened, table["number"].to_numpy(), "background")
        if len(table):
            lists.append(_hit_list(table, ranking, screened, options, ledger))
        else:
            ledger.leave_out("ranking", "has no ranked genes", [ranking.name])
    if not lists:
        raise InputError(f"{some(ranking.name for ranking in rankings)} ranks no gene; give a ranking that has some")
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
        if "score" in table and (keys_with_ties := _ties_ranked_by_name(table)) is not None:
            ledger.note(f"{name} ranks its tied scores by the genes' names; they were put in an order drawn from seed.")
            table = table.assign(key=keys_with_ties).iloc[np.lexsort([keys[table["number"]], keys_with_ties])]
    elif "hit" in table:
        table = table.sort_values("hit", ascending=False, kind="stable")
    again = table["number"].duplicated()
    ledger.leave_out("row", "repeats a gene, whose best row counts", table["gene"][again] + f" in {name}")
    if again.any():  # the best of several rows is better than one, also by chance
        table = table.assign(**{ROWS: np.bincount(table["number"])[table["number"]]})
    return table[~again].reset_index(drop=True)


def _ties_ranked_by_name(table: pd.DataFrame) -> np.ndarray | None:
    """The keys of a sorted table, made equal within each run of one score whose names are in order; None if none is."""
    score, key = table["score"].to_numpy(), table["key"].to_numpy()
    tied = np.flatnonzero((score[1:] == score[:-1]) & (key[1:] != key[:-1]))
    if not len(tied):
        return None
    run, names = np.r_[0, score[1:] != score[:-1]].cumsum(), table["gene"].str.casefold().to_numpy(object)
    steps, rising = (np.bincount(run[tied], w, run[-1] + 1) for w in (None, names[tied + 1] > names[tied]))
    by_name = np.abs(2 * rising - steps) >= np.maximum(IN_ORDER * steps, FEWEST_IN_ORDER)
    return np.where(by_name[run], (np.bincount(run, key) / np.bincount(run))[run], key) if by_name.any() else None


def _limits(
    table: pd.DataFrame, ranking: Ranking, screened: int, options: ContextOptions
) -> tuple[float | None, int | None]:
    """The largest FDR of a hit, and the most hits; None for no limit."""
    if options.hit_fdr is not None and "fdr" not in table:
        raise InputError(f"hit_fdr is set, but {ranking.name} has no FDR column; set top instead")
    if "hit" in table:
        return options.hit_fdr, None
    chosen = options.top or options.hit_fdr is not None
    if chosen or "key" not in table or "prize" in table or _only_hits(table, ranking):
        return options.hit_fdr, options.top
    if "fdr" in table:
        return HIT_FDR, None
    return None, min(MOST_HITS, max(int(HIT_SHARE * max(len(table), screened)), 1))


def _cut(
    table: pd.DataFrame, ranking: Ranking, fdr: float | None, top: int | None, by_count: bool, ledger: Ledger
) -> pd.DataFrame:
    """The rows of the hits. ``by_count``, the user's own number of them may reach past the median."""
    hits = table[table["hit"]] if "hit" in table else table
    hits = hits if fdr is None else hits[hits["fdr"] <= fdr]
    if (middle := ranking.middle) is not None:
        hits = hits[~(hits["key"] >= (table["key"].median() if np.isnan(middle) and not by_count else middle))]
        if by_count and len(hits) < min(top or 0, len(table)):
            ledger.note(f"{ranking.name} has fewer hits than top={top}: the other genes lie towards the other end.")
    if top is not None and top < len(hits) and "key" in table and hits["key"].iloc[top] == hits["key"].iloc[top - 1]:
        return _cut_at_tie(hits, top, table["key"].median(), ranking.name, ledger)
    return hits[:top]


def _cut_at_tie(rows: pd.DataFrame, top: int, typical: float, name: str, ledger: Ledger) -> pd.DataFrame:
    """All or none of the genes that tie for place ``top``, as is nearer to it by ratio; none if ``typical``."""
    key = rows["key"].iloc[top]
    without, with_them = int((rows["key"] < key).sum()), int((rows["key"] <= key).sum())
    taken = key != typical and without * with_them <= top**2
    ledger.note(
        f"In {name}, {counted(with_them - without, 'gene')} tie for the last place among the hits, so "
        f"{'all' if taken else 'none'} of them are hits."
    )
    return rows[: with_them if taken else without]


def _rule(table: pd.DataFrame, fdr: float | None, top: int | None) -> str:
    which = "the genes" if top is None else f"the best {top:,} genes"
    if fdr is not None:
        return f"{which} with an FDR of at most {100 * fdr:g}% in their ranking"
    return f"{which} of a ranking" if top else f"the genes that the input {'marks' if 'hit' in table else 'lists'}"


def _only_hits(table: pd.DataFrame, ranking: Ranking) -> bool:
    return not ranking.whole_screen and "fdr" in table and bool((table["fdr"] <= ONLY_HITS_FDR).all())


def _note_doubts(table: pd.DataFrame, hits: pd.DataFrame, ranking: Ranking, ledger: Ledger) -> None:
    if ranking.whole_screen and len(hits) == len(table):
        ledger.note(f"All {len(table):,} genes of {ranking.name} are hits, so no term can be enriched among them.")
    if "trained" in hits and hits["trained"].any():
        ledger.note(
            "The hits include genes that the ranking was trained on, so terms that describe the training set are no "
            "discovery. Leave training_genes out to avoid that."
        )


def _hit_list(
    table: pd.DataFrame, ranking: Ranking, screened: np.ndarray | None, options: ContextOptions, ledger: Ledger
) -> HitList:
    fdr, top = _limits(table, ranking, 0 if screened is None else len(screened), options)
    hits = _cut(table, ranking, fdr, top, bool(options.top) and fdr is None, ledger)
    _note_doubts(table, hits, ranking, ledger)
    numbers, partial = table["number"].to_numpy(), len(hits) < len(table)
    ordered = "key" in table or (partial and "hit" not in table)  # `top` makes a ranking of a plain list
    prizes = _prizes(table, hits) if ordered and len(hits) else np.ones(len(hits))
    about = {
        "rank": pd.array(hits.index + 1 if ordered else [None] * len(hits), "Int64"),
        **{column: hits[column].to_numpy() if column in hits else np.nan for column in ("score", "fdr")},
        "prize": prizes * options.prize_scale,
    }
    whole = ranking.whole_screen or (partial and not _only_hits(table, ranking))
    scores = _finite_scores(table) if _scores_follow_ranks(table) else None
    return HitList(
        name=ranking.name,
        genes=numbers,
        ordered=ordered,
        all_tied="key" in table and hits.empty and len(table) > 1 and table["key"].nunique() == 1,
        hits=hits["number"].to_numpy(),
        background=np.union1d(screened, numbers) if screened is not None else numbers if whole else None,
        table=pd.DataFrame(about),
        scores=scores,
        stands_out=table["gene"].isin(ranking.significant).to_numpy() | (scores is not None and _outlying(scores)),
        rule=_rule(table, fdr, top),
        given_prizes="prize" in hits,
        edges=ranking.edges,
        traits={trait: table[trait].set_axis(numbers) for trait in TRAITS if trait in table},
    )


def _scores_follow_ranks(table: pd.DataFrame) -> bool:
    """Whether the ranks were made from the scores. Genes of one score may lie in any order."""
    scores = table["score"].dropna() if "score" in table else pd.Series([])
    if scores.nunique() < 2:
        return False
    places = scores.rank().to_numpy()
    rising = np.sort(places)
    return max(np.corrcoef([places, rising, rising[::-1]])[0, 1:]) > AGREEMENT


def _outlying(scores: np.ndarray) -> np.ndarray:
    distances = np.abs(scores - np.median(scores))
    return distances > OUTLYING * MAD_TO_SD * np.median(distances)


def _finite_scores(table: pd.DataFrame) -> np.ndarray | None:
    """An infinite score counts as the largest of the others, or it would be all of its sets' weight."""
    if table["score"].isna().any():
        return None
    scores = table["score"].to_numpy()
    largest = np.abs(scores[np.isfinite(scores)]).max(initial=0)
    return scores.clip(-largest, largest)


def _prizes(table: pd.DataFrame, hits: pd.DataFrame) -> np.ndarray:
    """How far each hit lies from the middle of the ranking, in units of the hits' mean."""
    if "prize" in hits:
        return hits["prize"].to_numpy()
    if 2 * len(hits) <= len(table) and _scores_follow_ranks(table) and np.isfinite(hits["score"]).all():
        sizes = (hits["score"] - table["score"].median()).abs().to_numpy()
        if sizes.any():
            return sizes / sizes.mean()
    length = torch.tensor(max(len(table), 2 * (hits.index[-1] + 1)))  # so that every hit lies in the upper half
    sizes = normal_scores(torch.tensor(hits.index.to_numpy() + 1), length).numpy()
    return sizes / sizes.mean()


def marks(members: Sequence[np.ndarray], genes: int, device: torch.device) -> torch.Tensor:
    """Which genes (lists, genes) each list of ``members`` holds."""
    marked = np.zeros((len(members), genes), bool)
    for row, listed in zip(marked, members, strict=True):
        row[listed] = True
    return torch.from_numpy(marked).to(device)
