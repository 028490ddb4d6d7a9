"""A ranked screen with planted pathways, and networks in which unscreened genes hold them together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MODULES, MODULE_SIZE = 3, 24
EFFECT = 3.0  # of a planted gene, in standard deviations of the noise


@dataclass
class RankedScreen:
    """The inputs of ``context``, and the truth."""

    genes: pd.DataFrame  # gene, rank, score
    gene_sets: dict[str, list[str]]
    networks: dict[str, pd.DataFrame]
    pathways: list[str]  # the sets whose genes have an effect; each has two redundant subsets
    linkers: list[str]  # unscreened genes, each bound to a third of a pathway
    hub: str  # bound to half of all genes, and of no interest


def ranked_screen(genes: int = 2000, sets: int = 200, degree: int = 8, seed: int = 0) -> RankedScreen:
    """Simulate ``genes`` scores, about ``sets`` gene sets, and two networks of about that mean ``degree`` together."""
    rng = np.random.default_rng(seed)
    names = np.array([f"GENE{number:0{len(str(genes))}}" for number in range(1, genes + 1)], dtype=object)
    modules = rng.choice(genes, (MODULES, MODULE_SIZE), replace=False)
    score = rng.standard_normal(genes)
    score[modules] += EFFECT
    table = pd.DataFrame({"gene": names, "score": score}).sort_values("score", ascending=False, ignore_index=True)

    pathways = [f"planted pathway {number}" for number in range(1, MODULES + 1)]
    gene_sets: dict[str, list[str]] = {}
    for name, module in zip(pathways, modules, strict=True):
        parts = {name: module, f"{name}, early steps": module[:16], f"{name}, late steps": module[8:]}
        gene_sets |= {part: names[members].tolist() for part, members in parts.items()}
    for number, size in enumerate(rng.lognormal(3, 0.8, sets).clip(5, genes // 5).astype(int), 1):
        gene_sets[f"unrelated pathway {number}"] = rng.choice(names, size, replace=False).tolist()

    def edges(source: np.ndarray, target: np.ndarray, least: float, most: float) -> pd.DataFrame:
        return pd.DataFrame({"source": source, "target": target, "confidence": rng.uniform(least, most, len(source))})

    def random_edges() -> pd.DataFrame:
        first = rng.integers(0, genes, genes * degree // 4)
        return edges(names[first], names[(first + rng.integers(1, genes, len(first))) % genes], 0.1, 0.5)

    linkers = np.array([f"LINKER{number}" for number in range(1, 3 * MODULES + 1)], dtype=object)
    physical = [
        random_edges(),
        edges(linkers.repeat(MODULE_SIZE // 3), names[modules.ravel()], 0.8, 0.95),
        edges(linkers[:-1], linkers[1:], 0.6, 0.8),
        edges(np.full(genes // 2, "HUB"), rng.choice(names, genes // 2, replace=False), 0.8, 0.9),
    ]
    within = [edges(names[modules.ravel()], names[np.roll(modules, step, 1).ravel()], 0.3, 0.6) for step in (1, 5)]
    networks = {"physical": physical, "genetic": [random_edges(), *within]}
    networks_whole = {name: pd.concat(parts, ignore_index=True) for name, parts in networks.items()}
    return RankedScreen(table.assign(rank=table.index + 1), gene_sets, networks_whole, pathways, list(linkers), "HUB")
