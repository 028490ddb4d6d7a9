"""Which sets a screen sees, and which genes are their hits."""

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.mram.calibration import SHORTCUTS
from hcs_torch import context, mram
from hcs_torch.experiments.mram.method.visibility import SHAMS, sham_aucs
from hcs_torch.experiments.mram.simulate import arrayed_screen


def test_hits_come_only_from_sets_that_the_screen_sees(screen, result):
    assert result.sets.set_index("training_set")["seen"].to_dict() == {"pathway": True, "unrelated": False}
    assert set(result.hits["training_set"]) == {"pathway"}
    assert set(result.genes.query("hit")["training_set"]) == {"pathway"}
    assert (result.genes["hit"] == (result.genes["fdr"] <= 0.05)).all()
    assert set(result.genes.query("hit and not in_training_set")["gene"]) <= {*screen.hidden, *screen.opposite}
    ranks = result.control_methods.query("training_set == 'pathway' and role == 'positive'")
    assert len(ranks) == 6
    assert ranks["rank"].max() < 8


def test_context_takes_the_hits_and_none_of_a_set_that_is_not_seen(screen, result):
    taken = context(result, screen.training).hits
    hits = result.genes.query("hit")
    expected = dict(zip(hits["gene"], np.where(hits["score"] > 0, "pathway: top", "pathway: bottom"), strict=True))
    assert expected
    assert dict(zip(taken["gene"], taken["ranking"], strict=True)) == expected


def test_the_shortcuts_of_the_calibration_change_no_call(screen, result):
    short = mram(screen.wells, screen.layout, screen.training, **SHORTCUTS)
    pd.testing.assert_frame_equal(short.sets, result.sets, atol=1e-4)
    pd.testing.assert_frame_equal(short.genes, result.genes, atol=1e-4)


def test_a_known_gene_is_no_hit_for_having_trained_the_model():
    """Among many features, a gene's own noise is much of the discriminant."""
    screen = arrayed_screen(genes=400, features=120, times=1, replicates=1, known=10, effect=5, plate_size=96)
    inert = screen.training["unrelated"][:4]
    genes = mram(screen.wells, screen.layout, screen.training["pathway"] + inert, **SHORTCUTS).genes.set_index("gene")
    assert genes["hit"][screen.training["pathway"]].sum() >= 8
    assert genes["rank"][inert].max() <= 60
    assert not genes["hit"][inert].any()


def test_sham_aucs_equal_a_loop(device):
    rng = np.random.default_rng(0)
    (x, weights), member = rng.standard_normal((2, 90, 3)), np.isin(range(90), [4, 5, 6, 7, 30])
    found = sham_aucs(*(torch.tensor(part, device=device) for part in (x, weights, member)), 5).cpu()
    for number, area in enumerate(found, 1):
        sham = np.roll(member, number * 90 // (SHAMS + 1)) & ~member
        scores = {gene: x @ (weights[sham].sum(0) - weights[gene]) for gene in np.flatnonzero(sham)}
        areas = [(own[gene] > own[~sham & ~member]).mean() for gene, own in scores.items()]
        np.testing.assert_allclose(area, np.mean(areas) if len(areas) >= 4 else np.nan)


def one_reagent_each(features, copies=1, seed=0):
    row, column, source = np.indices((16, 24, 2)).reshape(3, -1)
    library = pd.DataFrame({"row": row + 1, "column": column + 1, "gene": [f"G{at}" for at in range(768)]})
    wells = pd.concat([library.assign(plate=source * 10 + copy, replicate=copy) for copy in range(copies)])
    noise = np.random.default_rng(seed).normal(100, 10, (len(wells), features))
    return wells.reset_index(drop=True).join(pd.DataFrame(noise).add_prefix("f"))


def test_noise_and_position_are_no_pathway():
    wells = one_reagent_each(6, copies=2)
    wells.loc[wells["row"].isin([1, 16]) | wells["column"].isin([1, 24]), ["f0", "f1"]] -= 25
    wells.loc[wells["column"] == 9, "f2"] += 20
    rng = np.random.default_rng(1)
    training = {f"random {at}": rng.choice(wells["gene"].unique(), 12, replace=False) for at in range(10)}
    training |= {"rim": wells.query("row == 1")["gene"][:15], "column": wells.query("column == 9")["gene"][:15]}
    result = mram(wells, training=training, lambdas=9, evaluate=False, draws=100)
    assert result.hits.empty
    assert result.checks.set_index("name")["status"]["Prediction"] == "fail"
    uncorrected = mram(wells, training=training, lambdas=9, evaluate=False, draws=100, position=False)
    assert set(uncorrected.hits["training_set"]) == {"rim", "column"}


def test_with_one_reagent_a_gene_the_strongest_leads():
    wells = one_reagent_each(1)
    wells.loc[0:400:40, "f0"] -= 50
    wells.loc[701, "f0"] = 1
    result = mram(wells, training=wells["gene"][0:400:40], lambdas=9, evaluate=False, draws=100)
    assert result.hits.loc[0, ["gene", "rank"]].tolist() == ["G701", 1]
    assert result.hits.loc[0, "fdr"] < 0.01


@pytest.mark.parametrize("reagents", [1, 3])
def test_an_accident_on_one_plate_is_no_hit(reagents):
    """It strikes all of a gene's reagents, which lie side by side."""
    wells = one_reagent_each(3, copies=2)
    number = wells.index % 768
    place = pd.Series(number).groupby(number % 2).rank(method="dense").astype(int) - 1  # along the rows of its plate
    wells["gene"] = gene = (place // reagents * 2 + number % 2).astype(str).radd("G")
    real, struck = [f"G{at}" for at in range(3, 250, 13)], ["G50", "G105"]
    wells.loc[gene.isin(real), "f0"] -= 70
    wells.loc[gene.isin(struck) & (wells["replicate"] == 1), "f0"] -= 140
    genes = mram(wells, training=real[:9], **SHORTCUTS).genes.set_index("gene")
    assert genes["rank"][struck].max() <= len(real) + len(struck)
    assert not genes["hit"][struck].any()
    assert genes["hit"][real].sum() >= 15


def test_a_run_says_when_it_sees_a_set_and_can_hardly_call_a_gene(result):
    wells = one_reagent_each(1)
    wells.loc[0:600:11, "f0"] -= 15
    weak = mram(wells, training=wells["gene"][0:600:11], **SHORTCUTS)
    assert weak.sets["seen"].all()
    assert [run.checks.set_index("name")["status"]["Sensitivity"] for run in (result, weak)] == ["pass", "warn"]
