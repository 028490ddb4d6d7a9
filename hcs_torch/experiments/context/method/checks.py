"""Whether the rankings and the knowledge can carry an answer."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import pdtrc

from hcs_torch.errors import counted, some
from hcs_torch.experiments.context.method.hits import HitList
from hcs_torch.experiments.context.method.networks import Network, among
from hcs_torch.ledger import Ledger, grade

# Of the shorter of two lists of names. A small collection knows a third of a list of hits; other identifiers, none.
FEW_MATCHED, HARDLY_MATCHED = 0.3, 0.1
FEWEST_HITS = 5  # with fewer, hardly any overlap is significant
CONNECTED_P = 0.05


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
    ledger.check("Hits", "warn" if doubtful or most < FEWEST_HITS else "pass", detail)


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


def check_bias(biases: Mapping[str, Sequence[str]], ledger: Ledger) -> None:
    """Whether some kinds of gene rank high whatever their pathway. The tests allow for it, so it is no warning."""
    detail = "No known trait of the genes, such as their number of reagents or of gene sets, sways their ranks."
    if biases:
        detail = (
            f"In {some(biases)}, a gene's rank goes with its {' and its '.join(traits_of(biases))}, as is common. So "
            "a pathway also had to stand out among genes of the same kind; allow_for_bias=false gives the plain tests."
        )
    ledger.check("Bias", "pass", detail)


def traits_of(biases: Mapping[str, Sequence[str]]) -> list[str]:
    """The traits that sway any ranking."""
    return list(dict.fromkeys(trait for traits in biases.values() for trait in traits))


def check_connections(lists: Sequence[HitList], network: Network, genes: int, ledger: Ledger) -> None:
    """Whether more edges join the hits than would join any genes with as many partners. Any list gives a tree."""
    degrees = np.bincount(network.edges[["low", "high"]].to_numpy().ravel(), minlength=genes).astype(float)
    tests = []
    for hit_list in lists:
        held, found = degrees[hit_list.hits], len(among(network.edges, hit_list.hits, genes))
        expected = (held.sum() ** 2 - (held**2).sum()) / max(2 * degrees.sum(), 1)
        if len(held) > 1:
            tests.append((pdtrc(found - 1, expected) if found else 1.0, hit_list.name, found, expected))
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
