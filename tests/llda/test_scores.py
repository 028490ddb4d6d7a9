import numpy as np
import pandas as pd
import pytest
from scipy.special import log_ndtr
from sklearn.metrics import adjusted_rand_score

from hcs_torch import InputError


def defects(scores):
    return (4 * scores).clip(lower=0) ** 2 / 2


def log_p(scores):
    return log_ndtr(-4 * scores)


def gaps(scores, share):
    return np.random.default_rng(0).random(scores.shape) < share


def assert_planted(result, truth):
    topics = result.experiments.set_index("experiment")["topic"]
    assert adjusted_rand_score(truth.mechanism, topics[truth.mechanism.index]) == 1
    assert sorted(result.topic_genes.query("rank == 1")["gene"]) == sorted(truth.effects.idxmax())


@pytest.mark.parametrize(
    ("change", "kind", "sensitive"),
    [
        (lambda x: x, "signed", "high"),
        (lambda x: 3 - 50 * x, "signed", "low"),
        (lambda x: 100 - 10 * x, "signed", "low"),
        (lambda x: 2**-x, "ratio", "low"),
        (lambda x: 16**-x, "ratio", "low"),
        (defects, "defect", "high"),
        (lambda x: (9 + 2 * defects(x) + 4 * x).round(), "defect", "high"),
        (lambda x: -log_p(x) / np.log(10), "log_p", "high"),
        (log_p, "log_p", "low"),
        (lambda x: np.sign(x) * (log_p(x.abs()) + np.log(2)) / np.log(10), "log_p", "low"),
        (lambda x: 9 + defects(x), "defect", "high"),
        (lambda x: defects(x).where(x > 1, 0), "counts", "high"),
        (lambda x: x.mask(gaps(x, 0.03)), "signed", "high"),
    ],
)
def test_each_kind_of_score_is_right_by_default(change, kind, sensitive, truth, fit, device):
    result = fit(change(truth.scores), device=device)
    assert (result.recipe.scores, result.recipe.sensitive) == (kind, sensitive)
    assert_planted(result, truth)
    assert result.experiments.query("hits == 0")["experiment"].tolist() == [truth.inert]


@pytest.mark.parametrize("share", [0.04, 0.25])
@pytest.mark.parametrize("change", [lambda x: x, lambda x: 9 + defects(x), lambda x: 30 + (4 * x) ** 2])
def test_missing_values_that_were_filled_with_zeros(change, share, truth, fit):
    scores = change(truth.scores).mask(gaps(truth.scores, share) | (truth.scores == 0))
    filled, empty = (fit(table, sensitive="high") for table in (scores.fillna(0), scores))
    assert filled.experiments.query("hits == 0")["experiment"].tolist() == [truth.inert]
    pd.testing.assert_frame_equal(filled.hits, empty.hits, rtol=0.05)
    assert any("taken as missing" in note for note in filled.ledger.notes)


@pytest.mark.parametrize("change", [lambda x: x.round(1), defects])
def test_zeros_from_rounding_or_clipping_are_scores(change, truth, fit):
    assert not [note for note in fit(change(truth.scores), sensitive="high").ledger.notes if "missing" in note]


@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1e3])
def test_unscaled_profiles_in_any_unit(unit, truth, fit):
    assert_planted(fit(unit * defects(truth.scores), scale="none", topics=()), truth)


def test_scores_with_two_long_tails_need_a_direction(truth, fit):
    both = truth.scores - np.roll(truth.scores, 1, 0)
    with pytest.raises(InputError, match="set sensitive=low"):
        fit(both)
    assert_planted(fit(-both, sensitive="low"), truth)


def test_a_cutoff_is_in_the_units_of_the_scores(truth, fit):
    for scores, cutoff in ((truth.scores, 1.5), (-truth.scores, -1.5), (defects(truth.scores), 18)):
        assert len(fit(scores, cutoff=cutoff).hits) == (truth.scores > 1.5).sum().sum()
    with pytest.raises(InputError, match=r"give -1\.5"):
        fit(-truth.scores, cutoff=1.5)


def test_the_papers_rounding_and_the_floor_that_spoils_it(truth, fit):
    scores = 9 + defects(truth.scores)
    result = fit(scores, scale="paper", cutoff=0)
    counts = result.hits.pivot(index="gene", columns="experiment", values="count")
    np.testing.assert_array_equal(counts.loc[scores.index, scores.columns], (100 * scores / scores.max()).round())
    assert "100% of all scores count as hits" in result.checks["detail"][0]


@pytest.mark.parametrize("layout", ["a row a gene", "genes repeat", "tags first"])
def test_raw_intensities(layout, truth, fit, device):
    rng = np.random.default_rng(0)
    signal = truth.effects[truth.mechanism].set_axis(truth.mechanism.index, axis=1)
    signal = signal.assign(**{f"DMSO {number}": 0.0 for number in range(5)})
    signal = signal if layout == "a row a gene" else signal.loc[signal.index.repeat(2)]
    brightness = rng.lognormal(7, 1, (len(signal), 1)) * rng.lognormal(0, 0.5, signal.shape[1])
    table = brightness * (1 - signal / 16) * rng.normal(1, 0.04, signal.shape)
    if layout == "tags first":
        table = table.reset_index().rename(index="tag{}".format)
    result = fit(table, control="dmso*", device=device)
    topics = result.experiments.set_index("experiment")["topic"]
    assert adjusted_rand_score(truth.mechanism, topics[truth.mechanism.index]) == 1
    assert set(truth.effects.idxmax()) <= set(result.topic_genes.query("rank <= 3")["gene"])
    assert result.defects.shape == (600, 19)


def test_other_layouts_give_the_same_fit(truth, fit, result):
    long = truth.scores.rename_axis(columns="drug").stack().reset_index(name="score")
    for table in (long, long[["drug", "gene", "score"]], truth.scores.T.rename_axis("Experiment")):
        pd.testing.assert_frame_equal(fit(table, truth.annotations).topic_genes, result.topic_genes)


def test_symbols_name_the_genes_and_either_name_finds_their_labels(truth, fit, result):
    symbols = truth.scores.index.str.replace("GENE", "SYM").to_series(truth.scores.index)
    first, second, third = truth.effects.idxmax()
    symbols[[first, second, third]] = ["", "TWIN", "TWIN"]
    table = truth.scores.assign(gene=symbols).rename_axis("orf")
    named = fit(table, truth.annotations)
    assert set(named.topic_genes.query("rank == 1")["gene"]) == {first, f"TWIN ({second})", f"TWIN ({third})"}
    assert named.topic_genes["id"].tolist() == result.topic_genes["gene"].tolist()
    by_symbol = {name: [symbols[gene].lower() for gene in genes] for name, genes in truth.annotations.items()}
    assert set(fit(table, by_symbol).topics["function"]) == set(result.topics["function"])


def test_labels_find_a_gene_by_a_column_that_does_not_name_it(truth, fit, result):
    table = truth.scores.rename(index="s{}".format).assign(ORF=truth.scores.index)
    pd.testing.assert_frame_equal(fit(table, truth.annotations).topic_functions, result.topic_functions)


def test_a_row_of_totals_is_no_gene(truth, fit, result):
    found = fit(pd.concat([truth.scores, truth.scores.sum().to_frame("Total").T]), truth.annotations)
    pd.testing.assert_frame_equal(found.topic_genes, result.topic_genes)
    assert found.ledger.left_out[0].items == ["Total"]


def test_the_callers_table_is_not_changed(truth, fit):
    table = truth.scores.copy()
    fit(table, exclude="solvent", scale="paper")
    pd.testing.assert_frame_equal(table, truth.scores)


def test_empty_and_constant_experiments_among_defects(truth, fit):
    result = fit(defects(truth.scores).assign(blank=np.nan, stuck=9.0))
    reasons = {entry.reason: entry.items for entry in result.ledger.left_out if entry.kind == "experiment"}
    assert reasons == {"no scores": ["blank"], "no spread, so no hit": ["stuck"], "no hit": [truth.inert]}


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda x: x.rename(index={"GENE002": "GENE001"}), {}, r"duplicate genes \(GENE001\)"),
        (lambda x: x.assign(solvent=[0, -np.inf, *[1] * 598]), {}, r"infinite scores \(GENE002 in solvent\)"),
        (lambda x: x.assign(solvent=0.5), {}, "solvent: no spread"),
        (lambda x: x.reset_index().set_index("solvent"), {}, "first column of input holds scores"),
        (lambda x: x * np.nan, {}, "holds no scores"),
        (lambda x: x.iloc[:, :1], {}, "at least two experiments, and input has 1"),
        (lambda x: x, {"cutoff": 99}, "more than the 0 experiments with a hit"),
        (lambda x: (2 * defects(x)).round().where(x > 0, (x < -0.25) * 1.0), {}, "set scores=counts if"),
        (lambda x: np.exp(log_p(x)), {}, "seems to hold p-values"),
        (lambda x: x, {"annotations": {"f": ["TP53"]}}, "match no gene: they name TP53, and input has GENE001"),
        (lambda x: x, {"scores": "counts"}, "negative numbers; set scores=signed"),
        (lambda x: x, {"topics": 19}, "more than the 18 experiments with a hit"),
        (lambda x: x, {"topics": [0, 2]}, "give 1 or more"),
        (lambda x: x, {"label_weight": 2}, "from 0 to 1"),
        (lambda x: x, {"exclude": "*"}, "no experiment left"),
        (lambda x: x, {"scores": "defect", "sensitive": "low"}, "means that high is sensitive"),
        (lambda x: x + 9, {"control": "solvent"}, "at least two untreated columns"),
        (lambda x: x - 1, {"control": "drug01*"}, "they are not intensities"),
        (lambda x: (x + 9).assign(c1=5.0, c2=5.0), {"control": "c?"}, "have no spread"),
    ],
)
def test_refusals(change, settings, message, truth, fit):
    with pytest.raises(InputError, match=message):
        fit(change(truth.scores), **settings)
