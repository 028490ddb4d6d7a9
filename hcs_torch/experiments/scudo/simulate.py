"""Expression profiles of patients in planted groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

BASELINE, BASELINE_SPREAD = 8.0, 1.5  # of genes' log2 levels
NOISE = 0.6
BATCH_SPREAD = 0.3  # of a batch's effect on each gene
ACTIVE = 0.6  # the share of its group's genes that a patient shows: each has a signature of their own


@dataclass
class Patients:
    """Inputs for SCUDO, and the truth behind them."""

    train: pd.DataFrame  # genes x samples
    test: pd.DataFrame  # from a batch of its own, on another scale
    labels: pd.DataFrame  # sample, group and batch, for both
    planted: dict[str, list[str]]  # the genes that a disease moves, as NAME_UP and NAME_DN


def patients(
    *,
    genes: int = 3000,
    train: int = 90,
    test: int = 45,
    groups: int = 3,
    moved: int = 80,
    effect: float = 3.0,
    batches: int = 3,
    seed: int = 0,
) -> Patients:
    """Simulate healthy controls and ``groups - 1`` diseases, each of which moves ``moved`` genes by ``effect`` SD."""
    rng = np.random.default_rng(seed)
    count = train + test
    ids = pd.Index([f"GENE{at + 1:0{len(str(genes))}}" for at in range(genes)], dtype=object, name="gene")
    samples = pd.Index([f"P{at + 1:0{len(str(count))}}" for at in range(count)], dtype=object)
    names = np.array(["healthy", *(f"disease {number}" for number in range(1, groups))], dtype=object)
    group = np.concatenate([rng.permutation(size) % groups for size in (train, test)])
    batch = np.where(np.arange(count) < train, rng.integers(0, batches, count), batches)

    levels = rng.normal(BASELINE, BASELINE_SPREAD, genes) + rng.normal(0, BATCH_SPREAD, (batches + 1, genes))
    values = rng.standard_normal((count, genes), np.float32)
    values *= NOISE
    values += levels.astype(np.float32)[batch]
    planted: dict[str, list[str]] = {}
    sign = np.where(np.arange(moved) % 2, -1, 1)
    for number, own in enumerate(rng.permutation(genes)[: (groups - 1) * moved].reshape(groups - 1, moved), 1):
        ill = np.flatnonzero(group == number)
        values[np.ix_(ill, own)] += effect * NOISE * sign * (rng.random((len(ill), moved)) < ACTIVE)
        planted |= {f"{names[number]}_UP": ids[own[::2]].tolist(), f"{names[number]}_DN": ids[own[1::2]].tolist()}
    values[train:] = 1.2 * values[train:] - 3
    matrix = pd.DataFrame(values.round(3, out=values).T, ids, samples, copy=False)
    labels = pd.DataFrame({"sample": samples, "group": names[group], "batch": batch + 1})
    return Patients(matrix.iloc[:, :train], matrix.iloc[:, train:], labels, planted)
