"""The demo of ``phenotypes``: a table of cells, and the layout that says what each well holds."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.simulate import CellScreen, cell_screen
from hcs_torch.io.write import write_table
from hcs_torch.ops import partitions
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate an siRNA screen on two copies of a plate, and save it in ``folder``."""
    screen = cell_screen(
        wells=2, control_wells=12, cells=400, features=40, replicates=2, bad_features=4, bad_wells=1, seed=config.seed
    )
    cells, planted = screen.cells(config.seed)
    write_table(cells.round(2), folder / "cells.csv")
    write_table(screen.layout, folder / "layout.csv")
    return Demo(files={"input": "cells.csv", "layout": "layout.csv"}, found=partial(_found, screen, planted))


def adjusted_rand(result: PhenotypesResult, planted: np.ndarray) -> float:
    """How well the clusters match the ``planted`` phenotypes of the clustered cells, from 0 by chance to 1."""
    cluster = result.cells["cluster"]
    both = torch.from_numpy(np.stack([cluster.dropna().to_numpy(np.int64), planted[cluster.notna()]]))
    return float(partitions.adjusted_rand(both[:1], both[1], int(both.max()) + 1))


def _found(screen: CellScreen, planted: np.ndarray, result: PhenotypesResult, out: Path) -> list[str]:
    active = set(screen.penetrance.index[screen.penetrance > 0])
    hits = set(result.hits)
    edges = set(zip(result.edges["source"], result.edges["target"], strict=True))
    removed, flaws = set(result.qc_path.get("removed", ())), {*screen.bad_features, *screen.bad_wells}
    match = (
        f", and clusters that match the phenotypes with an adjusted Rand index of {adjusted_rand(result, planted):.2f}"
        if len(result.clusters)
        else ""
    )
    return [
        f"Planted truth found: {len(hits & active)} of {len(active)} active treatments ({len(hits - active)} false), "
        f"{len(edges & screen.edges())} of {len(screen.edges())} edges ({len(edges - screen.edges())} false), "
        f"{len(flaws & removed)} of {len(flaws)} unreliable features and wells{match}."
    ]
