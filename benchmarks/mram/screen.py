"""An arrayed screen with uneven reagents, counts among its features, gaps, and a file a plate."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.io.write import write_table
from hcs_torch.tables.wells import well_names

GENES, FEATURES, SET_SIZES = 1000, 60, (8, 14, 25)
ROWS, COLUMNS = 16, 24  # the outer two columns hold the controls
USUAL = f"{GENES:,} genes of 1 to 9 reagents, twice, on 26 plates with {FEATURES} features; 3 training sets"


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Every third feature is a count, and 4% of the values are missing. Only the first two sets have a phenotype."""
    rng, genes = np.random.default_rng(1), round(GENES * scale)
    names = np.array([f"G{number}" for number in range(genes)], dtype=object)
    sets = np.split(rng.permutation(genes)[: sum(SET_SIZES)], np.cumsum(SET_SIZES)[:-1])
    effect = np.zeros((genes, FEATURES))
    for members in sets[:2]:
        effect[np.ix_(members, rng.choice(FEATURES, 5, replace=False))] = rng.choice([-1.5, 1.5], 5)

    gene = rng.permutation(np.arange(genes).repeat(1 + rng.binomial(8, 0.42, genes)))
    row, column = np.indices((ROWS, COLUMNS)).reshape(2, -1) + 1
    inner, mixing = np.flatnonzero((column > 1) & (column < COLUMNS)), rng.normal(0, 0.4, (6, FEATURES))
    (folder / "plates").mkdir()
    layouts = []
    for start in range(0, len(gene), len(inner)):
        plate_genes = gene[start : start + len(inner)]
        layout = pd.DataFrame({"well": well_names(row, column), "gene": "", "reagent": ""})
        layout["role"] = np.select([column == 1, column == COLUMNS], ["negative", "positive"], "empty")
        reagents = [f"si{start + at}" for at in range(len(plate_genes))]
        layout.iloc[inner[: len(plate_genes)], 1:] = np.c_[names[plate_genes], reagents, ["sample"] * len(plate_genes)]
        truth = rng.standard_normal((len(row), len(mixing))) @ mixing + 4 * (column == COLUMNS)[:, None]
        truth[inner[: len(plate_genes)]] += effect[plate_genes] * rng.uniform(0.2, 1.3, (len(plate_genes), 1))
        for copy in "ab":
            plate = f"P{start // len(inner) + 1}{copy}"
            values = (30 + truth + rng.standard_t(4, truth.shape)) * rng.lognormal(0, 0.2, FEATURES)
            values[:, ::3] = values[:, ::3].round()
            values[rng.random(values.shape) < 0.04] = np.nan
            table = pd.DataFrame(values.round(3)).add_prefix("Feature ")
            write_table(
                pd.concat([layout[["well"]].assign(plate=plate), table], axis=1), folder / f"plates/{plate}.csv"
            )
            layouts.append(layout.assign(plate=plate))
    write_table(pd.concat(layouts), folder / "layout.csv")
    lines = ("\t".join([f"set {number}", "", *names[members]]) for number, members in enumerate(sets, 1))
    (folder / "sets.gmt").write_text("\n".join(lines))
    files = {"input": "plates", "layout": "layout.csv", "training": "sets.gmt"}
    return {key: str(folder / name) for key, name in files.items()}
