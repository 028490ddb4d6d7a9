"""The default classifier, its confidence, the samples that it rejects, and the checks."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from hcs_torch import InputError, scudo
from hcs_torch.experiments.scudo.method import panels
from hcs_torch.experiments.scudo.method.model import ScudoModel
from hcs_torch.experiments.scudo.simulate import patients
from hcs_torch.ops.signatures import markers, ridge

GENES = 600


class Population:
    """Patients of several kinds, each of which raises 30 genes of its own."""

    def __init__(self, seed=0, genes=GENES):
        self.rng = np.random.default_rng(seed)
        self.usual, self.raised = self.rng.normal(8, 1, genes), self.rng.permutation(genes).reshape(-1, 30)

    def draw(self, name, count, kind, effect=2.0, noise=0.5):
        values = self.usual[:, None] + self.rng.normal(0, noise, (len(self.usual), count))
        values[self.raised[kind]] += effect
        return pd.DataFrame(values, columns=[f"{name}{number:03}" for number in range(count)])

    def cohort(self, count, effect=2.0, noise=0.5, tag=""):
        return pd.concat([self.draw(name + tag, count, kind, effect, noise) for kind, name in enumerate("AB")], axis=1)


def groups(*frames):
    return {name: name[0] for frame in frames for name in frame}


def statuses(result):
    return dict(result.checks[["name", "status"]].to_numpy())


@pytest.fixture(scope="module")
def study():
    people = Population()
    train = people.cohort(20)
    new = {
        "sound": people.draw("", 6, 0),
        "rescaled": 100 * 2 ** people.draw("", 6, 0),
        "batch": people.draw("", 6, 0) + people.rng.normal(0, 0.4, (GENES, 1)),
        "third": people.draw("", 6, 2),
        "shifted": people.draw("", 6, 0).apply(np.roll, shift=1),
        "noise": pd.DataFrame(people.rng.normal(size=(GENES, 6))),
    }
    return train, groups(train), pd.concat([part.add_prefix(f"{kind}_") for kind, part in new.items()], axis=1)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.01, "n_up": 15}])
def test_only_samples_of_a_known_group_get_one(study, device, settings):
    result = scudo(*study, device=device, **settings)
    calls = result.predictions
    assert calls["predicted"].tolist() == ["A"] * 18 + [""] * 18
    assert (calls["status"] == "unlike").equals(calls["predicted"] == "")
    assert (calls["status"][:12] == "sure").sum() >= 9
    assert (calls["reason"] == "").equals(calls["status"] == "sure")
    assert calls["reason"][24:30].str.contains("neighbouring rows").all()
    assert statuses(result)["New samples like the training set"] == "warn"


def test_a_shift_is_found_where_neighbouring_rows_are_alike():
    people = Population()
    people.usual = np.sort(people.usual) * 2 + people.rng.normal(0, 0.8, GENES)
    train, test = people.cohort(15, noise=0.3), people.draw("x", 4, 0, noise=0.3)
    calls = scudo(train, groups(train), pd.concat([test, test.shift(-1).add_prefix("up ")], axis=1)).predictions
    assert calls["predicted"].tolist() == ["A"] * 4 + [""] * 4


def test_rscudos_rules_call_every_sample_but_doubt_the_strange(study):
    result = scudo(*study, mode="complete", alpha=0.01, n_up=15)
    assert result.predictions["predicted"].all()
    assert set(result.predictions["status"][18:]) == {"doubtful"}
    assert "18 of 36" in result.checks.set_index("name")["detail"]["New samples like the training set"]


def test_a_saved_model_says_the_same_of_one_sample_on_any_scale(study, tmp_path, device):
    together = scudo(*study, out=tmp_path, report=False, device=device).predictions
    for row in (0, 13, 19, 25, 31):
        alone = scudo(np.exp(study[2].iloc[:, [row]]), model=tmp_path, device=device).predictions
        pd.testing.assert_frame_equal(alone, together.iloc[[row]].reset_index(drop=True), rtol=0, atol=1e-9)


def test_the_models_own_genes_are_enough(study):
    result = scudo(*study)
    calls = scudo(study[2].rename(index=str).loc[result.model.genes], model=result).predictions
    assert calls["predicted"][:18].tolist() == ["A"] * 18
    assert set(calls["status"][24:]) == {"unlike"}
    assert statuses(scudo(study[2][GENES // 10 :], model=result))["Genes matched"] == "warn"


def test_another_rule_has_no_confidence_and_the_markers_no_alpha(study):
    result = scudo(*study)
    calls = scudo(study[2], model=result, mode="similarity").predictions
    assert calls["confidence"][:18].isna().all()
    assert calls["status"].tolist() == ["doubtful"] * 18 + ["unlike"] * 18
    with pytest.raises(InputError, match="has its own marker genes"):
        scudo(study[2], model=result, alpha=0.1)
    with pytest.raises(InputError, match="mode=learned selects its own genes; drop alpha"):
        scudo(mode="learned", alpha=0.1)


def test_confidence_is_calibrated():
    calls = []
    for people in map(Population, range(5)):
        train, test = people.cohort(40, 0.3), people.cohort(100, 0.3, tag="new")
        calls.append(scudo(train, groups(train, test), test).predictions)
    calls = pd.concat(calls)
    assert (calls["status"] == "unlike").mean() < 0.02
    right = calls["predicted"] == calls["group"]
    for band in (calls["confidence"].between(0.5, 0.8), calls["confidence"] > 0.8):
        assert band.mean() > 0.15
        assert right[band].mean() == pytest.approx(calls["confidence"][band].mean(), abs=0.06)
    assert right[calls["status"] == "sure"].mean() > 0.93


def test_many_weak_genes_get_a_wider_panel():
    cohort = patients(genes=3000, train=160, test=60, moved=900, effect=0.6, groups=2)
    result = scudo(cohort.train, cohort.labels, cohort.test)
    assert result.tuning.query("chosen")["genes"].item() == len(result.features) > 200
    assert result.evaluation["accuracy"].min() > 0.9


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1, "n_up": [5, 10]}, {"fold_by": "run"}])
def test_duplicates_do_not_predict_each_other(settings):
    people = Population()
    once = people.cohort(15, 0, noise=1)
    twice = pd.concat([(once + people.rng.normal(0, 0.3, once.shape)).add_suffix(run) for run in "ab"], axis=1)
    labels = pd.DataFrame({"sample": twice.columns, "group": twice.columns.str[0], "run": np.arange(60) % 4})
    result = scudo(twice, labels, **settings)
    folds = result.cross_validation
    assert folds.groupby(folds["sample"].str[:-1])["fold"].nunique().max() == 1 + ("fold_by" in settings)
    assert result.evaluation.loc[0, "accuracy"] < 0.72
    assert statuses(result)["Duplicate samples"] == "warn"


@pytest.mark.parametrize(("runs", "noise", "batch"), [("ab", 0.7, 0), ("abc", 0.6, 0), ("ab", 0.3, 1.5)])
def test_noisy_repeats_and_repeats_in_other_batches_share_a_fold(runs, noise, batch):
    people = Population()
    once, normal = people.cohort(10, 0, noise=1), people.rng.normal
    measured = [(once + normal(0, noise, once.shape) + normal(0, batch, (GENES, 1))).add_suffix(run) for run in runs]
    folds = scudo(pd.concat(measured, axis=1), groups(*measured)).cross_validation
    assert folds.groupby(folds["sample"].str[:-1])["fold"].nunique().max() == 1


def test_repeats_count_once_against_chance():
    once = Population().cohort(3)
    result = scudo(repeats := pd.concat([once.add_suffix(run) for run in "abcd"], axis=1), groups(repeats))
    assert result.evaluation.loc[0, "accuracy"] == 1
    assert statuses(result)["Accuracy against chance"] == "warn"


@pytest.mark.parametrize("evaluate", [True, False])
def test_always_naming_the_larger_group_is_never_sure(evaluate, tmp_path):
    people = Population()
    train, test = pd.concat([people.draw("A", 56, 0, 0), people.draw("B", 4, 0, 0)], axis=1), people.cohort(20, 0)
    scudo(train, groups(train), evaluate=evaluate, out=tmp_path, report=False)
    calls = scudo(test, model=tmp_path).predictions
    assert "sure" not in set(calls["status"])
    assert calls["reason"].str.contains("no better than guessing").any()


@pytest.mark.parametrize("odd", [["noise_0"], ["noise_0", "noise_1", "shifted_000", "noise_2"]])
def test_failed_training_samples_do_not_let_strangers_pass(study, odd):
    train = study[0].join(study[2][odd].add_prefix("A "))
    result = scudo(train, groups(train), study[2].drop(columns=odd))
    assert result.predictions["predicted"].tolist() == ["A"] * 18 + [""] * (18 - len(odd))
    assert statuses(result)["Outlying training samples"] == "warn"


def test_a_diverse_small_group_has_its_own_limit():
    people = Population()
    train = people.draw("A", 50, 0).join(people.draw("B", 6, 1, noise=1.1))
    test = pd.concat([people.draw("b", 20, 1, noise=1.1), people.draw("c", 20, 2)], axis=1)
    calls = scudo(train, groups(train), test).predictions
    assert (calls["predicted"][:20] == "B").sum() >= 19
    assert not (calls[20:].eval("predicted == 'A' and status == 'sure'")).any()


def test_a_tight_group_is_no_set_of_duplicates():
    train = Population().cohort(10, effect=4, noise=0.05)
    result = scudo(train.assign(A000b=train["A000"]), groups(train, ["A000b"]))
    assert result.evaluation.loc[0, "accuracy"] == 1
    assert "2 training samples are near-copies of each other (A000 = A000b)" in " ".join(result.checks["detail"])


@pytest.mark.parametrize("settings", [{}, {"cv_samples": 24}, {"mode": "similarity"}])
def test_the_order_of_the_samples_changes_nothing(settings, monkeypatch):
    monkeypatch.setattr(panels, "MOST_LANDMARKS", 25)
    people = Population()
    train, test = people.cohort(20, 0.2), people.cohort(5, 0.2, tag="new")
    ahead, back = (scudo(train.iloc[:, ::step], groups(train), test.iloc[:, ::step], **settings) for step in (1, -1))
    for name in ("features", "evaluation", "tuning", "clusters", "consensus"):
        pd.testing.assert_frame_equal(getattr(back, name), getattr(ahead, name), obj=name)
    for name in ("predictions", "cross_validation", "samples", "test_samples"):
        turned = getattr(back, name)[::-1].reset_index(drop=True)
        pd.testing.assert_frame_equal(turned, getattr(ahead, name), atol=1e-3 if "samples" in name else 1e-9, obj=name)


def test_left_out_calls_equal_a_run_without_the_fold(monkeypatch):
    monkeypatch.setattr(panels, "FITS_BYTES", 200_000)
    monkeypatch.setattr(panels, "WIDER_PANELS", ())  # a width is chosen on all samples of a run
    monkeypatch.setattr(ScudoModel, "sharpness_at", lambda model, factor: np.full(factor.shape, model.sharpness))
    cohort = patients(genes=300, train=31, test=0, moved=30, effect=1.5)
    folds = scudo(cohort.train, cohort.labels).cross_validation
    out = (folds["fold"] == 4).to_numpy()
    alone = scudo(cohort.train.loc[:, ~out], cohort.labels, cohort.train.loc[:, out]).predictions
    logs = [np.log(table.filter(like="score_").to_numpy()) for table in (folds[out], alone)]
    ours, theirs = (part - part.mean(1, keepdims=True) for part in logs)
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=1e-4)  # each has its own temperature


def test_the_demo_passes_its_checks_and_a_failed_array_is_named(study):
    assert set(scudo().checks["status"]) == {"pass"}
    result = scudo(study[0].assign(A003=study[2].iloc[:, -1]), study[1])
    assert result.checks.query("status != 'pass'")["detail"].str.contains("(A003)", regex=False).tolist() == [True]


def test_markers_equal_a_plain_loop(device):
    rng, group = np.random.default_rng(0), np.arange(18) % 3
    values = rng.normal(size=(18, 80)).round(1)
    scores = markers.normal_scores(torch.tensor(values, device=device))
    plain = scores.cpu().numpy().astype(float)
    np.testing.assert_allclose(
        plain / markers.STEPS_PER_SD, stats.norm.ppf((stats.rankdata(values, axis=1) - 0.5) / 80), atol=3e-4
    )
    means = np.stack([plain[group == kind].mean(0) for kind in range(3)])
    spread = (plain - means[group]).std(0) + 1
    orders = [np.argsort(-abs(plain[group != kind].mean(0) - means[kind]) / spread) for kind in range(3)]
    found = markers.select_markers(scores, torch.tensor(np.eye(3)[None, group], device=device), 40, 10)
    assert found.genes[0].tolist() == pd.unique(np.stack(orders, 1).ravel())[:40].tolist()


def test_zero_counts_are_no_markers_where_groups_differ_in_depth():
    rng, group = np.random.default_rng(0), np.arange(40) % 2
    level = np.r_[np.full(1500, 0.01), rng.lognormal(0.5, 1.5, 1000)][:, None] * np.where(group, 4, 1)
    level[-40:] *= np.where(group, 3, 1)
    genes = scudo(pd.DataFrame(rng.poisson(level)), group).features["gene"].astype(int)
    assert genes.min() >= 1500
    assert (genes >= 2460).sum() > 25


def test_the_ridge_equals_its_dual_form(device):
    rng, targets = np.random.default_rng(0), np.eye(2)[np.arange(12) % 2]
    points = rng.normal(size=(15, 40))
    similarity = points @ points[:12].T
    centring = np.eye(12) - 1 / 12
    kernel = centring @ similarity[:12] @ centring
    dual = np.linalg.solve(kernel + np.trace(kernel) / 12 * np.eye(12), targets - 0.5)
    expected = (similarity - similarity[:12].mean(0)) @ centring @ dual + 0.5
    padded = np.c_[similarity, similarity[:, 0]], np.r_[:12, 14], np.arange(13) < 12, np.r_[targets, np.zeros((3, 2))]
    arguments = [torch.tensor(part[None], device=device) for part in padded]
    np.testing.assert_allclose(ridge.fit_ridge(*arguments).scores(arguments[0])[0].cpu(), expected, atol=1e-10)
    through_origin = np.linalg.solve(similarity[:12] + np.trace(kernel) / 12 * np.eye(12), targets - 0.5)
    found = ridge.fit_ridge(*arguments, centred=False).scores(arguments[0])[0].cpu()
    np.testing.assert_allclose(found, similarity @ through_origin + 0.5, atol=1e-10)
