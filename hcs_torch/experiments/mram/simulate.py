"""An arrayed RNAi screen with a planted pathway."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.tables.wells import SHAPES, well_names

READOUTS = ("gH2AX", "DNA", "pHH3", "Tubulin")
FEATURES_MOVED = 4  # by the pathway: the first ones of the first readout, at the last time
SHARED_NOISE = 0.6  # loading of the noise that the features of a readout have in common


@dataclass
class ArrayedScreen:
    """Inputs for M-RAM, and the truth behind them."""

    wells: pd.DataFrame
    layout: pd.DataFrame
    training: dict[str, list[str]]  # "pathway", half of the planted genes, and "unrelated"
    hidden: list[str]  # the pathway's other half
    opposite: list[str]  # genes with the opposite phenotype
    moved: list[str]  # the features that the pathway moves


def arrayed_screen(
    *,
    genes: int = 700,
    reagents: int = 4,
    features: int = 24,
    times: int = 2,
    replicates: int = 2,
    plate_size: int = 384,
    known: int = 15,
    effect: float = 2.0,
    seed: int = 0,
) -> ArrayedScreen:
    """Simulate a screen with plate and edge effects, reagents of uneven potency, and off-target effects.

    The last column of each plate holds the controls. ``effect`` is a full knock-down's, in units of the noise.
    """
    rng = np.random.default_rng(seed)
    names = np.array([f"GENE{number + 1:0{len(str(genes))}}" for number in range(genes)], dtype=object)
    trained, hidden, opposite, unrelated = rng.permutation(genes)[: 4 * known].reshape(4, known)
    strength = np.zeros(genes)
    strength[trained], strength[hidden], strength[opposite] = -effect, -effect, effect

    rows, columns = SHAPES[plate_size]
    row, column = np.indices((rows, columns)).reshape(2, -1) + 1
    library_plates = -(-genes * reagents // (plate_size - rows))
    row, column = np.tile(row, library_plates), np.tile(column, library_plates)
    reagent = np.full(len(row), -1)
    reagent[np.flatnonzero(column < columns)[: genes * reagents]] = rng.permutation(genes * reagents)
    sample, gene = reagent >= 0, reagent // reagents
    role = np.select([sample, column < columns, row % 2 == 1], ["sample", "empty", "negative"], "positive")
    source = pd.DataFrame(
        {
            "library_plate": np.arange(library_plates).repeat(plate_size) + 1,
            "well": well_names(row, column),
            "role": role,
            "gene": np.where(sample, names[gene], ""),
            "reagent": np.where(sample, names[gene] + "_" + (reagent % reagents + 1).astype(str).astype(object), ""),
        }
    )
    layout = pd.concat([source.assign(replicate=copy + 1) for copy in range(replicates)], ignore_index=True)
    layout.insert(0, "plate", "P" + layout["library_plate"].astype(str) + "-" + layout["replicate"].astype(str))

    signal = np.where(sample, strength[gene] * rng.uniform(0.3, 1.2, len(row)), -4 * effect * (role == "positive"))
    edge = np.tile((row == 1) | (row == rows) | (column == 1), replicates * times)
    plate = np.tile(np.arange(library_plates * replicates).repeat(plate_size), times)
    last_time = np.arange(len(edge)) >= len(layout) * (times - 1)
    readout = np.arange(features) % len(READOUTS)
    header = [f"{READOUTS[kind]} feature {number // len(READOUTS) + 1}" for number, kind in enumerate(readout)]
    moved = np.flatnonzero(readout == 0)[:FEATURES_MOVED]

    shared = SHARED_NOISE * np.tile(rng.standard_normal((len(READOUTS), len(row))) * sample, replicates * times)
    values = np.empty((features, len(edge)))
    for feature, z in enumerate(values):
        off_target = 0.5 * rng.standard_normal(len(row)) * sample
        z[:] = rng.standard_normal(len(z)) * 0.8 + shared[readout[feature]] + np.tile(off_target, replicates * times)
        z += 0.3 * edge + (feature in moved) * last_time * np.tile(signal, replicates * times)
        z[:] = ((20 + z) * rng.lognormal(2, 0.2, plate[-1] + 1)[plate]).round(4)

    about = pd.concat([layout[["plate", "well"]].assign(time=6 * step) for step in range(times)], ignore_index=True)
    wells = pd.concat([about, pd.DataFrame(values.T, columns=header, copy=False)], axis=1)
    training = {"pathway": sorted(names[trained]), "unrelated": sorted(names[unrelated])}
    return ArrayedScreen(
        wells, layout, training, sorted(names[hidden]), sorted(names[opposite]), [header[at] for at in moved]
    )
