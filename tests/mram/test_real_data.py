import numpy as np
import pandas as pd
import pytest

from hcs_torch import mram

SPOT_INTENSITY = "Nuclei Final - Intensity Spot BP525/50 Mean- Mean per Cell  - Mean per Well"


@pytest.fixture(scope="module")
def ddr(data):
    return {"input": data / "arrayed/ddr/columbus", "layout": data / "arrayed/ddr/layout.csv"}


@pytest.fixture(scope="module")
def result(ddr, data, device):
    return mram(**ddr, training=data / "arrayed/ddr/training_sets.gmt", device=device)


def test_the_proteasome_is_predicted(result):
    assert result.evaluation.query("training_set == 'proteasome' and method == 'mram'")["auc"].item() >= 0.98
    assert result.models["converged"].all()


def test_h2afx_and_brd4_lie_at_the_ends_of_gamma_h2ax(result):
    scores = result.scores.set_index("gene")
    assert scores.shape == (575, 49)
    assert "H2AFX" in scores[SPOT_INTENSITY].nsmallest(5)
    assert "BRD4" in scores[SPOT_INTENSITY].nlargest(5)


def test_random_genes_are_not_predicted(ddr, result):
    rng = np.random.default_rng(0)
    training = {f"draw {at}": rng.choice(result.scores["gene"], 12, False) for at in range(10)}
    assert mram(**ddr, training=training, evaluate=False, lambdas=9).sets["auc"].mean() == pytest.approx(0.5, abs=0.07)


def test_the_four_sets_are_predicted_and_rows_are_not(ddr, result):
    assert result.sets["auc"].mean() >= 0.82
    genes = result.wells.query("role == 'sample'").drop_duplicates("gene")
    lines = [*genes.groupby(genes["well"].str[0])["gene"], *genes.groupby(genes["well"].str[1:])["gene"]]
    training = {line: members.sample(15, random_state=0) for line, members in lines if len(members) >= 15}
    sets = mram(**ddr, training=training, evaluate=False, lambdas=9).sets
    assert sets["auc"].mean() <= 0.52
    assert not sets["seen"].any()


def test_ribosomal_genes_find_other_essential_ones_with_one_reagent_each(data):
    essential = pd.read_csv(data / "arrayed/reference/kcviab_essential.csv")
    training = essential.query("set == 'ribosome'")["gene"][:20]
    genes = mram(data / "arrayed/kcviab", training=training, evaluate=False, lambdas=9).genes
    assert genes[:200].query("not in_training_set")["gene"].isin(essential["gene"]).sum() >= 38
    assert genes.query("hit")["gene"].isin(essential["gene"]).sum() >= 60


def test_reagent_values_equal_the_reference(ddr, data):
    result = mram(**ddr, normalize="samples", draws=100)
    theirs = pd.read_csv(data / "arrayed/reference/rigerj_input.tsv", sep="\t", index_col="Construct")[
        "NormalizedScore"
    ]
    ours = result.reagents.set_index("reagent")["Nuclei Final - Number of Spots - Mean per Well"]
    np.testing.assert_allclose(ours.loc[theirs.index], theirs, atol=1e-6)


def test_cellhts2s_files_are_the_same_layout(ddr, result, data):
    pd.testing.assert_frame_equal(mram(ddr["input"], data / "arrayed/ddr/cellhts2").scores, result.scores)


def test_mitocheck_runs_unedited_on_its_seven_scores(data):
    sets = ["mRNA Splicing", "Mitotic Prometaphase"]
    result = mram(data / "arrayed/mitocheck", training=data / "knowledge/ReactomePathways.gmt.gz", training_set=sets)
    assert result.scores.shape == (1126, 8)
    assert all(name.startswith("Score") and name.endswith("(automatic)") for name in result.scores.columns[1:])
    assert set(result.controls["control"]) == {"INCENP", "KIF11"}
    assert sorted(set(result.models["positives"])) == [28, 51]
    assert (result.evaluation.query("method == 'mram'")["auc"] > 0.7).all()


@pytest.mark.parametrize(
    ("name", "shape", "well", "feature", "value"),
    [
        ("formats/opera_matrix.txt", (314, 10), "B03", "Cells Analyzed", 585),
        ("formats/opera_table.txt", (308, 10), "B03", "Cells Analyzed", 666),
        ("formats/envision_grid.csv", (384, 2), "B02", "Results for US LUM 384 (cps) -  channel 0 (CPS)", 63191560),
        ("formats/plater_grid_layout.csv", (22, 5), "C02", "Killing", 21),
        ("shrna/rigerj_inputFile.txt.gz", (9480, 1), "row 2", "NormalizedScore", 0.6),
        ("reference/cellhts2_nuclei_area_Results_table.txt.gz", (575, 9), "K17", "score", 10.51),
    ],
)
def test_other_formats_open_as_they_are(data, name, shape, well, feature, value):
    result = mram(data / "arrayed" / name, normalize="none")
    assert result.scores.set_index("gene").shape == shape
    assert result.wells.query("well == @well")[feature].max() == pytest.approx(value)
