import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from benchmarks.llda import screen as screens
from hcs_torch import InputError, llda
from hcs_torch.experiments.llda.method.replicates import groups_from_names
from hcs_torch.experiments.llda.simulate import FUNCTIONS, compendium, topic_counts


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"mechanisms": 4, "replicates": 1, "genes": 18_000},
        {"mechanisms": 5, "drugs": 4, "genes": 500, "effect": 8},
        {"mechanisms": 15, "drugs": 1, "members": 100},
    ],
)
def test_the_tree_finds_the_planted_mechanisms(design, device):
    truth = compendium(**design)
    result = llda(truth.scores, truth.annotations, restarts=3, device=device)
    assert result.mdl.query("chosen")["topics"].tolist() == [truth.effects.shape[1]]
    assert len(result.mdl) > 2
    assert sorted(result.topic_genes.query("rank == 1")["gene"]) == sorted(truth.effects.idxmax())
    topics = result.experiments.set_index("experiment")["topic"]
    assert adjusted_rand_score(truth.mechanism, topics[truth.mechanism.index]) == 1
    assert not [note for note in result.ledger.notes if "MDL" in note]


@pytest.mark.parametrize("scale", [1, 20])
def test_mixed_experiments_at_any_scale(scale, device):
    counts, planted = topic_counts(100, 500, 4, total=300, alpha=0.3, spread=0.05)
    model = llda(pd.DataFrame(scale * counts.T), topics=range(2, 8), restarts=2, scale="none", device=device).model
    assert len(model.topics) == 4
    assert (np.sqrt(planted[:, model.genes.astype(int)]) @ np.sqrt(model.beta)).max(1).min() > 0.97


@pytest.mark.parametrize("members", [25, 40, 100, 120])
def test_mixtures_above_a_noisy_floor_get_no_topics_of_their_own(members):
    rng = np.random.default_rng(0)
    planted = np.repeat(np.eye(5, 600 // members), members, 1) * rng.gamma(2, 60, 600)
    scores = rng.dirichlet(np.full(5, 0.1), 60) @ planted + rng.gamma(9, 1, (60, 600))
    model = llda(pd.DataFrame(scores.T), restarts=2).model
    assert len(model.topics) == 5
    assert len(model.experiments) > 50


def test_heavy_tails_get_no_topics_of_their_own(tmp_path):
    assert len(llda(screens.write(tmp_path, 2)["input"], restarts=2).topics) == 11


@pytest.mark.parametrize("start", ["seeded", "random"])
def test_other_starts_reach_the_same_topics(start, truth, fit, result):
    found = fit(truth.scores, truth.annotations, start=start, restarts=4, tolerance=1e-6, seed=1)
    assert (found.restarts["start"] == start).sum() == 4
    assert sorted(found.topics["genes"]) == sorted(result.topics["genes"])


@pytest.mark.parametrize("seed", range(2))
def test_row_order_gene_names_and_blocks_have_no_say(seed, truth, fit, result):
    scores = truth.scores.sample(frac=1, random_state=seed).rename(index=lambda name: name[::-1])
    labels = {function: [name[::-1] for name in names] for function, names in truth.annotations.items()}
    other = fit(scores, labels, block_mb=0.1)
    columns = ["experiment", "hits", "topic", "share", "function", "unexplained"]
    pd.testing.assert_frame_equal(other.experiments[columns], result.experiments[columns], atol=2e-3)
    tops = [run.topic_genes.query("rank <= 10")["gene"] for run in (other, result)]
    assert tops[0].str[::-1].tolist() == tops[1].tolist()


@pytest.mark.parametrize("axis", [0, 1])
def test_order_has_no_say_where_starts_end_apart(axis):
    rng = np.random.default_rng(0)
    hits = pd.DataFrame(rng.poisson(0.2, (150, 20))).add_prefix("g", axis=0).add_suffix("x")
    fits = [llda(own, topics=5, restarts=2) for own in (hits, hits.sample(frac=1, axis=axis, random_state=0))]
    one, other = (fit.experiments.set_index("experiment").sort_index()[["topic", "share"]] for fit in fits)
    pd.testing.assert_frame_equal(one, other)


def test_the_tables_are_the_models_distributions(result, truth):
    for table, key, value in (
        (result.topic_genes, "topic", "probability"),
        (result.topic_functions, "topic", "probability"),
        (result.experiment_topics, "experiment", "share"),
        (result.experiment_functions, "experiment", "probability"),
    ):
        np.testing.assert_allclose(table.groupby(key)[value].sum(), 1, rtol=1e-5)
    np.testing.assert_allclose(result.hits.groupby("experiment", observed=True)["count"].sum(), 1000, rtol=1e-5)
    assert result.topics["share"].is_monotonic_decreasing
    assert set(result.topics["function"]) == set(FUNCTIONS[:3])
    assert set(truth.pleiotropic) <= set(result.pleiotropic["gene"])
    nearest = result.experiments.set_index("experiment")["nearest"].dropna()
    assert truth.mechanism[nearest].tolist() == truth.mechanism[nearest.index].tolist()
    assert result.restarts["best"].sum() == 1
    assert result.restarts.query("best")["elbo"].item() == result.restarts["elbo"].max() == result.mdl["elbo"].item()


def test_an_unannotated_gene_gets_its_mechanisms_function(truth, fit):
    targets = truth.effects.idxmax().tolist()
    hidden = {name: [gene for gene in genes if gene not in targets] for name, genes in truth.annotations.items()}
    predicted = fit(truth.scores, hidden).gene_functions.query("rank == 1").set_index("gene").loc[targets]
    assert predicted["function"].tolist() == list(FUNCTIONS[:3])
    assert not predicted["annotated"].any()


def test_a_label_weight_of_0_is_plain_lda(truth, fit):
    plain, weightless = fit(truth.scores), fit(truth.scores, truth.annotations, label_weight=0)
    np.testing.assert_allclose(plain.model.beta, weightless.model.beta, rtol=1e-5)
    assert "topic_functions" in weightless.tables().keys() - plain.tables().keys()


def test_an_experiment_without_a_hit_is_left_out_and_reported(result, truth):
    row = result.experiments.set_index("experiment").loc[truth.inert]
    assert (row["hits"], row["topic"]) == (0, pd.NA)
    assert truth.inert not in set(result.experiment_topics["experiment"])
    assert [entry.items for entry in result.ledger.left_out if entry.reason == "no hit"] == [[truth.inert]]


def test_replicates_that_disagree(result, truth, fit):
    assert result.replicates.query("disagrees")["experiment"].tolist() == [truth.swapped]
    failed = truth.scores.assign(drug04_rep2=np.roll(truth.scores["drug04_rep2"], 7))
    odd = fit(failed, topics=6).replicates.query("disagrees")["experiment"]
    assert odd.tolist() == [truth.swapped, "drug04_rep2"]


def test_replicates_from_a_table(truth, fit):
    table = pd.DataFrame({"Sample": truth.mechanism.index, "Drug": truth.mechanism.to_numpy(), "dose": [1, 2] * 9})
    replicates = fit(truth.scores, replicates=table).replicates
    assert (replicates["treatment"].nunique(), len(replicates), replicates["disagrees"].sum()) == (6, 18, 0)
    assert fit(truth.scores, replicates=table, columns={"treatment": "Drug"}).replicates["treatment"].nunique() == 3
    with pytest.raises(InputError, match="replicates matches no experiment"):
        fit(truth.scores, replicates={"a": "x"})


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("a_0.5_1,a_0.5_2,a_1_1,b_A,b_B,c.R1,c.R2", ["a_0.5", "a_1", "b", "c"]),
        ("Extract 00-89,Extract 00-92,MMS 5,MMS 10,FK506,FK520", []),
        ("exp_1,exp_2,exp_3,exp_4", []),
    ],
)
def test_replicates_by_name(names, groups):
    assert sorted(set(groups_from_names(pd.Index(names.split(","))).values())) == groups


def test_the_baseline_is_average_linkage_on_correlation(result):
    counts = result.hits.pivot(index="experiment", columns="gene", values="count").fillna(0)
    for key, table in (("experiment", counts), ("gene", counts.T)):
        leaves = getattr(result, f"{key}_clusters")
        tree = hierarchy.linkage(table.loc[leaves[key]], "average", "correlation")
        np.testing.assert_allclose(getattr(result, f"{key}_tree")["distance"], tree[:, 2], atol=1e-5)
        assert adjusted_rand_score(leaves["cluster"], hierarchy.fcluster(tree, 3, "maxclust")) == 1


def test_notes_on_the_edge_of_the_range_and_on_stopping_early(truth, fit):
    result = fit(truth.scores, topics=[1, 2, 40], iterations=3)
    assert "MDL is least at 2 topics, the largest count tried" in result.ledger.notes[-2]
    assert "raise iterations" in result.ledger.notes[-1]
    assert result.mdl["topics"].tolist() == [1, 2]


@pytest.mark.parametrize(("experiments", "topics"), [(2, ()), (3, 1), (3, 3)])
def test_the_least_that_can_be_fitted(experiments, topics, tmp_path):
    result = llda(pd.DataFrame(5 * np.eye(8, experiments)), {"f": ["0"]}, topics=topics, out=tmp_path)
    assert len(result.topics) == (topics or 0)
    assert result.experiments["topic"].isna().all()
