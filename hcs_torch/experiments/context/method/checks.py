"""Whether the rankings and the knowledge can carry an answer."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr, pdtrc

from hcs_torch.errors import counted, some
from hcs_torch.experiments.context.method.bias import NEAR_TOP, Bias
from hcs_torch.experiments.context.method.hits import HitList
from hcs_torch.experiments.context.method.networks import Network, among
from hcs_torch.ledger import Ledger, Status, grade

# Of the shorter of two lists of names. A small collection knows a third of a list of hits; other identifiers, none.
FEW_MATCHED, HARDLY_MATCHED = 0.3, 0.1
FEWEST_HITS = 5  # with fewer, hardly any overlap is significant
CONNECTED_P = 0.001  # strict, as a gene's count of partners tells only roughly how well it has been studied
RANDOM_LISTS = 50  # give the spread of the edges by chance to a tenth


def check_hits(lists: Sequence[HitList], ledger: Ledger) -> None:
    """Whether there are hits, and whether their own FDR supports them."""
    most = max(len(hit_list.hits) for hit_list in lists)
    rules = "; ".join(dict.fromkeys(hit_list.rule for hit_list in lists))
    detail = f"The hits are {rules}: {counted(most, 'gene')}{' in the longest list' * (len(lists) > 1)}."
    doubtful = [hit_list.name for hit_list in lists if (hit_list.table["fdr"] > 0.5).any()]
    if most < FEWEST_HITS:
        detail += f" A test of their overlap with a pathway needs about {FEWEST_HITS}. Any rank test used all genes."
    if doubtful:
        detail += f" In {some(doubtful)}, some have an FDR above 50%, so many are no real hits; they were kept."
    status: Status = "warn" if doubtful or most < FEWEST_HITS else "pass"
    if tied := [hit_list.name for hit_list in lists if hit_list.all_tied]:
        status = "fail" if len(tied) == len(lists) else "warn"
        cause = (
            f"All genes of {some(tied)} have the same score, so none ranks above another and none is a hit. Check the "
            "column of scores, or name another with columns.score."
        )
        detail = cause if status == "fail" else f"{detail} {cause}"
    ledger.check("Hits", status, detail)


def check_names(screened: np.ndarray, sources: Mapping[str, np.ndarray], ledger: Ledger) -> None:
    """Whether the screen and each source call genes by the same names."""
    shares, counts = [], []
    for source, members in sources.items():
        theirs = np.unique(members)
        shared = int(np.isin(screened, theirs).sum())
        shares.append(shared / min(len(screened), len(theirs)))
        counts.append(f"{shared:,} are among the {len(theirs):,} of the {source}")
    if not sources:
        return
    status = grade(min(shares), warn=FEW_MATCHED, fail=HARDLY_MATCHED)
    detail = (
        f"Of the {counted(len(screened), 'gene')} of the input, {', and '.join(counts)}. Usually over "
        f"{FEW_MATCHED:.0%} of the shorter list match. Hits that do not are listed in unmatched.csv."
    )
    advice = "" if status == "pass" else " Check the species and the kind of names, or set aliases."
    ledger.check("Names matched", status, detail + advice)


def check_background(lists: Sequence[HitList], ledger: Ledger) -> None:
    """Whether the hits are compared with the genes that could have been hits."""
    if unknown := [hit_list.name for hit_list in lists if hit_list.background is None]:
        detail = (
            f"The screened genes of {some(unknown)} are unknown, so all genes of the gene sets are the background. "
            "That overstates enrichment for a focused library; set background to the screened genes."
        )
        ledger.check("Background", "warn", detail)
    else:
        ledger.check("Background", "pass", "The hits were compared with the genes that were screened.")


def check_bias(biases: Mapping[str, Bias], ledger: Ledger) -> None:
    """Whether some kinds of gene rank high whatever their pathway. It warns if that explains most findings."""
    sound = "No known trait of the genes, such as their number of reagents or of gene sets, sways their ranks."
    sentences = allowances(biases)
    costly = [
        f"{bias.lost_findings:,} of {bias.plain_findings:,} in {name}"
        for name, bias in biases.items()
        if 2 * bias.lost_findings > bias.plain_findings
    ]
    if costly:
        sentences.append(
            f"That removed most pathways that the plain tests find: {some(costly, 3)}. The data cannot tell those from "
            "the bias, so they may still be real."
        )
    detail = " ".join([*sentences, "allow_for_bias=false gives the plain tests."]) if biases else sound
    ledger.check("Bias", "warn" if costly else "pass", detail)


def allowances(biases: Mapping[str, Bias]) -> list[str]:
    """What the tests allowed for, in sentences."""
    sentences = []
    if swayed := [name for name, bias in biases.items() if bias.traits]:
        traits = dict.fromkeys(trait for bias in biases.values() for trait in bias.traits)
        sentences.append(
            f"In {some(swayed)}, a gene's rank goes with its {' and its '.join(traits)}, as is common. So a pathway "
            "also had to stand out among genes of the same kind."
        )
    if lopsided := [name for name, bias in biases.items() if bias.is_lopsided]:
        sentences.append(
            f"In {some(lopsided)}, most effects lie at the other end, which lifts the genes that have none. So a "
            f"pathway also had to pass the rank test within the top {NEAR_TOP:.0%}."
        )
    return sentences


def check_connections(lists: Sequence[HitList], network: Network, genes: int, seed: int, ledger: Ledger) -> None:
    """Whether more edges join the hits than would join any genes with as many partners. Any list gives a tree."""
    low, high = (network.edges[end].to_numpy() for end in ("low", "high"))
    adjacency = csr_array((np.ones(len(low), np.float32), (low, high)), (genes, genes))
    degrees = np.bincount(np.r_[low, high], minlength=genes)
    tests = []
    for hit_list in (each for each in lists if len(each.hits) > 1):
        found = len(among(network.edges, hit_list.hits, genes))
        by_chance = _edges_among_like_genes(hit_list.hits, adjacency, degrees, np.random.default_rng(seed))
        tests.append((_chance_of(found, by_chance), hit_list.name, found, by_chance.mean()))
    if not tests:
        return
    p, name, found, expected = min(tests)
    connected = p * len(tests) <= CONNECTED_P
    detail = f"The hits of {name} share {counted(found, 'edge')}; chance would give {expected:,.1f}."
    if not connected:
        detail += " Hits of one process share more. The tree is drawn, but random genes would give one as good."
    elif loose := [name for p, name, *_ in tests if p > CONNECTED_P]:
        detail += f" Those of {some(loose)} share no more than chance, so their tree is no evidence."
    ledger.check("Hits interact", "pass" if connected else "warn", detail)


def _edges_among_like_genes(
    hits: np.ndarray, adjacency: csr_array, degrees: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The edges within each of some random lists, in which every hit is swapped for a gene with about as many partners.

    Hubs bind each other, and complexes are dense, so the degrees alone would promise too few edges, too surely.
    """
    stratum = (2 * np.log2(1 + degrees)).round()
    drawn = np.zeros((RANDOM_LISTS, len(degrees)), np.float32)
    for number, count in zip(*np.unique(stratum[hits], return_counts=True), strict=True):
        alike = np.flatnonzero(stratum == number)
        for row in drawn:
            row[rng.choice(alike, count, replace=False)] = 1
    lists = csr_array(drawn)
    return (lists @ adjacency).multiply(lists).sum(1).astype(float)


def _chance_of(found: int, by_chance: np.ndarray) -> float:
    """The larger of a Poisson tail, and a normal one on the roots of the counts."""
    roots, mean = np.sqrt(by_chance), max(by_chance.mean(), 1 / len(by_chance))
    spread = max(roots.std(ddof=1), 0.5)  # that of the root of a Poisson count
    return float(max(pdtrc(found - 1, mean) if found else 1, ndtr((roots.mean() - np.sqrt(found)) / spread)))
