"""RNA-seq counts of patients in uneven groups, with many zeros and some gaps."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.io.write import write_table

GENES, TRAINING, TESTED = 15_000, 150, 50
SHARES = (0.55, 0.25, 0.12, 0.08)
USUAL = f"{GENES:,} genes in {TRAINING} training and {TESTED} test samples, of 4 uneven groups"


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Each group but the first moves 150 genes and has more spread than the one before; 1% of values are missing."""
    rng, sizes = np.random.default_rng(1), {"input": round(TRAINING * scale), "test": round(TESTED * scale)}
    level = rng.normal(2, 2, GENES) + np.zeros((len(SHARES), 1))
    for group_level in level[1:]:
        group_level[rng.choice(GENES, 150, replace=False)] += rng.normal(0, 0.8, 150)
    labels = []
    for key, size in sizes.items():
        group = rng.permutation(np.arange(len(SHARES)).repeat(np.maximum(np.multiply(SHARES, size), 2).astype(int)))
        noise = rng.standard_normal((len(group), GENES)) * (0.4 + 0.05 * group[:, None])
        values = np.log2(1 + rng.poisson(np.exp(level[group] + noise))).round(2)
        values[rng.random(values.shape) < 0.01] = np.nan
        samples = [f"{key}-{number}" for number in range(len(group))]
        genes = pd.Index([f"ENSG{number:011}" for number in range(GENES)], name="gene")
        write_table(pd.DataFrame(values.T, genes, samples).reset_index(), folder / f"{key}.csv")
        labels.append(pd.DataFrame({"sample": samples, "group": [f"subtype {number + 1}" for number in group]}))
    write_table(pd.concat(labels), folder / "labels.csv")
    return {key: str(folder / f"{key}.csv") for key in (*sizes, "labels")}
