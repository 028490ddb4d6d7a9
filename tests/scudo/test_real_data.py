"""Against rScudo's own outputs, and on real cohorts."""

import numpy as np
import pandas as pd
import pytest
import torch

from hcs_torch import InputError, scudo
from hcs_torch.ops.signatures.group_tests import group_p_values

ALL = ("all_bcrabl_train.tsv.gz", "all_bcrabl_labels.tsv")
GEO = ("GSE285754_series_matrix.txt.gz", "GSE285754_labels.tsv")
RSCUDO = {"centre": "own", "evaluate": False}
MODES = {
    "network": {"mode": "network"},
    "complete": {"mode": "complete"},
    "network_unweighted": {"mode": "network", "weighted": False},
    "network_depth2": {"mode": "network", "depth": 2, "beta": 0.5},
    "complete_nofc": {"mode": "complete", "centre": "none"},
}


@pytest.fixture(scope="module")
def folder(data):
    return data / "expression"


def table(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def matrix(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.fixture(scope="module")
def leukaemia(folder):
    return matrix(folder / ALL[0]), table(folder / ALL[1]), matrix(folder / "all_bcrabl_test.tsv.gz")


@pytest.fixture(scope="module")
def bladder(folder):
    return matrix(folder / "bladder.tsv.gz"), table(folder / "bladder_labels.tsv")


def assert_same_map(ours, prefix):
    for name in ("signatures", "consensus"):
        theirs = table(f"{prefix}{name}.tsv.gz")
        assert list(getattr(ours, name)) == list(theirs)
        assert getattr(ours, name).astype(str).to_numpy().tolist() == theirs.to_numpy().tolist()
    distances, edges = table(f"{prefix}distances.tsv.gz"), table(f"{prefix}edges.tsv.gz")
    assert list(ours.distances) == list(distances)
    np.testing.assert_allclose(ours.distances.iloc[:, 1:], distances.iloc[:, 1:].astype(float), rtol=0, atol=1e-9)
    assert ours.edges[["source", "target"]].to_numpy().tolist() == edges[["from", "to"]].to_numpy().tolist()
    np.testing.assert_allclose(ours.edges["distance"], edges["distance"].astype(float), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("prefix", "files", "settings"),
    [
        ("all_bcrabl/train_", ALL, {"n_up": 100, "alpha": 0.05}),
        (
            "bladder/all_",
            ("bladder.tsv.gz", "bladder_labels.tsv"),
            {"n_up": 250, "n_down": 150, "alpha": 0.01, "adjust": "BH"},
        ),
        ("GSE285754/fc_", GEO, {"n_up": 20, "alpha": 0.1}),
        ("GSE285754/nofc_", GEO, {"n_up": 20, "alpha": 0.1, "centre": "none"}),
        ("GSE285754/anova_", GEO, {"n_up": 5, "alpha": 0.01, "parametric": True}),
        ("leukemia/nofc_", ("Leukemia_hgu95av2.gct.gz", "Leukemia.cls"), {"n_up": 50, "alpha": 0.01, "centre": "none"}),
    ],
)
def test_training_equals_rscudo(folder, device, prefix, files, settings):
    result = scudo(*(folder / name for name in files), **RSCUDO | settings, device=device)
    features = table(folder / "rscudo" / f"{prefix.replace('GSE285754/nofc', 'GSE285754/fc')}features.tsv.gz")
    assert result.features["gene"].tolist() == features["probe"].tolist()
    assert_same_map(result.train, folder / "rscudo" / prefix)


def test_p_values_equal_rs(folder, leukaemia, device):
    train, labels, _ = leukaemia
    theirs = matrix(folder / "rscudo/all_bcrabl/train_pvalues.tsv.gz")
    group = torch.tensor((labels.set_index("sample")["group"][train.columns] == "NEG").to_numpy(int), device=device)
    values, everyone = torch.tensor(train.to_numpy().T, device=device), torch.arange(53, device=device)[None]
    for name, parametric in (("wilcoxon", False), ("welch", True)):
        np.testing.assert_allclose(group_p_values(values, group, everyone, parametric)[0].cpu(), theirs[name], 2e-7)


def assert_same_predictions(result, path, mode):
    theirs = table(path).query("mode == @mode")
    assert result.predictions["sample"].tolist() == theirs["sample"].tolist()
    assert result.predictions["predicted"].tolist() == theirs["predicted"].replace("NA", "").tolist()
    scores = theirs.filter(like="score_").astype(float)
    np.testing.assert_allclose(result.predictions[list(scores)], scores, rtol=0, atol=1e-9)


@pytest.mark.parametrize("mode", MODES)
def test_the_test_set_equals_rscudo(folder, leukaemia, device, mode):
    result = scudo(*leukaemia, n_up=100, alpha=0.05, **RSCUDO | MODES[mode], device=device)
    assert_same_predictions(result, folder / "rscudo/all_bcrabl/predictions.tsv", mode)
    if mode in ("network", "complete"):
        assert_same_map(result.test, folder / "rscudo/all_bcrabl/test_")
        theirs = matrix(folder / "rscudo/all_bcrabl/improver_metrics.tsv").loc[mode]
        np.testing.assert_allclose(result.evaluation.iloc[0][theirs.index.str.lower()].astype(float), theirs, atol=1e-9)


@pytest.mark.parametrize("mode", ["network", "complete", "complete_nofc"])
def test_predictions_across_batches_equal_rscudo(folder, bladder, device, mode):
    values, labels = bladder
    seen = labels["batch"].isin(["2", "4"]).to_numpy()
    settings = RSCUDO | MODES[mode] | {"n_up": 250, "alpha": 0.01, "device": device}
    result = scudo(values.loc[:, seen], labels, values.loc[:, ~seen], **settings)
    assert_same_predictions(result, folder / "rscudo/bladder/crossbatch_predictions.tsv", mode)


def test_bladder_leaving_out_each_batch(bladder):
    values, labels = bladder
    assert scudo(values, labels, fold_by="batch").evaluation.loc[0, "right"] >= 48
    parts = [(labels["batch"] == batch).to_numpy() for batch in labels["batch"].unique()]
    runs = [scudo(values.loc[:, ~out], labels, values.loc[:, out], evaluate=False) for out in parts]
    assert sum(run.evaluation.loc[0, "right"] for run in runs) >= 48


def test_all_samples_together_by_class_and_alone(leukaemia):
    train, labels, test = leukaemia
    result = scudo(train, labels, test, evaluate=False)
    together = result.predictions.set_index("sample")
    assert result.evaluation.loc[0, "right"] >= 20
    for names in [*together.groupby("group").groups.values(), *([name] for name in test.columns[::6])]:
        apart = scudo(test[names], model=result).predictions.set_index("sample")
        pd.testing.assert_frame_equal(apart, together.loc[names, list(apart)], rtol=0, atol=1e-11)


def test_shuffled_labels_are_at_chance(leukaemia):
    train, labels, _ = leukaemia
    groups = labels.set_index("sample")["group"][train.columns]
    runs = [scudo(train[::4], np.random.default_rng(seed).permutation(groups)) for seed in range(6)]
    assert 0.4 < np.mean([run.evaluation.loc[0, "accuracy"] for run in runs]) < 0.58


def test_an_empty_series_matrix(folder):
    with pytest.raises(InputError, match=r"table is empty.*supplementary"):
        scudo(folder / "GSE99709_series_matrix.txt.gz")


def test_groups_from_the_files_own_annotations(folder):
    result = scudo(folder / "tiny_v13.gct", columns={"group": "condition"}, alpha=1)
    assert result.model.groups == ["BMDM, IFNg+LPS", "BMDM, LPS"]
    assert result.distances.shape == (7, 8)
    assert len(scudo(folder / GEO[0], columns={"group": "strain"}, evaluate=False).model.groups) == 2
