"""Classification, tuning and maps, and each of rScudo's faults."""

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, scudo
from hcs_torch.experiments.scudo.method import maps, tuning
from hcs_torch.experiments.scudo.simulate import patients


def scores(table):
    return table.filter(like="score_").to_numpy()


def left_out(result):
    return {entry.reason: entry.items for entry in result.ledger.left_out}


def test_the_demo_finds_its_planted_truth(device):
    result = scudo(device=device)
    assert result.evaluation["accuracy"].min() > 0.9
    assert {"disease 1", "disease 2"} <= set(result.test.clusters["name"])


@pytest.mark.parametrize("settings", [{}, {"centre": "train", "parametric": True}, {"mode": "network", "depth": 2}])
def test_every_device_gives_the_same_answer(cohort, device, settings):
    ours, on_cpu = (scudo(cohort.train, cohort.labels, cohort.test, **settings, device=on) for on in (device, "cpu"))
    for name, table in on_cpu.tables().items():
        pd.testing.assert_frame_equal(ours.tables()[name], table, rtol=1e-7, atol=2e-3 if "samples" in name else 1e-11)


def test_no_tensor_strays_from_the_device(cohort, device, no_stray_tensors):
    result = scudo(cohort.train, cohort.labels, cohort.test[1:], centre="own", mode="complete", device=device)
    assert result.evaluation["accuracy"].min() > 0.9


@pytest.mark.parametrize("settings", [{}, {"centre": "train"}, {"mode": "network"}])
def test_a_prediction_ignores_the_other_test_samples(cohort, quick, settings):
    result = scudo(cohort.train, cohort.labels, cohort.test, **quick, **settings)
    for rows in [*result.predictions.groupby("group").indices.values(), [0], [7]]:
        apart = scudo(cohort.test.iloc[:, rows], model=result)
        np.testing.assert_allclose(scores(apart.predictions), scores(result.predictions)[rows], rtol=0, atol=2e-12)


def test_a_prediction_ignores_the_samples_name(cohort, quick):
    named = scudo(cohort.train, cohort.labels, cohort.test, **quick)
    namesakes = scudo(cohort.train, cohort.labels, cohort.test.set_axis(cohort.train.columns[:12], axis=1), **quick)
    np.testing.assert_array_equal(scores(namesakes.predictions), scores(named.predictions))
    assert namesakes.evaluation.empty  # nor is it scored by its namesake's label


def test_test_labels_only_score(cohort, quick):
    settings = {**quick, "centre": "own", "grouped_centre": True}
    truth = cohort.labels["group"][30:].tolist()
    right, wrong = (
        scudo(cohort.train, cohort.labels[:30], cohort.test, test_labels=labels, **settings)
        for labels in (truth, truth[1:] + truth[:1])
    )
    np.testing.assert_array_equal(scores(right.predictions), scores(wrong.predictions))
    pd.testing.assert_frame_equal(right.test.distances, wrong.test.distances)
    assert right.evaluation.loc[0, "accuracy"] == 1 > wrong.evaluation.loc[0, "accuracy"]


@pytest.mark.parametrize("centre", ["none", "train", "own"])
def test_the_test_map_inherits_the_centring(cohort, quick, centre):
    result = scudo(cohort.train, cohort.labels, cohort.train, centre=centre, **quick)
    pd.testing.assert_frame_equal(result.test.distances, result.distances)


def test_grouped_centring_weighs_groups_alike(cohort, quick):
    train = cohort.train.iloc[:, :23].astype(float)
    model = scudo(train, cohort.labels, centre="train", grouped_centre=True, **quick).model
    expected = train.T.groupby(cohort.labels["group"][:23].to_numpy()).mean().mean()[model.genes]
    np.testing.assert_allclose(model.centre.means[0].cpu(), expected)


def test_noise_parts_on_the_training_map_but_is_cross_validated_at_chance():
    rng, group = np.random.default_rng(0), np.arange(40) % 2
    runs = [scudo(pd.DataFrame(rng.normal(size=(2000, 40))), group, n_up=[10, 25], alpha=[0.03, 0.1]) for _ in range(8)]
    assert np.mean([run.clusters["votes"].sum() / 40 for run in runs]) > 0.9
    nested = np.mean([run.evaluation.loc[0, "accuracy"] for run in runs])
    assert 0.42 < nested < 0.58
    assert nested < np.mean([run.tuning["accuracy"].max() for run in runs])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"centre": "train", "adjust": "bh", "parametric": True},
        {"centre": "own", "mode": "network", "alpha": 0.6, "n_up": 9},
        {"mode": "network", "folds": 3},
        {"level_groups": True, "alpha": 0.6, "n_up": 9},
    ],
)
def test_cross_validation_equals_a_run_for_each_fold(settings, monkeypatch):
    monkeypatch.setattr(tuning, "FITS_BYTES", 200_000)
    cohort, grid = patients(genes=200, train=29, test=0, moved=50), {"alpha": [0.2, 0.6], "n_up": [4, 9], "n_down": 6}
    settings = grid | settings
    folds = scudo(cohort.train, cohort.labels, **settings).cross_validation
    labels = folds[["sample", "group", "fold"]]
    for fold in (1, 3):
        out = (folds["fold"] == fold).to_numpy()
        alone = scudo(
            cohort.train.loc[:, ~out],
            labels,
            cohort.train.loc[:, out],
            fold_by="fold",
            evaluate=False,
            **settings,
        )
        np.testing.assert_allclose(scores(folds)[out], scores(alone.predictions), rtol=0, atol=2e-12)


def unlike_groups(sizes, spreads):
    """Training and test samples of groups that differ a little in a third of their genes, and in their noise."""
    rng, groups = np.random.default_rng(0), np.arange(len(sizes))
    group = np.concatenate([groups.repeat(sizes), groups.repeat(20)])
    levels = rng.normal(8, 1.5, 400) + rng.choice([-0.45, 0, 0.45], (len(sizes), 400), p=[0.1, 0.8, 0.1])
    values = pd.DataFrame((levels[group] + rng.normal(0, np.take(spreads, group)[:, None], (len(group), 400))).T)
    labels = pd.DataFrame({"sample": values.columns, "group": [f"group {number}" for number in group]})
    return values.iloc[:, : sum(sizes)], labels, values.iloc[:, sum(sizes) :]


@pytest.mark.parametrize(
    ("sizes", "spreads", "settings"),
    [
        ((25, 25), (0.3, 0.8), {}),
        ((50, 10), (0.3, 0.8), {"alpha": 0.05, "n_up": 12, "evaluate": False}),
        ((10, 50), (0.2, 0.9), {}),
        ((30, 15, 10), (0.2, 0.5, 0.8), {}),
        ((120, 80), (0.3, 0.9), {"cv_samples": 40}),
    ],
)
def test_a_tight_group_does_not_take_a_diverse_ones_samples(sizes, spreads, settings):
    plain, result = (
        scudo(*unlike_groups(sizes, spreads), mode="similarity", level_groups=level, **settings)
        for level in (False, None)
    )
    assert plain.evaluation["balanced_accuracy"].iloc[-1] < 0.8
    assert result.evaluation["balanced_accuracy"].min() > 0.9


@pytest.mark.parametrize(("sizes", "spreads"), [((25, 25), (0.3, 0.8)), ((10, 50), (0.2, 0.9)), ((50, 10), (0.3, 0.8))])
def test_the_default_needs_no_levelling(sizes, spreads):
    assert scudo(*unlike_groups(sizes, spreads)).evaluation["balanced_accuracy"].iloc[-1] > 0.85


def test_groups_of_like_spread_are_levelled_only_on_request(cohort, quick):
    assert not scudo(cohort.train, cohort.labels, **quick).model.lifts.any()
    assert scudo(cohort.train, cohort.labels, level_groups=True, **quick).model.lifts.any()


def test_a_saved_model_keeps_its_levelling(tmp_path, device):
    train, labels, test = unlike_groups((25, 25), (0.3, 0.8))
    result = scudo(train, labels, test, alpha=0.05, n_up=12, out=tmp_path / "run", report=False, device=device)
    alone = scudo(test.iloc[:, [-1]], model=tmp_path / "run", device=device).predictions
    assert result.model.lifts.any()
    np.testing.assert_allclose(scores(alone), scores(result.predictions)[-1:], rtol=0, atol=2e-12)


def test_gene_order_gene_names_and_blocks_change_nothing():
    train, labels, test = unlike_groups((15, 10), (0.3, 0.8))
    expected = scudo(train, labels, test)
    shuffled = (
        part.sample(frac=1, random_state=seed).rename(index="g{}".format) for seed, part in enumerate([train, test])
    )
    result = scudo(next(shuffled), labels, next(shuffled), block_mb=1)
    for name in ("predictions", "cross_validation", "tuning", "distances", "edges", "clusters"):
        pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), obj=name)


def test_lists_make_a_full_grid_in_every_mode(cohort):
    for mode in ("similarity", "complete", "network"):
        grid = scudo(cohort.train, cohort.labels, alpha=[0.1, 1], n_up=[5, 9], n_down=[3, 500], mode=mode).tuning
        assert grid[["alpha", "n_up", "n_down"]].to_numpy().tolist() == [[0.1, 5, 3], [0.1, 9, 3], [1, 5, 3], [1, 9, 3]]
        assert grid.loc[grid["chosen"], "accuracy"].tolist() == [grid["accuracy"].max()]


@pytest.mark.parametrize("batches", [2, 3, 9])
def test_folds_keep_batches_whole(cohort, batches):
    labels = cohort.labels.assign(Site=np.arange(42) % batches)
    folds = scudo(cohort.train, labels, fold_by="site").cross_validation
    assert folds["fold"].nunique() == min(batches, 5)
    assert folds.groupby("batch")["fold"].nunique().eq(1).all()


def test_batches_that_are_the_groups_predict_nothing(cohort):
    labels = cohort.labels[cohort.labels["group"] != "healthy"].assign(batch=lambda table: table["group"])
    result = scudo(cohort.train, labels, fold_by="batch")
    assert result.evaluation.loc[0, "right"] == 0
    assert any("20 samples cannot be predicted" in note for note in result.ledger.notes)


def test_no_fold_is_centred_on_one_sample(cohort):
    result = scudo(cohort.train, cohort.labels, folds=100, centre="own", alpha=0.05, n_up=12)
    assert result.cross_validation.groupby("fold")["group"].nunique().eq(3).all()
    assert result.evaluation.loc[0, "accuracy"] > 0.9


def test_training_means_are_not_taken_from_another_scale(cohort, quick):
    with pytest.raises(InputError, match="do not look log"):
        scudo(cohort.train, cohort.labels, 2**cohort.test, centre="train", **quick)


def test_the_smallest_study(cohort):
    labels = cohort.labels[:30].groupby("group").head(2)
    assert len(scudo(cohort.train[labels["sample"]], labels, alpha=1).cross_validation) == 6


def test_leaving_out_one_sample_at_a_time(cohort):
    result = scudo(cohort.train, cohort.labels, folds=100)
    assert sorted(result.cross_validation["fold"]) == list(range(1, 31))
    assert result.evaluation.loc[0, "accuracy"] > 0.9


def test_a_large_cohort_is_sampled_and_says_so(cohort, monkeypatch):
    monkeypatch.setattr(maps, "LANDMARKS", 40)
    many = patients(genes=240, train=120, test=0, moved=40, effect=5)
    result = scudo(many.train, many.labels, cv_samples=45, centre="train")
    assert result.cross_validation["group"].value_counts().tolist() == [15, 15, 15]
    assert "45 of the 120" in " ".join(result.ledger.notes)
    assert (result.samples["cluster_name"] == result.samples["group"]).mean() > 0.95


def test_constant_and_all_zero_genes_are_dropped_and_counted(cohort, quick):
    linear = 2**cohort.train
    padded = pd.concat([linear, pd.DataFrame([[0.0] * 30, [5.0] * 30], ["zero", "five"], linear.columns)])
    clean, result = (scudo(values, cohort.labels, centre="train", **quick) for values in (linear, padded))
    assert left_out(result) == {"the same in every training sample": ["zero", "five"]}
    pd.testing.assert_frame_equal(result.signatures, clean.signatures)


def test_no_gene_is_divided_by_a_negative_mean(cohort, quick):
    linear, gene = 2**cohort.train, cohort.planted["disease 1_UP"][0]
    linear.loc[gene] -= 1e6
    result = scudo(linear, cohort.labels, centre="train", **quick)
    assert left_out(result) == {"its mean is not positive, so it cannot be divided by": [gene]}
    assert gene in scudo(linear, cohort.labels, **quick).features["gene"].tolist()


def test_a_repeated_gene_renames_nothing(cohort, quick):
    train, test = (part.rename(index=lambda gene: f"{gene[4:]}_s_at") for part in (cohort.train, cohort.test))
    clean = scudo(train, cohort.labels, test, **quick)
    result = scudo(pd.concat([train, train[:1]]), cohort.labels, test[::-1], **quick)
    pd.testing.assert_frame_equal(result.predictions, clean.predictions)
    assert "several rows for 1 gene (001_s_at)" in result.ledger.notes[0]


def test_the_order_of_the_training_samples_does_not_matter(cohort, quick):
    ahead, back = (
        scudo(train, cohort.labels, cohort.test, mode="network", depth=2, **quick).predictions
        for train in (cohort.train, cohort.train.iloc[:, ::-1])
    )
    np.testing.assert_allclose(scores(ahead), scores(back), rtol=0, atol=2e-12)
    with pytest.raises(InputError, match="give 1 or 2"):
        scudo(depth=3)


def test_there_is_no_distance_function_to_ignore():
    with pytest.raises(InputError, match="there is no key 'distFun'"):
        scudo(distFun=max)


def test_a_samples_scale_does_not_matter(cohort, quick):
    plain, warped = (scudo(cohort.train, cohort.labels, test, **quick) for test in (cohort.test, 2**cohort.test))
    pd.testing.assert_frame_equal(plain.predictions, warped.predictions)


def test_gaps_are_filled_and_failed_samples_left_out(cohort, quick):
    rng = np.random.default_rng(0)
    train, test = (part.mask(rng.random(part.shape) < 0.03) for part in (cohort.train, cohort.test))
    train.iloc[0, :9] = train.iloc[5:, 1] = test.iloc[100:, 2] = np.nan
    train.iloc[7, 7], train.iloc[:, 3] = -np.inf, 0
    result = scudo(train, cohort.labels, test.drop(cohort.planted["disease 1_UP"][0]), alpha=0.01, n_up=15)
    assert sorted(left_out(result).values()) == [
        ["GENE001"],
        cohort.planted["disease 1_UP"][:1],
        ["P02"],
        ["P04"],
        ["P33"],
    ]
    clean = scudo(cohort.train.drop(columns=["P02", "P04"]), cohort.labels, cohort.test, alpha=0.01, n_up=15)
    assert result.predictions["predicted"][2] == ""
    np.testing.assert_allclose(scores(result.predictions.drop(2)), scores(clean.predictions.drop(2)), atol=0.015)
    assert result.distances.notna().all(axis=None)


def test_signatures_that_end_in_a_tie_fail_their_check(cohort):
    for values, status in ((cohort.train.clip(lower=7.5), "fail"), (cohort.train, "pass")):
        assert scudo(values, n_up=12).checks.set_index("name")["status"]["Ties in signatures"] == status


def test_without_labels_there_is_a_map_and_clusters(cohort):
    result = scudo(cohort.train, centre="train")
    assert (result.setting, result.model, len(result.edges)) == ((1, 60, 60), None, 109)
    assert pd.crosstab(result.samples["cluster"], cohort.labels["group"][:30]).max(axis=1).sum() == 30
    assert list(result.consensus)[2:] == ["cluster 1", "cluster 2", "cluster 3"]


def test_known_samples_name_the_clusters(cohort):
    labels = cohort.labels[:30]
    result = scudo(cohort.train, centre="train", known=labels.groupby("group").head(2))
    assert result.samples["cluster_name"].tolist() == labels["group"].tolist()
    assert result.clusters[["votes", "named_by"]].to_numpy().tolist() == [[2, "known samples"]] * 3
    two = scudo(cohort.train, centre="train", known=labels.groupby("group").head(1)[:2])
    assert sorted(two.clusters["named_by"]) == ["known samples", "known samples", "nearest known samples"]


def test_a_cluster_without_a_majority_is_mixed(cohort):
    first, second = cohort.labels.query("group == 'healthy'")["sample"][:2]
    clusters = scudo(cohort.train, centre="train", known={first: "a", second: "b"}).clusters
    assert clusters.query("named_by == 'known samples'")["name"].tolist() == ["mixed"]


def test_disease_genes_name_the_clusters(cohort):
    truth = cohort.labels["group"][:30]
    named = scudo(cohort.train, centre="train", disease_genes=cohort.planted).samples["cluster_name"]
    assert named.tolist() == truth.replace("healthy", "none of the sets").tolist()
    symbols = cohort.train.reset_index().rename(columns={"gene": "Symbol"}).rename(index="probe{}".format)
    result = scudo(symbols, centre="train", disease_genes=[*map(str.lower, cohort.planted["disease 2_UP"]), "TP53"])
    assert result.samples["cluster_name"].tolist() == np.where(truth == "disease 2", "disease", "not disease").tolist()
    assert left_out(result) == {"not in the matrix": ["TP53"]}
