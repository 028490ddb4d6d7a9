import numpy as np
import pandas as pd
import torch
from scipy import stats

import hcs_torch
from hcs_torch.ops.plates.normalize import centre_and_spread, median_polish, separation
from hcs_torch.ops.segments import padded_members, take, take_padded
from tests import twins


def robust_z(values, plate, reference):
    centre, spread = centre_and_spread(take_padded(values, reference))
    return (values - take(centre, plate)) / take(spread, plate)


def test_robust_z_equals_scipy_on_uneven_plates(device):
    rng = np.random.default_rng(0)
    values, plate, reference = rng.lognormal(size=(3, 90)), rng.integers(0, 3, 90), rng.random(90) < 0.7
    values[rng.random(values.shape) < 0.1] = np.nan
    expected = np.empty_like(values)
    for at in range(3):
        own = values[:, (plate == at) & reference]
        spread = 1.4826 * stats.median_abs_deviation(own, axis=1, nan_policy="omit")
        expected[:, plate == at] = (values[:, plate == at] - np.nanmedian(own, 1)[:, None]) / spread[:, None]
    values, plate, reference = (torch.tensor(part, device=device) for part in (values, plate, reference))
    np.testing.assert_allclose(robust_z(values, plate, padded_members(plate.where(reference, -1), 3)).cpu(), expected)


def test_zero_mad_gives_nan_not_a_huge_value():
    values, plate = torch.tensor([[0.3, 0.1 + 0.2, 0.3, 0.1 * 3, 9.0]], dtype=torch.float64), torch.zeros(5, dtype=int)
    assert robust_z(values, plate, padded_members(plate, 1)).isnan().all()


def test_median_polish_equals_the_loop(device):
    rng = np.random.default_rng(1)
    tables = rng.standard_normal((6, 8, 12)) + np.arange(12)
    tables[rng.random(tables.shape) < 0.2] = tables[0, 3] = tables[1, :, 5] = tables[2] = np.nan
    residual, rows, columns = (part.cpu().numpy() for part in median_polish(torch.tensor(tables, device=device)))
    np.testing.assert_allclose(residual, [twins.median_polish(table) for table in tables], atol=1e-12)
    np.testing.assert_allclose(residual + rows[:, :, None] + columns[:, None], tables, atol=1e-12)


def test_separation():
    z_prime, ssmd = separation(torch.tensor([9.0, 10, 11, torch.nan]), torch.tensor([-2.0, 0, 2]))
    np.testing.assert_allclose([z_prime, ssmd], [1 - 3 * (1 + 2) / 10, 10 / 5**0.5], rtol=1e-6)


def test_b_score_and_robust_z_equal_r(data, device):
    plate = pd.read_csv(data / "arrayed/reference/medpolish_plate.csv")
    for normalize, name in (("bscore", "bscore"), ("samples", "robust_z")):
        wells = hcs_torch.mram(plate, features="value", normalize=normalize, device=device).wells
        np.testing.assert_allclose(wells["value"], plate.set_index("well")[name][wells["well"]], atol=1e-6, rtol=1e-6)


def test_b_score_equals_cellhts2_on_every_plate(data):
    folder, feature = data / "arrayed", "Nuclei Final - Nucleus Area [µm²] - Mean per Well"
    wells = hcs_torch.mram(
        folder / "ddr/columbus", folder / "ddr/layout.csv", features=feature, normalize="bscore"
    ).wells
    wells = wells.merge(pd.read_csv(folder / "ddr/layout.csv")[["plate", "well", "library_plate", "replicate"]])
    theirs = pd.read_csv(
        folder / "reference/cellhts2_nuclei_area_Results_table.txt.gz", sep="\t", index_col=["plate", "well"]
    )
    theirs = theirs.loc[pd.MultiIndex.from_frame(wells[["library_plate", "well"]])]
    expected = np.where(wells["replicate"] == 1, theirs["normalized_r1_ch1"], theirs["normalized_r2_ch1"])
    np.testing.assert_allclose(wells[feature], expected, atol=5.1e-4)
