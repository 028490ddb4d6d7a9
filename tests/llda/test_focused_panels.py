"""Panels in which about half of the genes respond to one drug, so that a median and a MAD do not show the noise."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.llda.quality import weak_panel
from hcs_torch import InputError, llda

KINDS = {
    "signed": lambda z: z,
    "negative": lambda z: -z,
    "centred": lambda z: z - z.median(),
    "per cent": lambda z: 100 - 4 * z,
    "ratio": lambda z: 2 ** (-z / 6),
    "floor": lambda z: 9 + z,
    "squared": lambda z: z.clip(lower=0) ** 2 / 2,
    "thresholded": lambda z: z.where(z > 4, 0),
    "incomplete": lambda z: z.mask(np.add.outer(range(200), range(12)) % 31 == 0),
}


def panel(share, effects=(6, 20)):
    """Effects and z-scores of 200 genes in 4 experiments for each of 3 mechanisms."""
    rng = np.random.default_rng(0)
    responds = np.stack([rng.permutation(200) < 200 * share for _ in range(3)], 1)
    planted = pd.DataFrame((responds * rng.uniform(*effects, (200, 3))).repeat(4, 1))
    return planted, planted + rng.standard_normal(planted.shape)


def assert_hits(result, planted):
    hit = np.zeros(planted.shape, bool)
    hit[result.hits["gene"].astype(int), result.hits["experiment"].astype(int)] = True
    assert hit[planted > 0].mean() > 0.95
    assert hit[planted == 0].mean() < 0.01
    assert (len(result.topics), len(result.model.experiments)) == (3, 12)


@pytest.mark.parametrize("share", [0.35, 0.5])
@pytest.mark.parametrize("kind", KINDS)
def test_hits_are_found_by_default(kind, share, device):
    planted, z = panel(share)
    scores = KINDS[kind](z)
    assert_hits(llda(scores, restarts=2, device=device), planted.mask(scores.isna()))


@pytest.mark.parametrize(("kind", "sensitive"), [("floor", "high"), ("per cent", "low")])
def test_two_groups_that_could_each_be_the_unaffected_one(kind, sensitive):
    planted, z = panel(0.55, effects=(12, 12))
    with pytest.raises(InputError, match="do not show at which end"):
        llda(KINDS[kind](z))
    assert_hits(llda(KINDS[kind](z), sensitive=sensitive, restarts=2), planted)


@pytest.mark.parametrize("noise", ["squared", "exponential"])
def test_responses_of_all_sizes_are_judged_by_the_quieter_experiments(noise, device):
    rng = np.random.default_rng(7)
    planted = np.repeat(np.eye(5), 120, 1) * rng.gamma(2, 15, 600)
    effects = rng.dirichlet(np.full(5, 0.1), 60) @ planted
    z, floor = rng.standard_normal(effects.shape), rng.exponential(1, effects.shape)
    scores = (effects + z).clip(0) ** 2 / 2 if noise == "squared" else effects + floor
    model = llda(pd.DataFrame(scores.T), restarts=2, device=device).model
    assert (len(model.topics), len(model.experiments)) == (5, 60)


@pytest.mark.parametrize(("noise", "mixing"), [("squared", 0.1), ("exponential", 0.3), ("gamma", 0.1), ("gamma", 0.3)])
def test_weak_responses_of_most_genes_in_every_experiment(noise, mixing):
    scores, effects = weak_panel(noise, 5, mixing, seed=3)
    result = llda(scores, sensitive="high", restarts=2)
    hit = np.zeros(effects.shape, bool)
    hit[result.hits["experiment"].astype(int), result.hits["gene"].astype(int)] = True
    assert hit[effects > 8].mean() > 0.85
    assert hit[effects < 0.3].mean() < 0.005
    assert len(result.topics) == 5


def test_weak_responses_that_mix_in_every_experiment_need_no_cutoff():
    assert len(llda(weak_panel("squared", 5, 0.6, seed=3)[0], sensitive="high").topics) == 5


@pytest.mark.parametrize("differing", ["floors", "noise"])
def test_the_quietest_strains_do_not_set_the_noise(differing):
    rng = np.random.default_rng(0)
    effects = np.eye(4, 30).repeat(20, 1).repeat(6, 0) * rng.uniform(15, 30, 600)
    if differing == "floors":
        scores = effects + rng.gamma(9, 1, 600) + rng.exponential(1, effects.shape)
    else:
        scores = (effects + rng.normal(0, rng.lognormal(0, 0.4, 600), effects.shape)).clip(0) ** 2 / 2
    hits = llda(pd.DataFrame(scores.T), sensitive="high").hits
    assert (hits["gene"].astype(int) >= 80).sum() < 0.02 * effects.size


@pytest.mark.parametrize("floor", ["common", "of each gene"])
def test_a_panel_with_very_few_unaffected_genes_needs_a_cutoff_if_their_floors_differ(floor):
    rng = np.random.default_rng(0)
    planted = np.repeat(np.eye(4), 50, 1) * rng.gamma(4, 8, 200)
    scores = pd.DataFrame((rng.dirichlet(np.full(4, 0.6), 40) @ planted + rng.exponential(1, (40, 200))).T)
    if floor == "common":
        assert llda(scores, sensitive="high").experiments["hits"].min() > 0
        return
    with pytest.raises(InputError, match="for the noise to show; set cutoff"):
        llda(scores.add(rng.uniform(0, 12, 200), axis=0), sensitive="high")
    assert len(llda(scores, sensitive="high", cutoff=5, topics=4, restarts=1).model.experiments) == 40


def test_a_minority_of_zeros_is_not_taken_for_the_hits():
    planted, z = panel(0.65, effects=(12, 12))
    assert_hits(llda(KINDS["thresholded"](z)), planted)


def test_a_majority_of_squared_responses_is_not_taken_for_the_noise():
    planted, z = panel(0.55, effects=(12, 12))
    assert_hits(llda(KINDS["squared"](z)), planted)


def test_resistant_genes_are_not_taken_for_the_unaffected_ones():
    planted, z = panel(0.25)
    z -= 12 * ((planted == 0) & (np.arange(200) % 2 == 0)[:, None])
    result = llda(z, sensitive="high", restarts=2)
    assert_hits(result, planted)


def test_arrays_are_scaled_by_their_unaffected_tags(device):
    rng = np.random.default_rng(1)
    planted = panel(0.55)[0]
    growth = (1 - planted / 25).assign(**{f"DMSO {number}": 1.0 for number in range(10)})
    arrays = growth * rng.lognormal(7, 1, (200, 1)) * rng.lognormal(0, 0.5, 22) * rng.normal(1, 0.04, (200, 22))
    assert_hits(llda(arrays, control="DMSO*", restarts=2, device=device), planted)


def test_an_experiment_in_which_every_gene_responds_is_not_called_inert():
    z = panel(0.1)[1].assign(toxic=np.linspace(0, 30, 200))
    result = llda(z, restarts=2)
    check = result.checks.set_index("name").loc["Noise"]
    assert (check["status"], "toxic" in check["detail"]) == ("warn", True)
