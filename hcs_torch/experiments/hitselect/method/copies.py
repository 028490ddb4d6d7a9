"""Evidence that stands in the table twice: a guide under two ids, or a sample in two columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.ledger import Ledger

COINCIDENCE = 0.01  # a guide whose counts are so likely to equal a sibling's by chance, as low ones are, is no copy
SURE = 1e-3  # the chance of as many coincidences in the whole library, below which they are copies
PROBED, FEWEST_PROBED = 2048, 100  # guides by which samples are compared; fewer cannot show that two are the same
FEWEST_READS = 20  # of a guide in two samples together, for their difference to be about normal
COUNTING, CULTURES = 1.3, 4.0  # times the variance of counting: two lanes differ by less, and two cultures by more
MEDIAN_CHI_SQUARE = 0.455  # of one degree of freedom


def copied_guides(gene: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The guides whose ``counts`` (samples, guides) all equal those of an earlier guide of their ``gene``.

    One sequence under two ids gets the same reads twice. Guides of different genes show how often chance does that.
    """
    fingerprint = np.zeros(len(gene))
    for sample, weight in zip(counts, np.random.default_rng(0).random(len(counts)), strict=True):
        fingerprint += weight * np.nan_to_num(sample)
    pattern = pd.factorize(fingerprint)[0]
    in_gene = pd.factorize(pattern * (gene.max() + 1) + gene)[0]
    elsewhere = np.bincount(pattern)[pattern] - np.bincount(in_gene)[in_gene]
    chance = elsewhere * (np.bincount(gene)[gene] - 1) / len(gene)
    telling = (chance < COINCIDENCE) & (fingerprint > 0)
    copies = pd.Index(in_gene).duplicated() & telling
    expected = chance[telling].sum() / 2 + 1 / len(gene)
    poisson_tail = torch.special.gammainc(torch.tensor(float(copies.sum())), torch.tensor(expected))
    return copies & bool(poisson_tail < SURE)


def without_repeated_samples(
    counts: np.ndarray, samples: list[str], contrasts: Sequence[Contrast], ledger: Ledger
) -> tuple[np.ndarray, list[str], list[Contrast]]:
    """Let no culture count as two replicates, which would outvote a true one. A copy goes, and lanes are added up."""
    probes = dict(zip(samples, counts[:, :: max(counts.shape[1] // PROBED, 1)], strict=True))
    groups = dict.fromkeys(tuple(group) for contrast in contrasts for group in contrast.groups)
    copies = {group: _copies(group, probes) for group in groups}
    cultures = {group: _cultures([name for name in group if name not in copies[group]], probes) for group in groups}
    sums = {"+".join(lanes): lanes for found in cultures.values() for lanes in found if len(lanes) > 1}
    repeats = [*dict.fromkeys(f"{copy} (of {first})" for found in copies.values() for copy, first in found.items())]
    findings = {
        f"Columns that repeat another were left out: {some(repeats)}.": repeats,
        f"Samples that differ by counting alone, as lanes of one culture do, were added up: {some(sums)}.": sums,
    }
    if not repeats and not sums:
        return counts, samples, [*contrasts]
    ledger.leave_out("sample", "repeats another", repeats)
    ledger.check("Repeated samples", "warn", " ".join([*filter(findings.get, findings), "Replicates usually differ."]))

    def merged(group: list[str]) -> list[str]:
        return ["+".join(lanes) for lanes in cultures.get(tuple(group), ())]

    added = [counts[[samples.index(lane) for lane in lanes]].sum(0) for lanes in sums.values()]
    contrasts = [
        replace(
            one,
            control=merged(one.control),
            treated=merged(one.treated),
            initial=merged(one.initial),
            further=[*map(merged, one.further)],
        )
        for one in contrasts
    ]
    return np.vstack([counts, *added]) if added else counts, [*samples, *sums], contrasts


def _copies(group: Sequence[str], probes: dict[str, np.ndarray]) -> dict[str, str]:
    """The samples that are an earlier one but for its scale and rounding, each with that one."""
    copies: dict[str, str] = {}
    for at, name in enumerate(group):
        for earlier in group[:at]:
            first, second, share = _side_by_side(probes[earlier], probes[name])
            if len(first) >= FEWEST_PROBED and np.abs(first - share * (first + second)).max() <= 1:
                copies.setdefault(name, earlier)
    return copies


def _cultures(group: list[str], probes: dict[str, np.ndarray]) -> list[list[str]]:
    """The lanes of each culture. Where all samples are as alike as lanes, as at few reads, each stands for itself."""
    alone = [[name] for name in group]
    if len(group) < 3 or any((probes[name] % 1 > 0).any() for name in group):  # scaled counts hide their noise
        return alone
    cultures, widest = alone[:1], 0.0
    for name in group[1:]:
        dispersions = [_dispersion(probes[lanes[0]], probes[name]) for lanes in cultures]
        widest = max(widest, min(dispersions))
        if min(dispersions) < COUNTING:
            cultures[int(np.argmin(dispersions))].append(name)
        else:
            cultures.append([name])
    return cultures if widest > CULTURES else [[name] for name in group]


def _side_by_side(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The counts of the guides that have enough reads, and the first sample's share of these."""
    read = first + second >= FEWEST_READS
    return first[read], second[read], float(first[read].sum() / max((first + second)[read].sum(), 1))


def _dispersion(first: np.ndarray, second: np.ndarray) -> float:
    """How many times the variance of counting two samples differ by; infinite if that cannot be told."""
    first, second, share = _side_by_side(first, second)
    if len(first) < FEWEST_PROBED or not 0 < share < 1:
        return np.inf
    both = first + second
    return float(np.median((first - share * both) ** 2 / (both * share * (1 - share))) / MEDIAN_CHI_SQUARE)
