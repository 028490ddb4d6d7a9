"""The demo of ``mram``: a table of features, its layout, and two sets of known genes."""

from functools import partial
from pathlib import Path

import pandas as pd

from hcs_torch.experiments.mram.method.analysis import MramResult
from hcs_torch.experiments.mram.simulate import ArrayedScreen, arrayed_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate an siRNA screen with a planted pathway, and save it in ``folder``."""
    screen = arrayed_screen(seed=config.seed)
    known = pd.DataFrame([(name, gene) for name, genes in screen.training.items() for gene in genes])
    tables = {"wells": screen.wells, "layout": screen.layout, "known_genes": known.set_axis(["set", "gene"], axis=1)}
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    files = {"input": "wells.csv", "layout": "layout.csv", "training": "known_genes.csv"}
    return Demo(files=files, found=partial(_found, screen))


def _found(screen: ArrayedScreen, result: MramResult, out: Path) -> list[str]:
    if result.genes.empty:
        return []
    genes = result.genes.query("training_set == 'pathway' and not in_training_set")["gene"].drop_duplicates()
    if genes.empty:
        return []
    count = len(screen.hidden)
    top, bottom = genes[:count].isin(screen.hidden).sum(), genes[-count:].isin(screen.opposite).sum()
    return [
        f"Planted truth found: {top} of {count} hidden pathway genes among the {count} highest new genes, "
        f"and {bottom} of {count} opposite genes among the {count} lowest."
    ]
