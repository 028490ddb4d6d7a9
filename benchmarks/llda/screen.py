"""A compendium of rounded log ratios with heavy tails and gaps, and mechanisms of uneven size and frequency."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.io.write import write_table

USUAL = "5,000 genes x 100 experiments of 8 mechanisms, with 300 functions; the run finds the topic count"
GENES, FUNCTIONS = 5000, 300


def write(folder: Path, scale: float) -> dict[str, Any]:
    """More experiments make it larger, and bring more mechanisms."""
    rng, experiments, mechanisms = np.random.default_rng(0), round(100 * scale), round(8 * scale**0.5)
    responds = rng.random((GENES, mechanisms)) < rng.uniform(0.004, 0.04, mechanisms)
    effects = responds * rng.gamma(3, 3, responds.shape)
    main = rng.choice(mechanisms, experiments, p=rng.dirichlet(np.full(mechanisms, 4)))
    signal = effects[:, main] * rng.uniform(0.6, 1.5, experiments) + rng.standard_t(6, (GENES, experiments))
    genes = pd.Index([f"Y{number:05}" for number in range(GENES)], name="orf")
    scores = pd.DataFrame((-0.3 * signal).round(1), genes, [f"compound {number}" for number in range(experiments)])
    write_table(scores.mask(rng.random(scores.shape) < 0.1).reset_index(), folder / "scores.csv")
    sets = (genes[rng.random(GENES) < share] for share in rng.lognormal(-5, 1, FUNCTIONS))
    lines = ("\t".join([f"function {number}", "", genes[number], *members]) for number, members in enumerate(sets))
    (folder / "functions.gmt").write_text("\n".join(lines))
    return {"input": str(folder / "scores.csv"), "annotations": str(folder / "functions.gmt")}
