"""An arrayed siRNA screen with planted hits, position effects and toxic seeds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.tables.wells import SHAPES, well_names

FEATURES = ("viability", "reporter")
NOISE = 0.06  # the SD of a well, as a share of its plate's level
REAGENTS_PER_SEED = 8
TOXIC_SHARE, TOXIC_EFFECT = 0.03, -4.0  # of seeds, and in units of the noise


@dataclass
class PlateScreen:
    """A well table, and the truth behind it."""

    wells: pd.DataFrame
    hits: dict[str, list[str]]  # by feature; they lower the first and raise the others
    toxic_seeds: list[str]


def plate_screen(
    *,
    genes: int = 460,
    reagents: int = 3,
    replicates: int = 2,
    features: int = 2,
    plate_size: int = 384,
    hits: int = 15,
    effect: float = 6.0,
    position: float = 2.0,
    tail_df: float = 8.0,
    sequences: bool = True,
    seed: int = 0,
) -> PlateScreen:
    """Simulate a screen whose last column holds the controls.

    ``effect`` is a full knock-down's, and ``position`` the rim's loss and about the span of each plate's gradient,
    both in units of the noise, which follows a t distribution with ``tail_df`` degrees of freedom.
    """
    rng = np.random.default_rng(seed)
    rows, columns = SHAPES[plate_size]
    sources = -(-genes * reagents // (plate_size - rows))
    source, row, column = np.indices((sources, rows, columns)).reshape(3, -1)
    reagent = np.full(len(row), -1)
    reagent[np.flatnonzero(column < columns - 1)[: genes * reagents]] = rng.permutation(genes * reagents)
    source, row, column, reagent = (
        part[(reagent >= 0) | (column == columns - 1)] for part in (source, row, column, reagent)
    )
    sample, gene = reagent >= 0, reagent // reagents
    names = np.array([f"GENE{number + 1:0{len(str(genes))}}" for number in range(genes)], dtype=object)
    role = np.select([sample, row % 2 == 0], ["sample", "negative"], "positive")
    library = pd.DataFrame({"well": well_names(row + 1, column + 1), "role": role})
    library["gene"] = np.where(sample, names[gene], "")
    library["reagent"] = np.where(sample, names[gene] + "_" + (reagent % reagents + 1).astype(str).astype(object), "")
    toxic_seeds: list[str] = []
    toxic = np.zeros(len(row), bool)
    if sequences:
        guides, toxic_seeds = _guides(len(row), rng)
        library["sequence"] = np.where(sample, guides, "")
        toxic = library["sequence"].str[1:8].isin(toxic_seeds).to_numpy()

    wells = pd.concat([library.assign(replicate=copy + 1) for copy in range(replicates)], ignore_index=True)
    wells.insert(0, "plate", [f"P{number + 1}-{copy + 1}" for copy in range(replicates) for number in source])
    plate = pd.factorize(wells["plate"])[0]
    rim = np.tile(np.isin(row, [0, rows - 1]) | np.isin(column, [0, columns - 1]), replicates)
    across = np.tile(column / (columns - 1) - 0.5, replicates)
    planted, values = {}, {}
    for number in range(features):
        name, sign = FEATURES[number] if number < len(FEATURES) else f"feature {number + 1}", 1 if number else -1
        chosen = rng.permutation(genes)[:hits]
        knocked_down = effect * (sample & np.isin(gene, chosen)) * rng.uniform(0.5, 1.2, len(row))
        lasting = sign * (knocked_down + 12 * (role == "positive")) + 0.6 * rng.standard_normal(len(row)) * sample
        z = np.tile(lasting + TOXIC_EFFECT * toxic * (number == 0), replicates) + rng.standard_t(tail_df, len(wells))
        z += position * (across * rng.standard_normal(plate.max() + 1)[plate] - rim)
        values[name] = ((1 + NOISE * z) * rng.lognormal(7, 0.2, plate.max() + 1)[plate]).round(2)
        planted[name] = sorted(names[chosen])
    return PlateScreen(pd.concat([wells, pd.DataFrame(values)], axis=1), planted, toxic_seeds)


def _guides(count: int, rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    """Guide strands that share their seeds as those of a genome-wide library do, and the toxic ones of the seeds."""
    bases = np.array(list("ACGU"))
    seeds = rng.choice(bases, (max(count // REAGENTS_PER_SEED, 1), 7))
    guides = rng.choice(bases, (count, 19))
    guides[:, 1:8] = seeds[rng.integers(0, len(seeds), count)]
    return guides.view("U19").ravel(), sorted("".join(seed) for seed in seeds[: round(TOXIC_SHARE * len(seeds))])
