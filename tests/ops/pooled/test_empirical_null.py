"""The ops behind the variant robust, against slow and obvious twins."""

import numpy as np
import pytest
import torch
from scipy.stats import median_abs_deviation, norm, rankdata, t

from hcs_torch.ops.multiple_testing import student_to_normal
from hcs_torch.ops.pooled import abundance_trend
from hcs_torch.ops.pooled.amplicons import FOCAL, _running_median
from hcs_torch.ops.pooled.gc_bias import shift_by_gc
from hcs_torch.ops.pooled.gene_mixture import fit_mixture, peak
from hcs_torch.ops.pooled.guide_effects import GuideLibrary, guide_effects, reads_per_cell
from hcs_torch.ops.pooled.local_null import local_null, normal_scores
from hcs_torch.ops.pooled.slopes import robust_slope
from hcs_torch.ops.pooled.subpools import steps
from hcs_torch.ops.pooled.votes import votes, z_of_votes
from hcs_torch.ops.segments import Segments

pytestmark = pytest.mark.usefixtures("no_stray_tensors")


def on(device, *arrays):
    return [torch.tensor(np.asarray(array), device=device) for array in arrays]


def test_guide_effects_are_log_ratios_of_weighted_means(device):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(7, 0.3, 400) * [[1], [2], [0.5], [3], [1]] * rng.gamma(9, 1 / 9, (5, 400))) + 1.0
    factors = counts.sum(1, keepdims=True) / counts.sum(1).mean()
    logs = np.log1p(counts / factors)
    base = logs[:2].mean(0)
    factors *= np.exp(np.median((logs - base)[:, base >= np.quantile(base, 0.1)], 1, keepdims=True))
    padded = np.stack([np.vstack([counts[:2], np.full(400, np.nan)]), counts[2:]])
    batch, coefficients, gene, none = on(device, [padded], [[-1.0, 1]], np.arange(400) // 4, [False] * 100)
    library = GuideLibrary(gene=gene, genes=Segments.of(gene), pools=[], control=none, apart=none, essential=none)
    found, replicates = guide_effects(batch, coefficients, library)
    weight = replicates.weight[0].cpu().numpy()
    assert weight.sum(1) == pytest.approx([1, 1])
    c, m = weight[0, :2] @ (counts / factors)[:2], weight[1] @ (counts / factors)[2:]
    whole = (found.lone.sum((0, 1, 2)) == 0).cpu().numpy().repeat(4)
    assert whole.mean() > 0.9
    np.testing.assert_allclose(torch.cat([found.control, found.treated]).cpu()[:, whole], [c[whole], m[whole]])
    pseudo = (found.level.exp() - found.control).cpu().numpy()
    np.testing.assert_allclose(found.effect.cpu()[:, whole], np.log((m + pseudo) / (c + pseudo))[:, whole], atol=1e-9)


def test_centre_and_variance_follow_abundance(device):
    rng = np.random.default_rng(0)
    level = rng.uniform(0, 5, 2004)
    effect = rng.normal(size=2004) / (1 + level) + level
    bins = np.split(level.argsort(), 4)
    found = local_null(*on(device, [effect], [level], [level >= 0]))
    for part, measure in zip(found, (np.median, lambda x: (1.4826 * median_abs_deviation(x)) ** 2), strict=True):
        wanted = np.interp(level, [np.median(level[rows]) for rows in bins], [measure(effect[rows]) for rows in bins])
        np.testing.assert_allclose(part[0].cpu(), wanted, rtol=1e-4)


def test_normal_scores_are_those_of_the_ranks(device):
    z = np.random.default_rng(0).standard_t(3, 5000) * 1.2
    found = normal_scores(*on(device, [z], [[True] * 5000]))[0].cpu().numpy()
    inner = np.abs(z) < np.quantile(np.abs(z), 0.99)
    np.testing.assert_allclose(found[inner], norm.ppf(rankdata(z) / 5001)[inner], atol=0.04)


@pytest.mark.parametrize("size", [1, 2, 4, 30])
def test_the_tail_of_the_votes_equals_their_convolution(size, device):
    edges = np.linspace(-8, 8, 160_001)
    values = votes(torch.from_numpy((edges[1:] + edges[:-1]) / 2)).numpy()
    one = np.bincount(((values - values[0]) / 0.002).round().astype(int), np.diff(norm.cdf(edges)))
    many = np.fft.irfft(np.fft.rfft(one, size * len(one)) ** size, size * len(one))
    scores = np.array([-0.8, 0.6, 1.2, 2.2, 3, 4.4]) / size**0.35
    total = size * (votes(torch.from_numpy(scores)).numpy() - values[0]) / 0.002
    wanted = norm.isf(np.interp(total, np.arange(len(many)) - 0.5, many[::-1].cumsum()[::-1]))
    guides, gene = on(device, [scores.repeat(size)], np.arange(6).repeat(size))
    found = z_of_votes(guides, Segments.of(gene))[0, 0].cpu().numpy()
    sure = (wanted > 1.5) & (wanted < 6)
    np.testing.assert_allclose(found[sure], wanted[sure], atol=0.2 if size < 4 else 0.06)
    assert (np.diff(found) > 0).all()


@pytest.mark.parametrize(("share", "between"), [(0, 0), (0, 0.2), (0.3, 0), (0.3, 0.1)])
def test_the_mixture_finds_the_neutral_genes_beside_many_hits(share, between, device):
    rng = np.random.default_rng(0)
    genes = rng.normal(0, between**0.5, 8000) - rng.uniform(1.5, 4, 8000) * (rng.random(8000) < share)
    scores = genes[:, None] + rng.normal(0, (1 - between) ** 0.5, (8000, 4))
    found = fit_mixture(*on(device, [scores.mean(1)], [[4.0] * 8000], [4 * scores.var(1)], [[0.0]]))
    assert float(found.between + found.within / 4) == pytest.approx(between + (1 - between) / 4, rel=0.15)
    assert float(found.centre) == pytest.approx(0, abs=0.08)


@pytest.mark.parametrize(("lower", "wanted"), [(0.3, 0), (0.5, 0), (0.7, -5)])
def test_of_two_like_peaks_the_upper_is_neutral(lower, wanted, device):
    rng = np.random.default_rng(0)
    assert float(peak(*on(device, [rng.normal(size=4000) / 4 - 5 * (rng.random(4000) < lower)]))[0]) == pytest.approx(
        wanted, abs=0.1
    )


def test_student_to_normal():
    values, freedom = on("cpu", [-6.0, 1, 3], 25.0)
    np.testing.assert_allclose(student_to_normal(values, freedom), norm.ppf(t.cdf(values, 25)), atol=0.01)


def test_reads_per_cell(device):
    rng = np.random.default_rng(0)
    count = rng.lognormal(5, 0.8, 20_000)
    effect = np.sqrt([0.1 + 30 / count, np.full(20_000, 0.1)]) * rng.normal(size=20_000)
    effect[:, ::7] = np.nan
    assert reads_per_cell(*on(device, effect, [count] * 2))[:, 0].tolist() == pytest.approx([30, 0], abs=4.5)


def test_the_slope_is_flattened_neither_by_noise_nor_by_outliers(device):
    rng = np.random.default_rng(0)
    true = -rng.uniform(0.5, 2, 5000) * (rng.random(5000) < 0.1)
    x, y = true + rng.normal(0, 0.3, 5000), 0.6 * true + rng.normal(0, 0.1, 5000) + 3 * (rng.random(5000) < 0.05)
    assert float(robust_slope(*on(device, [x], [y], [x * x - 0.09], [x * y], [np.ones(5000)]))) == pytest.approx(
        0.6, abs=0.05
    )


def test_the_running_median(device):
    track = np.random.default_rng(0).normal(size=50).astype(np.float32)
    wanted = [np.median(track[max(at - FOCAL // 2, 0) : at + FOCAL // 2 + 1]) for at in range(50)]
    np.testing.assert_allclose(_running_median(*on(device, [track]), FOCAL)[0].cpu(), wanted, rtol=1e-6)


def test_steps_are_found_in_any_sample_and_only_there():
    noise, at = np.random.default_rng(0).standard_t(3, (3, 6000)), np.arange(6000)
    assert steps(torch.from_numpy(noise)) == []
    assert steps(torch.from_numpy(noise + [[0], [3], [0]] * ((at >= 1000) & (at < 2500)))) == pytest.approx(
        [1000, 2500], abs=5
    )


def test_the_smoother_is_penalised_least_squares(device):
    rng = np.random.default_rng(0)
    cell = rng.integers(4, 28, 3000)
    values = np.stack([rng.normal(np.sin(cell / 6)), rng.normal(size=3000)]).astype(np.float32)
    found = abundance_trend.smoothed(*on(device, [values], [cell * abundance_trend.STEP], [cell > 0]))[0].cpu()
    steps = np.eye(abundance_trend.STEPS)
    penalties = [abundance_trend.STIFFNESS**0.5 * np.diff(steps, 2, axis=0), abundance_trend.RIDGE**0.5 * steps]
    target = np.pad(values[0] - values[0].mean(), (0, 2 * len(steps) - 2))
    np.testing.assert_allclose(
        found[0], np.linalg.lstsq(np.vstack([steps[cell], *penalties]), target)[0][cell], atol=1e-4
    )
    assert not found[1].any()


def test_the_shift_by_gc_is_the_curve_within_genes(device):
    rng = np.random.default_rng(0)
    gene = np.arange(8000) // 4
    richness = rng.uniform(0.4, 0.65, 2000)[gene]
    gc = rng.binomial(20, richness) / 20
    curve = -4 * (gc - 0.55).clip(min=0)
    noise = rng.normal(0, 0.2, 8000) + 2 * richness  # the genes' own trend is none of the curve
    effect, share, gene = on(device, [noise + curve, noise], gc, gene)
    found = shift_by_gc(effect, share, gene, Segments.of(gene)).cpu().numpy()
    assert np.abs(found[0] - curve + curve.mean()).mean() < 0.015
    assert not found[1].any()
