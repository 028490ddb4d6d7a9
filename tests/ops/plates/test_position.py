import numpy as np
import pytest
import torch

from hcs_torch.ops.plates.position import position_effects


def layout(plates, rows=16, columns=24):
    return np.indices((plates, rows, columns)).reshape(3, -1)


def fitted(values, plate, row, column, treatment=None, device="cpu"):
    treatment = np.arange(len(plate)) if treatment is None else treatment
    parts = (np.atleast_2d(values), plate, row, column, treatment)
    return position_effects(*(torch.tensor(part, device=device) for part in parts)).cpu().numpy()


def centred(surface, plate):
    return surface - (np.bincount(plate, surface) / np.bincount(plate))[plate]


def test_each_kind_of_effect_is_found_and_none_is_invented(device):
    plate, row, column = layout(8)
    rng = np.random.default_rng(0)
    rim = np.isin(row, [0, 15]) | np.isin(column, [0, 23])
    surfaces = {
        "none": (0 * row, 0.1),
        "rim": (-3.0 * rim, 0.08),
        "strong rim": (-30.0 * rim, 0.15),
        "a gradient of its own on each plate": (rng.normal(0, 0.2, 8)[plate] * column, 0.3),
        "one clogged row": (-12.0 * ((plate == 3) & (row == 5)), 0.15),
        "one bad well on every plate": (8.0 * ((row == 4) & (column == 7)), 0.08),
        "a bowl": (3 * np.exp(-((row - 7.5) ** 2 + (column - 11.5) ** 2) / 60), 0.25),
    }
    values = np.array([surface + 50 * plate + rng.normal(size=len(row)) for surface, _ in surfaces.values()])
    values[:, ::97] = np.nan
    found = fitted(values, plate, row, column, device=device)
    errors = {
        name: np.std(x - centred(truth, plate)) for x, (name, (truth, _)) in zip(found, surfaces.items(), strict=True)
    }
    assert all(errors[name] < limit for name, (_, limit) in surfaces.items()), str(errors)


def test_hits_and_their_replicates_are_no_position():
    plate, row, column = layout(6, 8, 12)
    rng = np.random.default_rng(1)
    gene = row * 4 + column // 3  # three wells side by side, on six copies of the plate
    effect = rng.normal(0, 3, 32)
    effect[5] = -40
    values = effect[gene] + rng.normal(size=len(gene))
    assert np.abs(fitted(values, plate, row, column, gene)).max() < 1.5


def test_a_plate_of_few_treatments_is_left_alone():
    plate, row, column = layout(2, 8, 12)
    values = 5.0 * row + np.random.default_rng(2).normal(size=len(row))
    assert not fitted(values, plate, row, column, row).any()


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_feature_without_spread_gets_no_correction(value):
    plate, row, column = layout(2, 8, 12)
    values = np.full(len(row), value)
    values[:3] = 9
    assert not fitted(values, plate, row, column).any()
