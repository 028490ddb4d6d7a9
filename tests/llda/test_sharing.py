"""Neighbours and topics only where hits are shared, and the checks that say so."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from benchmarks.llda import calibration
from benchmarks.llda.quality import related_drugs
from hcs_torch import llda


def table(scores):
    return pd.DataFrame(scores).add_prefix("g", axis=0).add_prefix("d").add_suffix("x")


def statuses(result):
    return dict(zip(result.checks["name"], result.checks["status"], strict=True))


@pytest.fixture(scope="module")
def mixed():
    """Three families of four drugs, then six drugs with genes of their own."""
    rng = np.random.default_rng(0)
    family = np.r_[np.arange(3).repeat(4), 3:9]
    responds = np.eye(200)[:, family].repeat(8, 0)
    return table(responds * rng.uniform(6, 14, responds.shape) + rng.standard_normal(responds.shape))


def test_families_get_topics_and_loners_get_shares_alone(mixed, device):
    result = llda(mixed, neighbours=7, device=device)
    found = result.experiments
    assert adjusted_rand_score(np.arange(3).repeat(4), found["topic"][:12]) == 1
    assert (found["similarity"] > found["chance"])[:12].all()
    assert found[["topic", "nearest", "similarity"]][12:].isna().all(axis=None)
    assert result.neighbours["experiment"].value_counts().to_dict() == dict.fromkeys(mixed.columns[:12], 7)
    np.testing.assert_allclose(result.experiment_topics.groupby("experiment")["share"].sum(), np.ones(18), rtol=1e-5)
    assert set(statuses(result).values()) == {"pass"}


@pytest.mark.parametrize("topics", [1, 2, 5, 14])
def test_a_given_count_is_kept(mixed, topics):
    result = llda(mixed, topics=topics)
    assert len(result.topics) == topics
    assert result.experiments["topic"].notna().tolist() == [True] * 12 + [False] * 6


def test_order_changes_nothing_even_among_copies(mixed):
    scores = mixed.assign(copy=mixed["d0x"], twin=mixed["d0x"])
    one, other = llda(scores), llda(scores.copy().iloc[::-1, ::-1])
    for name in ("experiments", "neighbours", "topic_genes", "experiment_topics"):
        tables = (getattr(result, name) for result in (one, other))
        pd.testing.assert_frame_equal(*(part.sort_values(list(part)[:2], ignore_index=True) for part in tables))


@pytest.mark.parametrize("noise", ["normal", "heavy tails", "noisy strains"])
def test_noise_gives_no_topics_and_a_model_that_places_nothing(noise, mixed, tmp_path, device):
    rng = np.random.default_rng(1)
    scores = rng.standard_t(4 if noise == "heavy tails" else 1e6, (1600, 20))
    scores = table(scores * rng.lognormal(0, 0.4 * (noise == "noisy strains"), (1600, 1)))
    scores = scores.rename(columns={"d0x": "a_rep1", "d1x": "a_rep2"})
    result = llda(scores, {"f": ["g1"]}, sensitive="low", out=tmp_path, device=device)
    assert result.topics.empty
    assert result.experiments[["topic", "nearest"]].isna().all(axis=None)
    assert statuses(result)["Shared mechanisms"] == "fail"
    assert statuses(result)["Hits"] == ("fail" if noise == "normal" else "pass")
    placed = llda(-mixed.iloc[:, :2], model=tmp_path, device=device)
    assert placed.experiments[["topic", "nearest"]].isna().all(axis=None)


ONE_ENDED = {
    "defects": lambda z: z.clip(lower=0) ** 2 / 2,
    "clipped": lambda z: z.clip(lower=0),
    "counts": lambda z: z.where(z > 3, 0),
    "log p": lambda z: -np.log10(2 * z.abs().apply(stats.norm.sf)),
}


@pytest.mark.parametrize("kind", ONE_ENDED)
def test_noisy_strains_make_no_mechanism_in_scores_with_one_end(kind, mixed, device):
    rng, scored = np.random.default_rng(1), ONE_ENDED[kind]
    noise = table(rng.standard_normal((2000, 24)) * rng.lognormal(0, 0.4, (2000, 1)))
    result = llda(scored(noise), sensitive="high", device=device)
    assert len(result.hits) > 24
    assert result.experiments[["topic", "nearest"]].isna().all(axis=None)
    assert llda(scored(mixed), sensitive="high").experiments["topic"].notna().tolist() == [True] * 12 + [False] * 6


def test_inert_compounds_in_batches_get_no_hits_and_no_topics():
    rng = np.random.default_rng(2)
    scores = table(rng.standard_normal((1000, 3)).repeat(4, 1) + rng.standard_normal((1000, 12)))
    result = llda(scores, sensitive="low")
    assert (len(result.hits), len(result.topics)) == (0, 0)


@pytest.mark.parametrize("common", [1, 1.5])
def test_related_drugs_are_not_merged(common):
    scores, mechanism = related_drugs(common, seed=7)
    assert adjusted_rand_score(mechanism, llda(scores).experiments["topic"]) == 1


def test_a_new_compound_finds_a_family_a_loner_or_nothing(mixed):
    model = llda(mixed.iloc[:, 1:-1])
    placed = llda(mixed[["d0x", "d12x", "d17x"]], model=model).experiments
    assert placed["nearest"][0] in {"d1x", "d2x", "d3x"}
    assert placed["nearest"][1:].fillna("").tolist() == ["d12x", ""]
    assert placed["topic"].notna().tolist() == [True, False, False]
    assert statuses(llda(mixed.iloc[np.r_[:40], :1], model=model))["Genes of the model"] == "warn"


def test_replicates_that_mostly_disagree_fail_their_check_or_show_batches(mixed):
    replicates = {name: at % 4 for at, name in enumerate(mixed.columns[:12])}
    assert statuses(llda(mixed, replicates=replicates, remove_background=False))["Replicate agreement"] == "fail"
    result = llda(mixed, replicates=replicates)
    assert (len(result.topics), statuses(result)["Background"]) == (0, "warn")
    assert set(result.background["experiment"]) == set(replicates)


def test_a_common_response_is_named_and_a_saved_model_takes_it_out_too(tmp_path, device):
    screens = calibration.simulate(0, planted=True)
    slow = np.flatnonzero(~screens.signal.any(1))[:25]
    screens.signal[slow] += 7
    scores, common = screens.table(), {f"gene{number}" for number in slow}
    result = llda(scores.iloc[:, 1:-1], out=tmp_path, report=False, device=device)
    assert common <= set(result.background["gene"])
    assert not common & set(result.topic_genes.query("rank <= 15")["gene"])
    assert "Nearly every experiment" in result.checks.set_index("name").loc["Background", "detail"]
    placed = llda(scores.iloc[:, [0, -1]], model=tmp_path, device=device).experiments
    assert (placed["topic"].notna().tolist(), placed["unexplained"][0] < 0.1) == ([True, False], True)
    assert llda(scores, remove_background=False).experiments["topic"].notna().all()


@pytest.mark.parametrize(
    ("flaws", "said"),
    [
        ("batches unnamed_replicates", "in both directions"),
        ("lost_strains", "their replicates lack it"),
        ("lost_strains vehicles", "a vehicle has it too"),
        ("heavy_tails duplicates", "are copies"),
        ("technical_replicates", "share their noise"),
        ("dropouts", "Replicates seldom repeat"),
        ("opposite_mechanisms", "No batch"),
    ],
)
def test_what_is_no_mechanism_is_named_and_makes_no_topic(flaws, said, device):
    screens = calibration.simulate(1, planted=True)
    for flaw in flaws.split():
        getattr(calibration, flaw)(screens)
    result = llda(screens.table(), sensitive="high", device=device)
    assert adjusted_rand_score(screens.mechanism, result.experiments["topic"].fillna(0)) == 1
    assert said in result.checks.set_index("name").loc["Background", "detail"]


def test_a_wild_score_that_replicates_lack_is_set_aside():
    scores = calibration.simulate(1, planted=True).table()
    scores.iloc[0, 0] = 60
    result = llda(scores)
    assert result.background[["experiment", "gene"]].to_numpy().tolist() == [["cpd00_rep1", "gene0"]]
    assert result.experiments["topic"][0] == result.experiments["topic"][1]


def test_a_mechanism_of_most_experiments_or_of_one_whole_batch_stays():
    screens = calibration.simulate(2, planted=True)
    calibration.batches(screens)
    drugged = (calibration.DAY < 3) | (screens.mechanism == 0)
    screens.signal = np.outer(screens.signal[:, 0], drugged)
    calibration.unnamed_replicates(screens)
    assert llda(screens.table(), sensitive="high").experiments["topic"].notna().tolist() == drugged.tolist()
