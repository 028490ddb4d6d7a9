"""The files and variables that the examples of docs/hitselect.md name, made small in the current folder."""

import pandas as pd

from benchmarks.hitselect.simulate import simulate_pairs
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from tests.docs.saving import save


def make():
    screen = pooled_screen(genes=400, hits=0.1)
    counts = screen.counts.set_axis(["guide", "gene", "T0", "plasmid", "T18A", "T18B"], axis=1)
    save(counts, "counts.txt")
    save(pd.DataFrame({"contrast": ["a", "b"], "control": "T0", "treated": ["T18A", "T18B"]}), "contrasts.csv")
    for column, sample in zip(counts.columns[2:], ("PBS1", "PBS2", "TRAIL1", "TRAIL2"), strict=True):
        save(counts[["guide", "gene", column]].rename(columns={column: "count"}), f"samples/{sample}.txt")
    save(
        pd.DataFrame({"gene": screen.effects.index, "chromosome": 1, "position": range(0, 40_000_000, 100_000)}),
        "genes.csv",
    )
    save(simulate_pairs(seed=0)[0], "pairs.csv")
    return {"counts": counts}
