import numpy as np
import pytest
import torch
from scipy import stats

from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.plates.hits import Design, treatment_test

NOISE = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(4, shape),
    "spoilt wells": lambda rng, shape: rng.normal(size=shape) + (rng.random(shape) < 0.005) * rng.normal(0, 20, shape),
}


def run(values, reagents, replicates, control_error=np.nan, device="cpu"):
    wells = torch.arange(values.shape[1], device=device)
    design = Design(wells // replicates, wells[: len(wells) // replicates] // reagents)
    values = torch.tensor(values, dtype=torch.float32, device=device)
    return treatment_test(values, design, torch.full_like(values[:, 0], control_error))


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(("reagents", "replicates"), [(1, 2), (3, 1), (2, 2)])
def test_the_fdr_holds_and_hits_are_found(noise, reagents, replicates):
    values = NOISE[noise](np.random.default_rng(0), (30, 1000 * reagents * replicates))
    values[:, : 30 * reagents * replicates] -= 5.5
    called = (adjust(run(values, reagents, replicates).log_p.exp()) <= 0.05).numpy()
    assert called[:, 30:].sum() / called.sum() <= 0.06
    assert called[:, :30].mean() > 0.75


@pytest.mark.parametrize("control_error", [np.nan, 0.0])
def test_p_values_of_normal_noise_are_nearly_uniform(control_error, device):
    p = run(np.random.default_rng(1).normal(size=(10, 12_000)), 2, 3, control_error, device).log_p.exp().cpu()
    assert 0.025 < float((p < 0.05).float().mean()) < 0.055  # the test without the extreme reagent is cautious
    assert 0.45 < float((p < 0.5).float().mean()) < 0.52


def test_with_normal_noise_it_is_the_z_test_on_reagent_means():
    values = np.random.default_rng(2).normal(size=(1, 60_000))
    values[0, 1] = np.nan
    means = np.nanmean(values.reshape(-1, 3, 2), 2).mean(1)
    found = run(values, 3, 2)
    np.testing.assert_allclose(found.effect[0], means - np.median(means), atol=1e-5)
    p = 2 * stats.norm.sf(abs(means) * 6**0.5)
    assert np.median(abs(found.log_p[0].numpy() - np.log(p))) < 0.05
    assert found.wells[0, :2].tolist() == [5, 6]


def test_one_reagent_makes_no_hit_however_strong():
    values = np.random.default_rng(3).normal(size=(1, 3000))
    values[0, :6] = [-500, -500, 0, 0, 0, 0]
    values[0, 6:12] = np.nan
    found = run(values, 3, 2).log_p[0].exp()
    assert found[0] > 0.05
    assert found[1].isnan()


@pytest.mark.parametrize(("reagents", "replicates"), [(1, 2), (1, 3), (3, 1)])
def test_two_wells_spoilt_by_chance_make_no_hit(reagents, replicates):
    rng, wells = np.random.default_rng(4), reagents * replicates
    values = rng.normal(size=(120, 1400 * wells)) - 12 * (rng.random((120, 1400 * wells)) < 0.01)
    values[100:, : 30 * wells] -= 8
    called = (adjust(run(values, reagents, replicates).log_p.exp()) <= 0.05).numpy()
    assert called[:100].any(1).mean() <= 0.06
    assert called[100:, :30].mean() > 0.9


def test_a_single_well_must_stand_out_from_the_spoilt_wells_of_the_others():
    values = np.random.default_rng(5).normal(size=(2, 2000))
    values[:, :2] = [-10, np.nan]
    values[1, 100::100] -= 15  # 19 of the 1,998 wells that have a replicate
    clean, spoilt = run(values, 1, 2).log_p[:, 0].exp().tolist()
    assert clean < 1e-6
    assert spoilt == pytest.approx(20 / 1999, rel=0.15)
