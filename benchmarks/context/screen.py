"""A ranking with many ties, overlapping gene sets of very uneven size, and two networks with hubs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.io.write import write_table

GENES, SETS, EDGES = 18_000, 2500, 200_000
USUAL = f"{GENES:,} scored genes, {SETS:,} gene sets and {EDGES:,} edges; the sets and the edges scale"


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Genes with near numbers share sets and edges. Two such stretches score high and low; 3% have no score."""
    rng = np.random.default_rng(1)
    names = np.array([f"G{number}" for number in rng.permutation(GENES)], dtype=object)
    score = rng.standard_t(5, GENES)
    score[1000:1150] += 3
    score[9000:9080] -= 3
    score[rng.random(GENES) < 0.03] = np.nan
    write_table(pd.DataFrame({"gene": names, "score": score.round(1)}), folder / "ranking.csv")

    lines = []
    for number, size in enumerate(rng.lognormal(3, 1.2, round(SETS * scale)).clip(2, 2000).astype(int)):
        members = (rng.integers(GENES) + rng.choice(3 * size, size, replace=False)) % GENES
        lines.append("\t".join([f"term {number}", "", *names[members]]))
    (folder / "sets.gmt").write_text("\n".join(lines))

    fame = rng.pareto(1.5, GENES) + 0.2
    for name, share in (("physical", 0.8), ("genetic", 0.2)):
        first, far = rng.choice(GENES, (2, round(EDGES * scale * share)), p=fame / fame.sum())
        second = np.where(rng.random(len(far)) < 0.6, far, (first + rng.integers(1, 200, len(far))) % GENES)
        confidence = rng.beta(2, 3, len(far)).round(2)
        edges = pd.DataFrame({"source": names[first], "target": names[second], "confidence": confidence})
        write_table(edges, folder / f"{name}.csv")
    networks = [str(folder / name) for name in ("physical.csv", "genetic.csv")]
    return {"input": str(folder / "ranking.csv"), "gene_sets": str(folder / "sets.gmt"), "networks": networks}
