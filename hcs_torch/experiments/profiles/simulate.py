"""Well profiles with planted mechanisms, correlated noise, and plate and position effects."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from hcs_torch.tables.wells import SHAPES, well_names

CONTROL = "DMSO"
DOSES = ("1", "10")
FACTORS, SHARED_NOISE = 15, 0.6  # hidden causes, such as cell density, and their share of each feature's variance
KINDS = ("AreaShape", "Intensity", "Texture", "Granularity")
COMPARTMENTS = ("Cells", "Cytoplasm", "Nuclei")


@dataclass
class ProfileScreen:
    """A table of wells as pycytominer takes it, and its truth."""

    wells: pd.DataFrame
    active: set[str]  # treatments, named with their doses


def profile_screen(
    *,
    compounds: int = 80,
    replicates: int = 4,
    mechanisms: int = 8,
    active_share: float = 0.4,
    features: int = 200,
    effect: float = 2.0,
    moved_features: int = 30,
    plate_wells: int = 96,
    control_wells: int = 16,
    replicates_lie: Literal["alike", "shuffled", "together"] = "alike",
    controls_lie: Literal["scattered", "left"] = "scattered",
    well_shift: float = 0.0,
    edge_shift: float = 0.0,
    drift: float = 0.0,
    seed: int = 0,
) -> ProfileScreen:
    """Each compound at two doses. A mechanism moves some features by ``effect`` SDs, or 0.7 of it at the low dose.

    Replicates lie on copies of a plate, in ``alike`` or ``shuffled`` places, or ``together`` on one plate. In SDs of
    each feature, every position has a lasting ``well_shift``, the outer wells an ``edge_shift``, and the last column
    a ``drift`` from the first. Every plate has a shift of its own.
    """
    rng = np.random.default_rng(seed)
    rows, columns = SHAPES[plate_wells]
    places = rng.permutation(plate_wells) if controls_lie == "scattered" else np.arange(plate_wells)
    plate, place, treatment = _lay_out(compounds * len(DOSES), replicates, places, control_wells, replicates_lie, rng)
    column, row = np.divmod(place, rows)

    active = round(active_share * compounds)
    mechanism = np.where((order := rng.permutation(compounds)) < active, order % mechanisms, mechanisms)
    signatures = np.zeros((mechanisms + 1, features), np.float32)
    for signature in signatures[:-1]:
        signature[rng.choice(features, moved_features, replace=False)] = effect * rng.choice([-1, 1], moved_features)
    effects = signatures[mechanism] * rng.normal(1, 0.3, (compounds, features)).astype(np.float32)
    effects = np.vstack(
        [(effects[:, None] * np.array([[0.7], [1]], np.float32)).reshape(-1, features), signatures[-1:]]
    )

    def noise(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    loadings = noise(FACTORS, features) / np.sqrt(np.arange(1, FACTORS + 1, dtype=np.float32))[:, None]
    loadings *= SHARED_NOISE**0.5 / np.linalg.norm(loadings, axis=0)
    values = (1 - SHARED_NOISE) ** 0.5 * noise(len(plate), features) + noise(len(plate), FACTORS) @ loadings
    outer = np.isin(row, [0, rows - 1]) | np.isin(column, [0, columns - 1])
    values += np.array([edge_shift * outer, drift * column / (columns - 1)], np.float32).T @ noise(2, features)
    values += effects[treatment]
    values += noise(plate.max() + 1, features)[plate] + (well_shift * noise(plate_wells, features))[place]
    values = (values + 20) * rng.lognormal(0, 1, features).astype(np.float32)

    names = np.array([f"compound{number + 1:0{len(str(compounds))}}" for number in range(compounds)])
    labels = np.array([*(f"mechanism {number + 1}" for number in range(mechanisms)), ""])
    about = {
        "Metadata_Plate": np.char.add("P", (plate + 1).astype(str)),
        "Metadata_Well": well_names(row + 1, column + 1),
        "Metadata_Compound": np.append(names.repeat(len(DOSES)), CONTROL)[treatment],
        "Metadata_Concentration": np.append(np.tile(DOSES, compounds), "0")[treatment],
        "Metadata_moa": np.append(labels[mechanism].repeat(len(DOSES)), "")[treatment],
    }
    header = [f"{COMPARTMENTS[at % 3]}_{KINDS[at % 4]}_{at + 1}" for at in range(features)]
    wells = pd.concat([pd.DataFrame(about), pd.DataFrame(values, columns=header)], axis=1)
    return ProfileScreen(wells, {f"{name} {dose}" for name in names[mechanism < mechanisms] for dose in DOSES})


def _lay_out(
    treatments: int, replicates: int, places: np.ndarray, controls: int, lie: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each well's plate, place and treatment (-1 for a control). The first ``places`` of a plate are its controls'."""
    copies, order = (1 if lie == "together" else replicates), rng.permutation(treatments)
    order = order.repeat(replicates // copies)
    room = (len(places) - controls) // (replicates // copies) * (replicates // copies)
    plates = []
    for start in range(0, len(order), room):
        held = order[start : start + room]
        plates += [
            np.append([-1] * controls, rng.permutation(held) if lie == "shuffled" else held) for _ in range(copies)
        ]
    plate = np.arange(len(plates)).repeat([len(held) for held in plates])
    return plate, np.concatenate([places[: len(held)] for held in plates]), np.concatenate(plates)
