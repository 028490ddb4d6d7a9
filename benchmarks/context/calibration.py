"""Ranked screens and collections of gene sets with the flaws of real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import context

GENES, SETS, PATHWAYS, PATHWAY_SIZE = 3000, 200, 4, 25
EFFECT = 2.0  # of a planted gene, in sd of the noise
LEVEL = 0.05


@dataclass
class Screen:
    """A gene is a row of ``table``, and its number. Sets hold numbers, and only the planted ones hold planted genes."""

    rng: np.random.Generator
    table: pd.DataFrame  # gene, signal, noise
    sets: dict[str, np.ndarray]
    others: np.ndarray  # the genes of no planted pathway, in a random order
    as_input: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame

    def add_sets(self, kind: str, count: int, genes: np.ndarray, odds: np.ndarray | None = None) -> None:
        """Inert sets of 5 to 150 of these ``genes``."""
        chances = None if odds is None else odds / odds.sum()
        for number, size in enumerate(self.rng.lognormal(3, 0.7, count).clip(5, min(150, len(genes))).astype(int)):
            self.sets[f"{kind} {number}"] = self.rng.choice(genes, size, replace=False, p=chances)

    def inputs(self) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        """The table and the sets, as a user has them."""
        table, names = self.table, self.table["gene"].to_numpy()
        scores = table.assign(score=table["signal"] + table["noise"]).drop(columns=["signal", "noise"]).dropna()
        sets = {name: names[genes].tolist() for name, genes in self.sets.items()}
        return self.as_input(scores.reset_index(drop=True)), sets

    def family(self, size: int) -> np.ndarray:
        """Inert genes of one kind, which also make up ten sets."""
        genes, self.others = self.others[:size], np.roll(self.others, -size)
        self.add_sets(f"family of {genes[0]}", 10, genes)
        return genes


Flaw = Callable[[Screen], None]


def simulate(seed: int, planted: bool) -> Screen:
    rng = np.random.default_rng(seed)
    pathways, others = np.split(rng.permutation(GENES), [PATHWAYS * PATHWAY_SIZE])
    signal = EFFECT * planted * np.isin(np.arange(GENES), pathways)
    names = [f"G{number:04}" for number in range(GENES)]
    table = pd.DataFrame({"gene": names, "signal": signal, "noise": rng.standard_normal(GENES)})
    sets = {f"planted {at}": genes for at, genes in enumerate(pathways.reshape(PATHWAYS, -1))}
    screen = Screen(rng, table, sets, others)
    screen.add_sets("inert", SETS, others)
    return screen


def heavy_tails(screen: Screen) -> None:
    screen.table["noise"] = 0.8 * screen.rng.standard_t(3, GENES)


def skewed(screen: Screen) -> None:
    """Fold changes that were not logged."""
    screen.as_input = lambda table: table.assign(score=np.exp(table["score"]))


def wild_scores(screen: Screen) -> None:
    screen.table.loc[screen.others[-5:], "noise"] = screen.rng.uniform(30, 300, 5)


def neighbours_in_sets(screen: Screen) -> None:
    """Gene families have like names, and so lie together in a sorted table."""
    for number, start in enumerate(screen.rng.integers(0, GENES - 40, 40)):
        screen.sets[f"run of names {number}"] = np.intersect1d(np.arange(start, start + 40), screen.others)


def ties(screen: Screen) -> None:
    """Whole scores, of which most are 0."""
    screen.as_input = lambda table: table.assign(score=table["score"].astype(int))


def ranked_ties(screen: Screen) -> None:
    """Another program has ranked the tied scores in the order of the names."""

    def ranked(table: pd.DataFrame) -> pd.DataFrame:
        score = table["score"].astype(int)
        return table.assign(score=score, rank=score.rank(method="first", ascending=False))

    screen.as_input = ranked


def with_fdr(screen: Screen) -> None:
    """The hits are those of the screen's own FDR, and may be none."""
    screen.as_input = lambda table: table.assign(fdr=false_discovery_control(ndtr(-table["score"])))


def focused_library(screen: Screen) -> None:
    """A third of the genes were screened, among them all of two families."""
    screened = np.r_[screen.family(100), screen.family(100), screen.others[:700]]
    screen.table.loc[np.setdiff1d(screen.others, screened), "noise"] = np.nan


def duplicate_sets(screen: Screen) -> None:
    """A fifth of the sets come in five versions, each with a tenth of the genes left out."""
    for name in list(screen.sets)[::5]:
        for version in range(4):
            genes = screen.sets[name]
            screen.sets[f"{name}, version {version}"] = genes[screen.rng.random(len(genes)) > 0.1 * bool(version)]


def duplicate_rows(screen: Screen) -> None:
    """A family's genes have a row for each of six transcripts."""
    again = screen.table.loc[screen.family(50).repeat(5)]
    screen.table = pd.concat([screen.table, again.assign(noise=screen.rng.standard_normal(len(again)))])


def few_guides(screen: Screen) -> None:
    """A score is a mean over guides, of which a family has one or two, and most genes four."""
    guides = screen.rng.choice([3, 4, 4, 4, 5], GENES)
    guides[screen.family(200)] = screen.rng.integers(1, 3, 200)
    screen.table["guides"], screen.table["noise"] = guides, screen.table["noise"] * 2 / np.sqrt(guides)


def gene_class(screen: Screen) -> None:
    """Guides against microRNAs are twice as noisy."""
    is_mirna = np.isin(np.arange(GENES), screen.family(300))
    screen.table["biotype"] = np.where(is_mirna, "miRNA", "protein_coding")
    screen.table["noise"] *= 1 + is_mirna


def sub_library(screen: Screen) -> None:
    """A sub-library, which was put together by function, ran as a batch of its own and lies 0.7 sd higher."""
    pool = screen.rng.choice(["A", "B", "C"], GENES).astype(object)
    pool[screen.family(400)] = "membrane"
    screen.table["sublibrary"], screen.table["noise"] = pool, screen.table["noise"] + 0.7 * (pool == "membrane")


def unannotated_genes(screen: Screen) -> None:
    """Half of the genes are in no set, and are not expressed either. One in eight of the others has some effect."""
    annotated = screen.others[: len(screen.others) // 2]
    screen.add_sets("inert", SETS, annotated)
    screen.table.loc[annotated[::8], "noise"] += 2.5


def well_studied_genes(screen: Screen) -> None:
    """The more sets a gene is in, the higher it scores."""
    fame = screen.rng.standard_normal(len(screen.others))
    screen.add_sets("inert", SETS, screen.others, np.exp(fame))
    screen.table.loc[screen.others, "noise"] += 0.35 * fame


def hub_genes(screen: Screen) -> None:
    """Thirty genes, like TP53, are hits in any screen, and each is in a tenth of the sets."""
    hubs = screen.others[-30:]
    screen.table.loc[hubs, "noise"] += 4
    for name in [name for name in screen.sets if name.startswith("inert")]:
        screen.sets[name] = np.union1d(screen.sets[name], hubs[screen.rng.random(len(hubs)) < 0.1])


def complex_in_many_sets(screen: Screen) -> None:
    """One pathway is a complex, like the proteasome, whole in 80 more sets. A gene's score rises with its sets."""
    for number in range(80):
        screen.sets[f"planted 0, use {number}"] = np.r_[screen.sets["planted 0"], screen.rng.choice(screen.others, 15)]
    screen.table["noise"] += 0.4 * np.log1p(np.bincount(np.concatenate(list(screen.sets.values())), minlength=GENES))


def essential_genes(screen: Screen) -> None:
    """Three genes in ten drop out, at the far end. A family, like the olfactory receptors, never does."""
    screen.sets["receptors"] = screen.family(300)
    essential = np.setdiff1d(screen.others, screen.sets["receptors"])[::3]
    screen.table.loc[essential, "noise"] -= screen.rng.exponential(4, len(essential))


def both_directions(screen: Screen) -> None:
    """MAGeCK's table, in which only the other direction's FDR shows the genes at the far end."""

    def summary(table: pd.DataFrame) -> pd.DataFrame:
        columns = {"id": table["gene"]}
        for side, p in (("neg", ndtr(table["score"])), ("pos", ndtr(-table["score"]))):
            columns |= {f"{side}|rank": p.rank(), f"{side}|p-value": p, f"{side}|fdr": false_discovery_control(p)}
        return pd.DataFrame(columns)

    screen.as_input = summary


def dates(screen: Screen) -> None:
    """A spreadsheet has turned some symbols into dates, in the screen and in the sets."""
    spelled = [f"{day}-{month}" for month in ("Mar", "Sep") for day in range(1, 12)] + ["1-Mar", "2-Mar"]
    screen.table.loc[screen.family(len(spelled)), "gene"] = spelled


def trial(flaws: tuple[Flaw, ...], seed: int, planted: bool) -> Trial:
    """A set is called if either test finds it at the top. Its p is the rank test's, at the end to which it leans."""
    screen = simulate(seed, planted)
    for flaw in flaws:
        flaw(screen)
    scores, sets = screen.inputs()
    result = context(scores, sets, progress=False)
    top = next(name for name in result.rankings["ranking"] if not name.endswith(("bottom", "depleted")))
    terms = result.of(top)["enrichment"].set_index("gene_set").reindex(sets)
    called = (terms["fdr"] <= LEVEL) | (terms["rank_fdr"] <= LEVEL)
    p = terms["fair_rank_p"].fillna(result.enrichment.groupby("gene_set")["fair_rank_p"].first())
    return Trial(terms.index.str.startswith("planted") & planted, called, result.ledger, p)


def network_trial(seed: int, planted: bool) -> Trial:
    """The one claim that the hits interact, in a network of complexes whose hubs also score high."""
    screen = simulate(seed, planted)
    rng, fame = screen.rng, screen.rng.standard_normal(GENES)
    screen.table["noise"] += 0.5 * fame
    by_fame = rng.choice(GENES, (3 * GENES, 2), p=np.exp(fame) / np.exp(fame).sum())
    within = [rng.choice(genes, (2 * len(genes), 2)) for genes in list(screen.sets.values())[: SETS // 2]]
    edges = pd.DataFrame(
        screen.table["gene"].to_numpy()[np.concatenate([by_fame, *within])], columns=["source", "target"]
    )
    # The noisy trees have no say in the check.
    result = context(screen.inputs()[0], networks=edges, best="high", stability_runs=0, progress=False)
    return Trial([planted], [result.checks.set_index("name").loc["Hits interact", "status"] == "pass"], result.ledger)


def _with(*flaws: Flaw, power: float = 0.9, quick: int = 0) -> Scenario:
    return Scenario(run=partial(trial, flaws), least_power=power, quick=quick)


CALIBRATION = Calibration(
    call="A call is a gene set that either test finds at the top of a ranking. It is wrong if no effect was planted in "
    "the set. The p-values are the rank test's. In the network, the one call is that the hits interact.",
    level=LEVEL,
    seeds=12,
    scenarios={
        "clean": _with(),
        "heavy tails": _with(heavy_tails),
        "skewed scores": _with(skewed),
        "five wild scores": _with(wild_scores),
        "hits by the screen's FDR": _with(with_fdr, quick=8),
        "many tied scores": _with(neighbours_in_sets, ties),
        "ties ranked by name": _with(neighbours_in_sets, ranked_ties),
        "a focused library": _with(focused_library),
        "duplicated sets": _with(duplicate_sets),
        "duplicated gene rows": _with(duplicate_rows),
        "few guides in a family": _with(few_guides),
        "a noisy class of genes": _with(gene_class),
        "a sub-library as a batch": _with(sub_library),
        "unannotated genes are inert": _with(unannotated_genes),
        "well-studied genes score high": _with(well_studied_genes),
        "hub genes": _with(hub_genes),
        "a complex in many sets": _with(complex_in_many_sets),
        "essential genes at the far end": _with(essential_genes),
        "the same, in MAGeCK's table": _with(essential_genes, both_directions, power=0.6),
        "dates for names": _with(dates),
        "hubs in a network": Scenario(run=network_trial, least_power=0.7),
        "many at once": _with(heavy_tails, few_guides, hub_genes, duplicate_sets, duplicate_rows, power=0.8, quick=2),
    },
)
