"""A shallow pooled screen with uneven genes, missing counts, control guides and replicates of unequal number."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.hitselect.simulate import Screen, simulate
from hcs_torch.io.write import write_table

USUAL = "12,000 genes with 1 to 20 guides (80,000 guides), 7 samples, 2 contrasts"
GUIDES = (1, 2, 3, 4, 4, 4, 5, 6, 6, 7, 8, 10, 12, 20)


def write(folder: Path, scale: float) -> dict[str, Any]:
    """More genes make it larger."""
    genes = round(12_000 * scale)
    screen = Screen(genes, GUIDES, reads=(40, 15), replicates=4, scarce=0.1, drift=0.1, control_guides=genes // 20)
    counts = simulate(screen, seed=0)[0].drop(columns="control3")
    counts["gene"] = ("GENE" + counts["gene"].astype(str)).replace(f"GENE{genes}", "safe")
    samples = counts.columns[2:]
    counts[samples] = counts[samples].mask(np.random.default_rng(0).random(counts[samples].shape) < 0.05)
    write_table(counts.sample(frac=1, random_state=0), folder / "counts.csv")
    (folder / "design.csv").write_text("contrast,treated\nlow,treated0\nhigh,treated1;treated2;treated3\n")
    files = {"input": str(folder / "counts.csv"), "design": str(folder / "design.csv")}
    return {**files, "control": "control*", "control_genes": "safe", "missing": "skip"}
