"""What goes wrong between the cells and the count table. Each flaw changes a simulated table in place."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.random import Generator

Flaw = Callable[[pd.DataFrame, Generator], None]


def _samples(counts: pd.DataFrame, prefix: str | tuple[str, ...] = ("control", "treated")) -> list[str]:
    return [name for name in counts if name.startswith(prefix)]


def _amplify(counts: pd.DataFrame, samples: Sequence[str], factor: np.ndarray, rng: Generator) -> None:
    """Sequence ``samples`` again to the same depth, with each guide ``factor`` times as common."""
    for name in samples:
        molecules = (counts[name].to_numpy() + 0.1) * factor
        counts[name] = rng.poisson(molecules / molecules.mean() * counts[name].mean())


def _by_gene(counts: pd.DataFrame, draw: Callable[[int], np.ndarray]) -> np.ndarray:
    return draw(counts["gene"].max() + 1)[counts["gene"]]


def _in_part(counts: pd.DataFrame, start: float, stop: float) -> np.ndarray:
    return counts["gene"].between(*counts["gene"].max() * np.array([start, stop])).to_numpy()


def _bottleneck(reads: pd.Series, cells: float, rng: Generator) -> np.ndarray:
    survivors = rng.poisson(reads / reads.mean() * cells) * rng.gamma(4, 0.25, len(reads))
    return rng.poisson(survivors / cells * reads.mean())


def failed_replicate(counts: pd.DataFrame, rng: Generator) -> None:
    """The last replicate passed through two cells a guide."""
    last = _samples(counts)[-1]
    counts[last] = _bottleneck(counts[last], 2, rng)


def swapped_labels(counts: pd.DataFrame, rng: Generator) -> None:
    """A control and a treated sample changed places."""
    counts[["control0", "treated0"]] = counts[["treated0", "control0"]].to_numpy()


def accidents(counts: pd.DataFrame, rng: Generator) -> None:
    """Three genes in a hundred move in one replicate alone."""
    moved = _by_gene(counts, lambda n: rng.choice([-1, 1], n) * rng.uniform(1, 3, n) * (rng.random(n) < 0.03))
    _amplify(counts, ["treated1"], np.exp(moved), rng)


def batches(counts: pd.DataFrame, rng: Generator) -> None:
    """Each replicate is a transduction of its own, which its control and its treated sample share."""
    for replicate in range(len(_samples(counts, "treated"))):
        shared = rng.normal(0, 0.5, len(counts)) + _by_gene(counts, lambda n: rng.normal(0, 0.3, n))
        _amplify(counts, [f"control{replicate}", f"treated{replicate}"], np.exp(shared), rng)


def gradient(counts: pd.DataFrame, rng: Generator) -> None:
    """The treated samples had too many PCR cycles, which favours the scarce guides."""
    for name in _samples(counts, "treated"):
        _amplify(counts, [name], (counts[name] + 10).to_numpy() ** -0.3, rng)


def subpool(start: float, stop: float, fold: float) -> Flaw:
    """This part of the genes was mixed in ``fold`` times as much in the treated samples."""

    def flaw(counts: pd.DataFrame, rng: Generator) -> None:
        _amplify(counts, _samples(counts, "treated"), np.where(_in_part(counts, start, stop), fold, 1), rng)

    return flaw


def scattered_subpools(counts: pd.DataFrame, rng: Generator) -> None:
    """Five sub-pools were each sequenced by themselves, to whatever depth, and the table was then sorted by gene."""
    pool = _by_gene(counts, lambda n: rng.integers(0, 5, n))
    for name in _samples(counts):
        _amplify(counts, [name], rng.lognormal(0, 1, 5)[pool], rng)


def thin_subpool(counts: pd.DataFrame, rng: Generator) -> None:
    """One of five declared sub-pools was screened with 5 cells a guide."""
    counts["subpool"] = [f"pool{number}" for number in 5 * counts["gene"] // (counts["gene"].max() + 1)]
    thin = counts["subpool"] == "pool2"
    for name in _samples(counts, "treated"):
        counts.loc[thin, name] = _bottleneck(counts.loc[thin, name], 5, rng)


def jackpots(counts: pd.DataFrame, rng: Generator) -> None:
    """In each sample, one guide in a hundred was amplified 10 to 300 times too much."""
    for name in _samples(counts):
        _amplify(counts, [name], np.exp(rng.uniform(2.3, 5.7, len(counts)) * (rng.random(len(counts)) < 0.01)), rng)


def clones(counts: pd.DataFrame, rng: Generator) -> None:
    """Ten resistant cells, each with a few guides as passengers, take over nine tenths of the treated samples."""
    passengers = rng.choice(len(counts), 30, replace=False)
    for name in _samples(counts, "treated"):
        grown = np.bincount(passengers, rng.lognormal(0, 1, 10).repeat(3), len(counts))
        counts[name] = rng.poisson(0.1 * counts[name] + 0.9 * counts[name].sum() * grown / grown.sum())


def gc_bias(counts: pd.DataFrame, rng: Generator) -> None:
    """The treated samples' PCR loses GC-rich guides, which gather in GC-rich genes. The table has the sequences."""
    richness = _by_gene(counts, lambda n: 0.4 + 0.4 * rng.beta(1.2, 4, n))
    strong = rng.random((len(counts), 20)) < richness[:, None]
    counts["sequence"] = np.array([*"ATGC"])[2 * strong + rng.integers(0, 2, strong.shape)].view("U20")[:, 0]
    _amplify(counts, _samples(counts, "treated"), np.exp(-5 * (strong.mean(1) - 0.55).clip(min=0)), rng)


def index_hopping(counts: pd.DataFrame, rng: Generator) -> None:
    """Of the treated samples' reads, 2% are from a strong selection on their lane, which is a contrast of its own."""
    resistant = _by_gene(counts, lambda n: rng.uniform(4, 7, n) * (rng.random(n) < 0.01))
    counts[["other0", "other1"]] = counts[["control0", "control1"]].to_numpy()
    _amplify(counts, ["other0", "other1"], np.exp(resistant * rng.beta(4, 1, len(counts))), rng)
    for name in _samples(counts, "treated"):
        counts[name] += rng.poisson(0.01 * (counts["other0"] + counts["other1"]))


def copied_column(counts: pd.DataFrame, rng: Generator) -> None:
    """One replicate was pasted in twice."""
    counts["treated9"] = counts["treated1"]


def lanes(counts: pd.DataFrame, rng: Generator) -> None:
    """Each treated sample was read on two lanes, which are passed off as replicates."""
    for name in _samples(counts, "treated"):
        counts[f"{name}b"] = rng.binomial(counts[name], 0.5)
        counts[name] -= counts[f"{name}b"]


def copied_guides(counts: pd.DataFrame, rng: Generator) -> None:
    """In a tenth of the genes, one sequence stands under every guide's id, and each id got all its reads."""
    copied = _by_gene(counts, lambda n: rng.random(n) < 0.1)
    counts.loc[copied, _samples(counts)] = counts.groupby("gene")[_samples(counts)].transform("first")


def per_million(counts: pd.DataFrame, rng: Generator) -> None:
    """The counts were already scaled, as to reads per million in a library of 80,000 guides, and rounded."""
    counts[_samples(counts)] = (12.5 * counts[_samples(counts)] / counts[_samples(counts)].mean()).round(2)


def cut_short(counts: pd.DataFrame, rng: Generator) -> None:
    """The counts of one replicate end early, and the last 15% of its column was filled with zeros."""
    counts.loc[_in_part(counts, 0.85, 1), "treated1"] = 0


def unread_subpool(counts: pd.DataFrame, rng: Generator) -> None:
    """The last 15% of the library was left out of the controls' sequencing, and has a stray read here and there."""
    lost, controls = _in_part(counts, 0.85, 1), _samples(counts, "control")
    counts.loc[lost, controls] = rng.poisson(0.05, (lost.sum(), len(controls)))


def slipped_rows(counts: pd.DataFrame, rng: Generator) -> None:
    """The treated samples were pasted in from a table with one row more, so their last 30% stand a row too low."""
    late, treated = _in_part(counts, 0.7, 1), _samples(counts, "treated")
    counts.loc[late, treated] = np.roll(counts.loc[late, treated], 1, axis=0)


def stray_plasmids(counts: pd.DataFrame, rng: Generator) -> None:
    """A small library from an earlier screen got into one control's PCR, and makes up a third of its reads."""
    stray = _by_gene(counts, lambda n: rng.random(n) < 0.03) * rng.lognormal(0, 0.5, len(counts))
    counts["control1"] += rng.poisson(0.5 * counts["control1"].sum() * stray / stray.sum())


def sorted_alone(counts: pd.DataFrame, rng: Generator) -> None:
    """One control's column was sorted without the others."""
    counts["control1"] = np.sort(counts["control1"])


def unnamed_controls(counts: pd.DataFrame, rng: Generator) -> None:
    """The control guides come in fours under names that say what they are, and no key names them."""
    control = counts["gene"] == counts["gene"].max()
    counts["gene"] = counts["gene"].astype(str).mask(control, [f"NonTargeting_{at // 4}" for at in counts.index])
