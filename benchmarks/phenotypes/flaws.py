"""Hits on flawed plates, for docs/phenotypes.md: ``python -m benchmarks.phenotypes.flaws``."""

from typing import Any

import numpy as np
import pandas as pd

from hcs_torch import phenotypes
from hcs_torch.tables.wells import well_names

CONTROL = "DMSO"
QUICK: dict[str, Any] = {"max_clusters": 1, "starts": 1, "progress": False}  # clusters play no part in a hit
FEATURES, MOVED, SHIFT, RESPONDING = 12, 4, 3.0, 0.5  # a planted treatment shifts so many features in half its cells
LARGE: dict[str, Any] = {"shape": (16, 24), "controls": 32, "replicates": 1, "planted": 10}
FLAWS: dict[str, dict[str, Any]] = {
    "every well shifted by 0.5 SD in each feature": {"well_sd": 0.5},
    "single wells of 65 cells, 384-well plate": LARGE | {"cells": 65},
    "outer wells shifted by 0.6 SD, single wells, 384-well plate": LARGE | {"edge": 0.6},
    "a drift of 2 SD, controls in the first columns": {"drift": 2, "controls_lie": "left"},
    "the same drift, 8 treatments in 10 scattered wells": {
        "drift": 2,
        "controls_lie": "left",
        "replicates": 10,
        "mixed": True,
        "planted": 2,
    },
    "every fourth row shifted by 0.8 SD, single wells": {"stripe": 0.8, "replicates": 1},
    "a tenth of all wells spoilt": {"spoilt": 0.1},
    "two control wells, wells shifted by 0.3 SD": {"controls": 2, "well_sd": 0.3},
    "four control wells, single wells shifted by 0.2 SD": {"controls": 4, "replicates": 1, "well_sd": 0.2},
}


def flawed_plate(
    *,
    shape: tuple[int, int] = (8, 12),
    controls: int = 16,
    controls_lie: str = "scattered",
    replicates: int = 4,
    mixed: bool = False,
    planted: int = 4,
    same_phenotype: bool = False,
    cells: int = 100,
    well_sd: float = 0.05,
    edge: float = 0,
    drift: float = 0,
    stripe: float = 0,
    spoilt: float = 0,
    seed: int = 0,
) -> pd.DataFrame:
    """One plate of cells with an SD of 1. With controls on the left, replicates are neighbours unless ``mixed``."""
    rng, count = np.random.default_rng(seed), shape[0] * shape[1]
    column, row = np.divmod(rng.permutation(count) if controls_lie == "scattered" else np.arange(count), shape[0])
    number = (np.arange(count) - controls).clip(-1) // replicates
    if mixed:
        rng.shuffle(number[controls:])
    active = np.append(rng.permutation(number.max() + 1) < planted, False)
    names = [*(f"{'planted' if is_active else 'inert'} {at}" for at, is_active in enumerate(active[:-1])), CONTROL]
    phenotype = rng.permuted(np.tile(np.arange(FEATURES) < MOVED, (len(active), 1)), axis=1)
    effects = SHIFT * active[:, None] * (phenotype[0] if same_phenotype else phenotype)

    outer = (row % (shape[0] - 1) == 0) | (column % (shape[1] - 1) == 0)
    artefact = (
        edge * outer + drift * column / (shape[1] - 1) + stripe * (row % 4 == 1) + 1.5 * (rng.random(count) < spoilt)
    )
    well = np.arange(count).repeat(rng.poisson(cells, count))
    values = rng.normal(artefact[:, None], well_sd, (count, FEATURES))[well] + rng.normal(size=(len(well), FEATURES))
    values += effects[number[well]] * (rng.random((len(well), 1)) < RESPONDING)
    about = {"plate": "P1", "well": well_names(row + 1, column + 1)[well], "treatment": np.array(names)[number[well]]}
    return pd.DataFrame(about).join(pd.DataFrame(values.astype(np.float32)).add_prefix("m"))


def calls(seeds: int, **design: Any) -> pd.DataFrame:
    """The treatments of several such plates, with whether each was `planted`."""
    tables = [phenotypes(flawed_plate(**design, seed=seed), seed=seed, **QUICK).treatments for seed in range(seeds)]
    table = pd.concat(tables).query("treatment != @CONTROL")
    return table.assign(planted=table["treatment"].str.startswith("planted"), hit=table["hit"].fillna(False))


def main() -> None:
    """Print the false and the true hits under each flaw."""
    for name, design in FLAWS.items():
        (false, inert), (found, planted) = calls(8, **design).groupby("planted")["hit"].agg(["sum", "size"]).to_numpy()
        print(f"{name}: {false} of {inert} inert, {found} of {planted} planted")


if __name__ == "__main__":
    main()
