"""The steps from counts to ranks, each against a slow and obvious twin."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.stats import median_abs_deviation, norm
from sklearn import metrics

from hcs_torch.ops.pooled.hitselect import list_overlap, rank_as_published, ranks_by
from hcs_torch.ops.pooled.log_odds import log_odds
from hcs_torch.ops.pooled.neutral_genes import intraclass_correlation, neutral_genes
from hcs_torch.ops.pooled.pareto import Contest
from hcs_torch.ops.pooled.pseudo_genes import p_values
from hcs_torch.ops.pooled.random_effects import Genes, Guides, pool, pool_by_gene
from hcs_torch.ops.ranking.auc import hit_metrics
from hcs_torch.ops.segments import Segments

pytestmark = pytest.mark.usefixtures("no_stray_tensors")


def on(device, *arrays):
    return [torch.tensor(np.asarray(array), device=device) for array in arrays]


def random_guides(rows, count, device, seed=0):
    rng = np.random.default_rng(seed)
    precision = rng.lognormal(2, 0.5, (rows, count))
    effect = rng.standard_t(5, (rows, count)) / np.sqrt(precision)
    return Guides(*on(device, effect, precision, effect * np.sqrt(precision) > 1.5))


def both_ways(guides):
    effect = torch.stack([guides.effect, -guides.effect], 1).flatten(0, 1)
    precision = guides.precision.repeat_interleave(2, 0)
    return Guides(effect, precision, effect * precision.sqrt() > 1.5)


def dersimonian_laird(x, v, freedom):
    u = 1 / v
    q = np.sum(u * (x - np.average(x, weights=u)) ** 2)
    between = max(0, (q - len(x) - freedom) / (u.sum() - (u**2).sum() / u.sum())) if len(x) > 1 else 0
    return np.average(x, weights=1 / (v + between)), 1 / np.sum(1 / (v + between))


@pytest.mark.parametrize("active_only", [False, True])
def test_random_effects(active_only, device):
    gene = np.random.default_rng(0).permutation(np.repeat(np.arange(40), np.arange(40) % 9 + 1))
    guides = random_guides(2, len(gene), device)
    guides.precision[:, ::7] = 0
    found = pool_by_gene(guides, Segments.of(*on(device, gene)), active_only)
    x, u, active = (part.cpu().numpy() for part in guides)
    for row, number in itertools.product(range(2), range(40)):
        own = (gene == number) & (u[row] > 0) & (active[row] | (not active_only))
        wanted = dersimonian_laird(x[row, own], 1 / u[row, own], 1 if active_only else -1) if own.any() else (0, np.inf)
        assert [float(part[row, number]) for part in found] == pytest.approx(
            [*wanted, active[row, gene == number].sum()]
        )


@pytest.mark.parametrize("fewest_active", [0, 1])
@pytest.mark.parametrize("rule", ["erf", "tanh", "deterministic"])
def test_scores_equal_the_papers_algorithms(rule, fewest_active, device):
    rng = np.random.default_rng(1)
    y, v, t = rng.normal(size=30).round(1), rng.lognormal(-2, 1, 30), rng.integers(0, 5, 30)
    v[3] = np.inf
    cdf = norm.cdf if rule == "erf" else lambda m: (1 + np.tanh(m / (0.8 * np.sqrt(2)))) / 2

    def dominates(j, i):
        if rule == "deterministic":
            return y[j] >= y[i] and t[j] >= t[i] and (y[j], t[j]) != (y[i], t[i])
        a, b = 2 * np.sqrt(t[[j, i]] + 3 / 8)
        return cdf((y[j] - y[i]) / np.sqrt(v[i] + v[j])) * cdf((a - b) / np.sqrt(a + b))

    rivals, wanted = np.flatnonzero((t >= fewest_active) & np.isfinite(v)), np.full(30, np.nan)
    for j in rivals:
        wanted[j] = sum(dominates(j, i) + (1 - dominates(j, i) - dominates(i, j)) / 2 for i in rivals if i != j)
    found = Contest(Genes(*on(device, [y], [v], [t])), rule, fewest_active).scores()
    np.testing.assert_allclose(found[0].cpu(), wanted, atol=1e-10)


@pytest.mark.parametrize("rule", ["erf", "tanh", "deterministic"])
def test_the_table_scores_genes_as_the_sum_does(rule, device):
    guides = both_ways(random_guides(1, 1200, device))
    genes = pool(Guides(*(part.view(2, 3, 400) for part in guides)), False)
    contest = Contest(genes, rule)
    torch.testing.assert_close(contest.scores(), Contest(genes, rule, mirrored=True).scores())
    single = Genes(genes.effect[1:].float(), genes.variance[1:].float(), genes.active[1:])
    found = contest.scorer(guides, 3)(single, *on(device, [1]))
    assert float((found - 0.5 - contest.scores()[1:]).abs().max()) < 2e-4 * 400


def test_p_values_equal_those_from_every_possible_pseudo_gene(device):
    guides = random_guides(1, 90, device)
    contest = Contest(pool(Guides(*(part.view(1, 3, 30) for part in guides)), False))
    score, (row, every) = contest.scorer(guides, 3), on(device, [0], np.indices((90, 90, 90)).reshape(3, -1))
    null = score(
        pool(
            Guides(*(part[:, every].to(torch.float32 if part.is_floating_point() else bool) for part in guides)), False
        ),
        row,
    )
    shares = np.array([0.9, 0.5, 0.05, 1e-2, 1e-3, 1e-4])
    scores, sizes = on(device, [np.quantile(null.cpu().numpy(), 1 - shares) - 0.5], [[3] * 6])
    found = p_values(scores, sizes, score, guides, scores[:, :1] * 0, draws=65_536)
    np.testing.assert_allclose(found[0].cpu(), shares, rtol=0.1)


def test_few_controls_cannot_prove_much(device):
    guides = random_guides(1, 20, device)
    contest = Contest(pool(Guides(*(part.view(1, 2, 10) for part in guides)), False))
    scores, sizes, correlation = on(device, [[99.0, 99.0, np.nan]], [[1, 2, 2]], [[0.0]])
    found = p_values(scores, sizes, contest.scorer(guides, 2), guides, correlation, controls=on(device, [True] * 20)[0])
    assert found[0].tolist() == pytest.approx([1 / 21, 1 / 231, 1])


@pytest.mark.parametrize(("controls", "size", "beyond"), [(25, 1, 1), (25, 6, 3), (25, 6, 6), (100, 4, 2), (20, 30, 8)])
def test_guides_fall_beyond_the_controls_as_often_as_in_a_permutation(controls, size, beyond, device):
    place = np.arange(200 * (controls + 1))
    control = (place % 200 == 199) & (place < 200 * controls)
    guides = Guides(*on(device, [1.0 * place], [np.ones(len(place))], [place >= 200 * controls]))
    scores, sizes, correlation, control = on(device, [[beyond - 1.0]], [[size]], [[0.0]], control)
    found = p_values(scores, sizes, lambda genes, _: genes.active.double(), guides, correlation, controls=control)
    exact = math.comb(controls + size - beyond, controls) / math.comb(controls + size, size)
    assert 0.7 < found.item() / exact < 2


@pytest.mark.parametrize("correlation", [0, 0.4])
def test_gene_correlation(correlation, device):
    rng, gene = np.random.default_rng(0), np.repeat(np.arange(800), np.arange(800) % 5 + 2)
    effect = np.sqrt(correlation) * rng.normal(size=800)[gene] + np.sqrt(1 - correlation) * rng.normal(size=len(gene))
    z = np.where([gene < 700, gene < 3], effect, np.nan).astype(np.float32)
    found = intraclass_correlation(*on(device, z), Segments.of(*on(device, gene)))
    assert found[:, 0].tolist() == pytest.approx([correlation, np.nan], abs=0.04, nan_ok=True)


@pytest.mark.parametrize("correlation", [0, 0.15, 0.5])
def test_the_neutral_genes_are_fitted_beside_many_hits(correlation, device):
    rng, gene = np.random.default_rng(0), np.repeat(np.arange(4000), np.arange(4000) % 8 + 3)
    shared = np.sqrt(correlation) * rng.normal(size=4000) - 6 * (np.arange(4000) < 1000)
    z = 3 + shared[gene] + np.sqrt(1 - correlation) * rng.normal(size=len(gene))
    found = neutral_genes(*on(device, [z]), Segments.of(*on(device, gene)))
    assert (found.centre.item(), found.correlation.item()) == pytest.approx((3, correlation), abs=0.04)
    assert found.z[0, 1000:].std().item() == pytest.approx(1, abs=0.05)


def test_correlation_widens_the_null_as_it_widens_a_sum_of_normal_scores(device):
    normal = norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    guides = Guides(*on(device, [normal] * 2, np.full((2, 20_000), 1e-6), np.zeros((2, 20_000), bool)))
    scores, sizes, correlation = on(device, [[1.5 - 0.5]] * 2, [[5]] * 2, [[0.0], [0.3]])
    found = p_values(scores, sizes, lambda genes, _: genes.effect, guides, correlation)
    np.testing.assert_allclose(found[:, 0].cpu(), norm.sf(1.5 * np.sqrt(5 / np.array([1, 2.2]))), rtol=0.03)


def test_log_odds_of_the_paper(device):
    raw = np.random.default_rng(0).negative_binomial(2, [[0.02], [0.01]], (2, 50)).astype(float)
    p, n = raw + 1
    total = p.sum()
    n *= total / n.sum()
    x, v = np.log(p * (total - n) / (n * (total - p))), 1 / p + 1 / (total - p) + 1 / n + 1 / (total - n)
    found = log_odds(*on(device, raw[:1], raw[1:]), None, program=False)[0]
    np.testing.assert_allclose(torch.cat(found).cpu(), [x, 1 / v, (x > 0) & (p > median_abs_deviation(p))])


def test_ranks_and_list_overlap(device):
    rng = np.random.default_rng(0)
    keys, listed = rng.integers(0, 3, (3, 2, 50)).astype(float), np.arange(50) % 9 > 0
    rank = ranks_by(on(device, *keys), *on(device, [listed] * 2))
    ranks, count = rank.cpu().numpy(), listed.sum()
    for row in range(2):
        assert ranks[row].argsort()[:count].tolist() == np.lexsort([*keys[::-1, row], ~listed])[:count].tolist()
    share = [min(1, 1 / count + (ranks.max(0) <= r).sum() / r) for r in range(1, count + 1)]
    found = list_overlap(rank[:1], rank[1:], *on(device, [listed]))[0].cpu().numpy()
    assert found[listed].tolist() == pytest.approx([min(share[r - 1 :]) for r in ranks[0, listed]])


@pytest.mark.parametrize("settings", [{}, {"program": True}, {"deterministic": True}, {"null_from_controls": True}])
def test_a_contrast_of_a_batch_gets_what_it_gets_alone(settings, device):
    gene, control = on(device, np.repeat(np.arange(120), np.arange(120) % 4 + 1), np.arange(120) < 30)
    guides = both_ways(random_guides(3, 300, device))
    for part in guides:
        part[:2, ::5] = 0

    def run(rows):
        return rank_as_published(
            Guides(*(part[rows] for part in guides)), gene, Segments.of(gene), control, draws=1024, **settings
        )

    for together, alone in zip(run(slice(6)), run(slice(2, 4)), strict=True):
        torch.testing.assert_close(together[2:4], alone, equal_nan=True)


def test_hit_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    rank = rng.permutation(200) + 1
    label = np.where(rng.random(200) < 0.2, -1, rng.random(200) > rank / 200)
    truth, own = label[label >= 0], rank[label >= 0]
    wanted = [
        metrics.average_precision_score(truth, -own),
        metrics.matthews_corrcoef(truth, own <= 40),
        metrics.balanced_accuracy_score(truth, own <= 40),
    ]
    with torch.device("cpu"):  # torchmetrics makes tensors of its own
        found = hit_metrics(*on("cpu", [rank] * 2, [rank <= 40] * 2, [label, label * 0]))
    assert found[0].tolist() == pytest.approx(wanted, abs=1e-6)
    assert found[1].isnan().all()
