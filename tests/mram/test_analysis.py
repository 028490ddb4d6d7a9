import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

from hcs_torch import mram
from hcs_torch.experiments.mram.method.training import match_sets
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.experiments.mram.simulate import arrayed_screen
from hcs_torch.ledger import Ledger
from tests import twins


@pytest.fixture(scope="module")
def by_lasso(screen):
    return mram(screen.wells, screen.layout, screen.training, rank_with="optimal", evaluate=False, hits=3)


def auc(result, method="mram"):
    return result.evaluation.query("method == @method").set_index("training_set")["auc"]


def test_the_planted_truth_is_found(device):
    screen = arrayed_screen(effect=3)
    result = mram(screen.wells, screen.layout, screen.training["pathway"], device=device)
    new = result.genes.query("not in_training_set")["gene"]
    assert auc(result).item() > 0.98
    assert new[:15].isin(screen.hidden).sum() >= 12
    assert new[-15:].isin(screen.opposite).sum() >= 12
    selective = result.weights.query("model == 'selective'")
    assert set(selective["feature"][:3]) <= {f"{name}@6" for name in screen.moved}
    assert (selective["weight"][:3] < 0).all()
    assert result.control_ranks.query("role == 'positive'")["rank"].max() < 15


def test_tables_agree_with_one_another(by_lasso):
    result = by_lasso
    model = result.models.query("training_set == 'pathway' and model == 'optimal'").iloc[0]
    weights = result.weights.query("training_set == 'pathway' and model == 'optimal'")
    genes = result.genes.query("training_set == 'pathway'")
    scores = result.scores.set_index("gene").loc[genes["gene"], weights["feature"]]
    np.testing.assert_allclose(scores.to_numpy() @ weights["weight"] + model["intercept"], genes["score"], atol=1e-4)
    assert genes["score"].is_monotonic_decreasing
    assert genes["rank"].tolist() == list(range(1, 57))
    np.testing.assert_allclose(
        weights["scaled_weight"], 100 * weights["weight"].abs() / weights["weight"].abs().sum(), 1e-5
    )
    path = result.path.query("training_set == 'pathway'").set_index("step")
    assert path.loc[path["cv_error"].idxmin(), ["lambda", "features"]].tolist() == [model["lambda"], len(weights)]
    traced = result.traces.query("training_set == 'pathway'").groupby("step")["selected"].sum()
    assert traced.tolist() == path["features"][traced.index].tolist()
    profile = result.profiles.query("training_set == 'pathway' and model == 'optimal' and selected > 0")
    assert (
        dict(zip(profile["readout"], profile["selected"], strict=True)) == weights["readout"].value_counts().to_dict()
    )
    for row in result.control_ranks.query("training_set == 'pathway'").itertuples():
        assert row.rank == 1 + (genes["score"] > row.score).sum()


def test_hits_and_their_reagents(by_lasso):
    result = by_lasso
    new = result.genes.query("training_set == 'pathway' and not in_training_set")["gene"].tolist()
    assert result.hits.query("not in_training_set")["gene"].tolist() == new[:3] + new[-3:]
    marked = result.hit_reagents.set_index("reagent")
    values = result.reagents.set_index("reagent")[result.weights["feature"][0]]
    assert len(marked) == 3 * len(result.hits)
    assert marked["reagent_rank"].tolist() == values.rank(ascending=False).loc[marked.index].tolist()


def test_replicates_are_averaged_before_ranking(screen, result):
    wells = result.wells.query("role == 'sample'")
    means = wells.groupby("reagent")["DNA feature 1"].mean()
    reagents = result.reagents.set_index("reagent")["DNA feature 1"]
    np.testing.assert_allclose(reagents.loc[means.index], means, atol=1e-6)
    assert (len(result.scores), len(result.controls), len(reagents)) == (56, 8, 56 * 3 + 32)


def test_plate_quality_equals_pandas(screen, result):
    feature, wells = "gH2AX feature 1", screen.wells.merge(screen.layout)
    row = result.plates.query("plate == 'P2-1' and feature == @feature").iloc[0]
    by_role = wells.query("plate == 'P2-1'").groupby("role")[feature]
    gap, spread = by_role.mean()["positive"] - by_role.mean()["negative"], by_role.std()[["positive", "negative"]]
    pairs = result.wells.query("role == 'sample'").pivot(index="reagent", columns="plate", values=feature)
    expected = [1 - 3 * spread.sum() / abs(gap), gap / np.hypot(*spread), pairs["P2-1"].corr(pairs["P2-2"])]
    np.testing.assert_allclose(row[["z_prime", "ssmd", "replicate_r"]].tolist(), expected, rtol=1e-5)


def test_normalising_by_controls_centres_them(screen):
    wells = mram(screen.wells, screen.layout, normalize="controls").wells
    np.testing.assert_allclose(
        wells.query("role == 'negative'").groupby("plate")["DNA feature 1"].median(), 0, atol=1e-6
    )


def folds_of(result, genes):
    place = pd.Series(result.wells.index).groupby(result.wells["gene"]).min()[result.scores["gene"]].to_numpy()
    groups = pd.DataFrame({"gene": result.scores["gene"], "role": "sample", "place": place})
    sets = match_sets({"set": genes}, groups, MramOptions(), torch.device("cpu"), Ledger())
    return sets.label[0].numpy(), sets.outer[0].numpy()


@pytest.mark.parametrize("name", ["pathway", "unrelated"])
def test_baselines_equal_a_loop_that_chooses_inside_each_fold(screen, result, name):
    label, fold = folds_of(result, screen.training[name])
    features, reagents = list(result.scores)[1:], result.reagents
    members = [np.flatnonzero(reagents["gene"] == gene) for gene in result.scores["gene"]]
    columns = [sign * reagents[feature].to_numpy() for sign in (1, -1) for feature in features]
    candidates = {
        "second_best": [[np.sort(column[own])[-2] for own in members] for column in columns],
        "rsa": [[np.float32(-twins.rsa(column, own)) for own in members] for column in columns],
        "driger": [sign * result.scores[feature] for sign in (1, -1) for feature in features],
        "quartile": [[column[own].mean() for own in members] for column in columns],
    }
    for method, scores in candidates.items():
        scores, areas = np.array(scores), []
        for held in (fold == at for at in range(6)):
            trained = np.array([roc_auc_score(label[~held], own[~held]) for own in scores]).round(9)
            chosen = scores[trained.argmax()]
            if method == "quartile":
                best = np.argsort(-trained.reshape(2, -1), kind="stable")[:, :3] + [[0], [len(features)]]
                three = scores[best[trained[best].sum(1).argmax()]]
                chosen = (three >= np.quantile(three, 0.75, axis=1)[:, None]).all(0)
            areas.append(roc_auc_score(label[held], chosen[held]))
        assert auc(result, method)[name] == pytest.approx(np.mean(areas), abs=1e-6), method


def test_left_out_auc_equals_fits_that_never_saw_the_fold(screen, device):
    penalty, genes = 0.02, screen.training["unrelated"]
    result = mram(screen.wells, screen.layout, genes, lambdas=penalty, rank_with="optimal", device=device)
    (label, fold), x = folds_of(result, genes), result.scores.iloc[:, 1:].to_numpy(float)
    scores = [
        x @ twins.lasso(x[fold != at], label[fold != at], np.ones((fold != at).sum()), penalty)[0] for at in range(6)
    ]
    areas = [roc_auc_score(label[fold == at], own[fold == at]) for at, own in enumerate(scores)]
    assert auc(result, "mram_optimal").item() == pytest.approx(np.mean(areas), abs=1e-6)
    ranks = [stats.rankdata(-own)[label & (fold == at)].item() for at, own in enumerate(scores)]
    found = result.genes.set_index("gene")["left_out_rank"][result.scores["gene"]].to_numpy()
    np.testing.assert_array_equal(found[label], np.take(ranks, fold[label]))
    assert np.isnan(found[~label]).all()


def test_row_order_blocks_device_and_other_sets_change_nothing(screen, result):
    wells, layout = (table.sample(frac=1, random_state=1) for table in (screen.wells, screen.layout))
    again = mram(wells, layout, screen.training, training_set="path*", device="cpu", block_mb=1)
    pd.testing.assert_frame_equal(again.scores, result.scores)
    pd.testing.assert_frame_equal(again.evaluation, result.evaluation[:7])
    pd.testing.assert_frame_equal(again.genes, result.genes[:56], atol=0.02)


def test_renaming_genes_changes_no_auc(screen, result):
    genes = result.scores["gene"]
    names = dict(zip(genes, np.random.default_rng(0).permutation(genes), strict=True))
    training = {name: [names[gene] for gene in members] for name, members in screen.training.items()}
    again = mram(screen.wells, screen.layout.replace({"gene": names}), training, device="cpu")
    np.testing.assert_allclose(again.evaluation["auc"], result.evaluation["auc"])


def test_the_discriminant_equals_one_solve_for_each_left_out_gene(screen, device):
    genes = screen.training["unrelated"]
    result = mram(screen.wells, screen.layout, genes, position=False, lambdas=9, device=device)
    reagents = result.reagents.query("role == 'sample'").set_index("gene").iloc[:, 3:].astype(float)
    x = (2 * np.arcsinh(reagents / 2)).groupby("gene").mean().to_numpy()
    x = x - x.mean(0)
    covariance = (x.T @ x / len(x) + np.mean(x**2) * np.eye(5)) / 2
    label, fold = folds_of(result, genes)
    whole = x @ np.linalg.solve(covariance, x[label].mean(0))
    by_gene = result.genes.set_index("gene").loc[result.scores["gene"]]
    np.testing.assert_allclose(by_gene["score"], whole / whole.std(ddof=1), atol=1e-4)
    without = [x @ np.linalg.solve(covariance, x[label & (fold != at)].mean(0)) for at in range(6)]
    areas = [roc_auc_score(label[fold == at], scores[fold == at]) for at, scores in enumerate(without)]
    np.testing.assert_allclose([auc(result).item(), result.sets["auc"].item()], np.mean(areas))
    listed = result.left_out.query("method == 'mram'").set_index("gene")["auc"]
    np.testing.assert_allclose(listed[result.scores["gene"][label]], np.take(areas, fold[label]))
    ranks = [stats.rankdata(-scores)[label & (fold == at)].item() for at, scores in enumerate(without)]
    np.testing.assert_array_equal(by_gene["left_out_rank"][label], np.take(ranks, fold[label]))


def test_of_many_sets_only_those_seen_have_their_lasso_nested(screen, result, monkeypatch):
    monkeypatch.setattr("hcs_torch.experiments.mram.method.analysis.MOST_NESTED", 1)
    monkeypatch.setattr("hcs_torch.experiments.mram.method.analysis.ROUNDS", 6)
    again = mram(screen.wells, screen.layout, screen.training, device="cpu")
    skipped = result.evaluation.eval("training_set == 'unrelated' and method in ['mram_optimal', 'mram_selective']")
    pd.testing.assert_series_equal(again.evaluation["auc"], result.evaluation["auc"].mask(skipped))


@pytest.mark.parametrize("limit", ["MOST_NESTED", "MOST_SCORES"])
def test_of_many_sets_or_scores_the_lasso_hides_genes_in_groups(screen, monkeypatch, limit):
    monkeypatch.setattr(f"hcs_torch.experiments.mram.method.analysis.{limit}", 0)
    monkeypatch.setattr("hcs_torch.experiments.mram.method.analysis.ROUNDS", 2)
    result = mram(screen.wells, screen.layout, screen.training["pathway"], lambdas=0.02, folds=2)
    (label, fold), x = folds_of(result, screen.training["pathway"]), result.scores.iloc[:, 1:].to_numpy(float)
    scores = [
        x @ twins.lasso(x[used], label[used], np.ones(used.sum()), 0.02)[0] for used in (fold % 2 > 0, fold % 2 < 1)
    ]
    areas = [roc_auc_score(label[fold == at], scores[at % 2][fold == at]) for at in range(6)]
    assert auc(result, "mram_optimal").item() == pytest.approx(np.mean(areas), abs=1e-6)


def test_sets_with_the_same_screened_genes_get_the_same_tables(screen, result):
    pathway, unrelated = screen.training.values()
    again = mram(screen.wells, screen.layout, {"a": unrelated, "b": ["ABSENT", *unrelated], "c": pathway}, device="cpu")
    np.testing.assert_allclose(auc(again), auc(result)[["unrelated", "unrelated", "pathway"]])
    features = result.models.set_index("training_set")["features"]
    assert again.models["features"].tolist() == features[["unrelated", "unrelated", "pathway"]].tolist()


def test_controls_as_negatives(screen):
    result = mram(
        screen.wells, screen.layout, screen.training["pathway"], negatives="controls", class_weight="balanced"
    )
    assert result.models["negatives"].tolist() == [4, 4]
    assert result.control_ranks.groupby("role")["in_training"].all().to_dict() == {"negative": True, "positive": False}
    assert len(result.genes) == 56
    assert auc(result).item() > 0.8


def test_doubling_the_positives_raises_the_intercept(screen):
    plain, doubled = (
        mram(
            screen.wells,
            screen.layout,
            screen.training["pathway"],
            lambdas=9,
            evaluate=False,
            class_weight=weight,
            rank_with="optimal",
        )
        for weight in ("none", "double")
    )
    assert doubled.models["intercept"][0] - plain.models["intercept"][0] == pytest.approx(np.log(2), abs=1e-5)
    assert plain.genes.empty
    assert [entry.items for entry in plain.ledger.left_out if entry.kind == "ranking"] == [["training"]]


def test_a_group_a_plate(screen):
    result = mram(screen.wells, screen.layout, screen.training["pathway"], group="plate", rank_with="selective")
    assert (
        len(result.genes)
        == len(result.scores)
        == len(screen.layout.query("role == 'sample'").groupby(["plate", "gene"]))
    )
    assert set(result.genes["model"]) == {"selective"}
    assert auc(result).item() > 0.8


def test_sets_ignore_case_and_report_what_is_missing(screen):
    training = {"lower": [*map(str.lower, screen.training["pathway"]), "NOSUCH"], "tiny": ["GENE01"]}
    result = mram(screen.wells, screen.layout, training, evaluate=False)
    assert result.models["positives"].tolist() == [6, 6]
    listed = {entry.kind: entry.items for entry in result.ledger.left_out}
    assert (listed["training gene"], listed["gene set"]) == (["lower: NOSUCH"], ["tiny"])


def test_readouts_and_repeated_features(screen):
    wells = screen.wells.assign(mirror=-screen.wells["gH2AX feature 1"])
    result = mram(
        wells,
        screen.layout,
        screen.training["pathway"],
        readouts={"gH2AX*": "damage"},
        evaluate=False,
    )
    assert result.profiles.query("model == 'optimal'")[["readout", "available"]].values.tolist() == [
        ["damage", 2],
        ["other", 3],
    ]
    assert result.scores["mirror"].tolist() == (-result.scores["gH2AX feature 1"]).tolist()


@pytest.mark.parametrize(
    "settings", [{"normalize": "bscore", "weighting": "score"}, {"group": "plate", "class_weight": "double"}]
)
def test_every_tensor_takes_its_device_from_the_input(screen, result, settings, no_stray_tensors):
    found = mram(screen.wells, screen.layout, screen.training["pathway"], device="cpu", draws=100, **settings)
    assert auc(found).item() > 0.7
