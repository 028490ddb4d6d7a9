"""A pooled screen with planted hits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CONTROL_GENE = "non-targeting"
WORKING = 0.8  # share of guides that knock their gene down at all
OFF_TARGET_SD = 1.5  # of the natural-log effect of a guide that hits something else


@dataclass
class PooledScreen:
    """Inputs for HiTSelect, and the truth behind them."""

    counts: pd.DataFrame  # guide, gene, control_1 ..., then drug1_1 ...
    design: pd.DataFrame
    effects: pd.DataFrame  # genes x contrasts: the natural-log effect of a perfect guide

    def hits(self, direction: str, contrast: str = "drug1") -> list[str]:
        """The genes that are truly "enriched", or "depleted"."""
        effect = self.effects[contrast]
        return effect.index[effect > 0 if direction == "enriched" else effect < 0].tolist()


def pooled_screen(
    *,
    genes: int = 3000,
    guides: int | tuple[int, int] = 4,
    hits: float = 0.04,
    enriched: float = 0.5,
    effect: float = 1.5,
    off_target: float = 0.02,
    controls: int = 0,
    contrasts: int = 1,
    replicates: int = 2,
    depth: float = 300,
    noise: float = 0.25,
    seed: int = 0,
) -> PooledScreen:
    """Simulate gamma-Poisson counts of unevenly cloned guides, in samples of uneven depth.

    ``guides`` is a gene's number of guides, or its range. A share ``hits`` of the genes changes, by half to one and
    a half times ``effect``: a share ``enriched`` of them up, and the rest down. A share ``off_target`` of all guides
    has an effect of its own.
    ``controls`` guides have no gene. ``depth`` is the mean count, and ``noise`` its biological variation.
    """
    rng = np.random.default_rng(seed)
    fewest, most = (guides, guides) if isinstance(guides, int) else guides
    sizes = np.append(rng.integers(fewest, most + 1, genes), controls)
    names = np.array([*(f"GENE{number:0{len(str(genes))}}" for number in range(1, genes + 1)), CONTROL_GENE], object)
    gene = np.repeat(np.arange(genes + 1), sizes)
    count = len(gene)
    number = np.arange(count) - np.repeat(sizes.cumsum() - sizes, sizes) + 1
    table = {"guide": names[gene] + "_" + number.astype(str).astype(object), "gene": names[gene]}
    abundance, potency = rng.lognormal(0, 0.7, count), rng.uniform(0.6, 1, count) * (rng.random(count) < WORKING)

    def sequence(sample: str, change: np.ndarray | float) -> None:
        for replicate in range(1, replicates + 1):
            cells = abundance * np.exp(change) * rng.gamma(noise**-2, noise**2, count)
            table[f"{sample}_{replicate}"] = rng.poisson(cells / cells.mean() * depth * rng.uniform(0.6, 1.4))

    sequence("control", 0.0)
    truth = np.zeros((genes + 1, contrasts))
    drugs = [f"drug{at}" for at in range(1, contrasts + 1)]
    for drug, effects in zip(drugs, truth.T, strict=True):
        chosen = rng.choice(genes, round(hits * genes), replace=False)
        effects[chosen] = (
            effect
            * rng.uniform(0.5, 1.5, len(chosen))
            * np.where(np.arange(len(chosen)) < enriched * len(chosen), 1, -1)
        )
        stray = rng.normal(0, OFF_TARGET_SD, count) * (rng.random(count) < off_target)
        sequence(drug, effects[gene] * potency + stray)
    design = pd.DataFrame({"contrast": drugs, "control": "control_*", "treated": [f"{drug}_*" for drug in drugs]})
    return PooledScreen(pd.DataFrame(table), design, pd.DataFrame(truth[:genes], names[:genes], drugs))
