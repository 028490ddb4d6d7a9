from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from benchmarks.phenotypes.checks import run_twice, simulated_unseen
from hcs_torch import InputError, phenotypes
from hcs_torch.experiments.phenotypes.demo import adjusted_rand
from hcs_torch.experiments.phenotypes.method.reproducibility import eliminate
from hcs_torch.experiments.phenotypes.simulate import cell_screen


def pairs(edges):
    return set(zip(edges["source"], edges["target"], strict=True))


def test_the_planted_truth_is_found(result, screen, drawn):
    treatments = result.treatments.set_index("treatment")
    planted = screen.penetrance[treatments.index]
    assert (treatments["penetrance"] - (planted + 0.05 * (1 - planted))).drop("mock").abs().max() < 0.04
    assert treatments["hit"].drop("mock").eq(planted.drop("mock") > 0).all()
    assert set(result.genes["gene"][~result.genes["validated"]]) == {"GENE04", "GENE08"}
    assert set(result.qc_path["removed"][1:]) == {*screen.bad_features, *screen.bad_wells}
    assert result.qc_path["score"].is_monotonic_increasing
    assert adjusted_rand(result, drawn[1]) > 0.9
    assert pairs(result.edges) == screen.edges()
    assert result.edges[["technical", "biological"]].all(axis=None)
    assert len(result.agreement) == 4
    assert result.agreement["r"].min() > 0.95


def test_the_tables_follow_from_the_cells(result):
    cells, wells = result.cells, result.wells.set_index(["plate", "well"])
    np.testing.assert_allclose(
        cells.groupby(["plate", "well"], observed=True)["outside"].mean()[wells.index], wells["penetrance"]
    )
    first = wells.iloc[0]
    interval = binomtest(int(first["outside"]), int(first["cells"])).proportion_ci(method="wilson")
    assert (first["low"], first["high"]) == pytest.approx(interval)
    clustered = cells.dropna(subset="cluster")
    assert clustered["outside"].all()
    assert clustered["cluster"].value_counts().tolist() == result.clusters["cells"].tolist()
    shares = pd.crosstab([clustered["plate"], clustered["well"]], clustered["cluster"], normalize="index")
    np.testing.assert_allclose(
        result.signatures.pivot(index=["plate", "well"], columns="cluster", values="share"), shares
    )
    kept = clustered.join(wells["in_network"], on=["plate", "well"]).query("in_network")
    roots = np.sqrt(pd.crosstab(kept["treatment"], kept["cluster"], normalize="index").to_numpy())
    np.testing.assert_allclose(
        result.distances.iloc[:, 1:], np.linalg.norm(roots[:, None] - roots, axis=2) / 2**0.5, atol=1e-9
    )
    positive, negative = (wells.loc["P1-1"].query("role == @role")["penetrance"] for role in ("positive", "control"))
    assert result.plates["z_prime"][0] == pytest.approx(
        1 - 3 * (positive.std() + negative.std()) / (positive.mean() - negative.mean())
    )
    counts = wells.groupby("treatment")["cells"]
    np.testing.assert_allclose(
        result.treatments.set_index("treatment")["cells_cv"].sort_index(), counts.std() / counts.mean()
    )


def test_the_files_are_those_of_the_contract(result):
    for name, columns in {
        "wells": ["plate", "well", "treatment", "cells", "penetrance"],
        "signatures": ["plate", "well", "cluster", "share"],
        "edges": ["source", "target", "distance"],
    }.items():
        written = pd.read_csv(result.folder / f"{name}.csv")[columns]
        pd.testing.assert_frame_equal(written, getattr(result, name)[columns], check_dtype=False)
    assert len(pd.read_parquet(result.folder / "cells.parquet")) == len(result.cells)
    graph = nx.read_graphml(result.folder / "network.graphml")
    assert {tuple(sorted(edge)) for edge in graph.edges} == pairs(result.edges)


def test_every_device_gives_the_same_answer(result, screen, drawn, device, no_stray_tensors):
    again = phenotypes(drawn[0], screen.layout, max_clusters=8, starts=2, device=device)
    np.testing.assert_allclose(again.wells["penetrance"], result.wells["penetrance"], atol=0.005)
    assert pairs(again.edges) == pairs(result.edges)


def test_a_plate_run_twice_agrees_with_itself():
    figures = run_twice(cells=300, features=40, treatments=16)
    assert figures["penetrance R2"] > 0.9
    assert figures["Hellinger R"] >= 0.89
    assert figures["ARI"] >= 0.9
    assert figures["false"] == 0


@pytest.mark.parametrize("count", [200, 2000])
def test_unseen_control_wells_are_near_five_percent(count):
    assert 0.03 <= np.mean([simulated_unseen(count, seed) for seed in range(3 if count < 1000 else 1)]) <= 0.07


def test_the_papers_boundary_is_too_tight_with_few_controls(result):
    assert simulated_unseen(200, boundary="paper") > 0.2
    curve = result.control_curve
    assert curve["controls_paper"].iloc[0] > 2 * curve["controls_paper"].iloc[-1]


@pytest.mark.parametrize("seed", range(4))
def test_elimination_equals_counting_afresh(seed):
    rng = np.random.default_rng(seed)
    panels = [
        np.triu(rng.random((9, size, size)) < rng.uniform(0.5, 1, (9, 1, 1)) * rng.uniform(0.7, 1, size), 1)
        for size in (6, 5)
    ]
    panels = [agree | agree.transpose(0, 2, 1) for agree in panels]
    features, wells, path, _ = eliminate(panels, 0.8)
    kept = [agree[features][:, wells[at::2]][:, :, wells[at::2]] for at, agree in enumerate(panels)]
    comparisons = sum(agree.size - agree[:, 0].size for agree in kept)
    assert path["score"].iloc[-1] == pytest.approx(sum(agree.sum() for agree in kept) / comparisons)
    assert wells.sum() >= 6
    assert features.sum() >= 2


def test_qc_over_many_plates_of_different_staining(run):
    screen = cell_screen(
        treatments=0, control_wells=15, cells=150, features=12, replicates=4, bad_features=2, bad_wells=2
    )
    found = run(screen.cells()[0], screen.layout)
    assert set(found.qc_path["removed"][1:]) == {*screen.bad_features, *screen.bad_wells}
    assert "every well is a control" in found.stopped


def test_a_stray_well_and_an_unrepeated_likeness_stay_out_of_the_network(run, result, screen, drawn, left_out):
    layout = screen.layout.drop(columns=["gene", "role"])
    stray = layout.index == layout.index[layout["treatment"] == "GENE02_1"][0]
    found = run(drawn[0], layout.assign(treatment=layout["treatment"].mask(stray, "GENE03_2")), model=result)
    assert left_out(found, "further than 0.3") == [" ".join(layout[stray].iloc[0, :2])]

    swapped = layout["treatment"].replace({"GENE01_2": "GENE03_1", "GENE03_1": "GENE01_2"})
    layout["treatment"] = layout["treatment"].mask(layout["replicate"] == 2, swapped)
    found = run(drawn[0], layout, model=result, replicate_distance=1, edge_distance=0.55)
    assert ("GENE01_1", "GENE01_2") in pairs(found.unconfirmed_edges)
    assert ("GENE01_1", "GENE01_2") not in pairs(found.edges)


def test_a_saved_model_scores_later_plates(run, result, screen):
    later = screen.cells(run=1)[0]
    found = run(later, screen.layout, model=result.folder)
    pd.testing.assert_frame_equal(found.signatures, run(later, screen.layout, model=result).signatures)
    assert found.plates["control_penetrance"].min() < 0.07
    first, second = (own.treatment_signatures.set_index(["treatment", "cluster"])["share"] for own in (result, found))
    assert (first - second).abs().max() < 0.12
    treated = screen.layout[screen.layout["treatment"] != "mock"]
    assert "scale=pooled" in run(later, treated, model=result).stopped
    with pytest.raises(InputError, match="lacks the model's features golgi_feature_02"):
        run(later.drop(columns="golgi_feature_02"), screen.layout, model=result)
    with pytest.raises(InputError, match="the model has settled nu"):
        run(later, screen.layout, model=result, nu=0.1)


def test_a_model_of_the_first_format_still_opens(run, plate):
    found = run(plate, model=Path(__file__).with_name("model-1.safetensors"))
    assert found.treatments["penetrance"].tolist() == pytest.approx([0.52, 0.05], abs=0.05)
    assert found.cells["p_good"].notna().all()
    assert len(found.clusters) == 2


def test_all_cells_show_a_shift_that_stays_inside_the_boundary(run, plate):
    rng = np.random.default_rng(1)
    cells = pd.concat([plate[["well", "treatment"]]] * 8, ignore_index=True)
    cells["treatment"] = cells["treatment"].mask(cells["well"] > "C04", "other")
    large = rng.random(len(cells)) < cells["treatment"].map({"DMSO": 0.5, "drug": 0.1, "other": 0.9})
    cells[["a", "b", "c"]] = rng.standard_normal((len(cells), 3)) + 8 * large.to_numpy()[:, None]
    none = run(cells)
    assert "no treated well of 40 cells or more reaches 10%" in none.stopped
    assert none.signatures.empty
    assert none.edges.empty
    shares = run(cells, signature_cells="all", max_clusters=3).signatures.query("cluster == 1")["share"]
    assert shares.tolist() == pytest.approx([0.1, 0.9, 0.9], abs=0.05)


def test_too_few_controls_give_no_invented_result(run, plate):
    counted = run(plate[170:])
    assert "20 control cells at the very least, and there are 10" in counted.stopped
    assert counted.wells["penetrance"].isna().all()
    assert counted.wells["cells"].tolist() == [10, 60, 60, 60]
    rough = run(plate.join(pd.DataFrame(np.random.default_rng(0).random((len(plate), 200))).add_prefix("texture ")))
    assert "180 control cells are far too few" in rough.stopped
    assert rough.wells["hit"].isna().all()
    with pytest.raises(InputError, match=r"360 cells in 6 wells were read, but .* did you mean 'DMSO'"):
        run(plate, control="DMS0")


def test_small_wells_and_plates_without_controls_get_no_call(run, plate, left_out):
    later = plate[180:].assign(plate="P2", **{"size 0": plate["size 0"] + 0.01})
    found = run(pd.concat([plate[:-30], later]))
    assert found.wells["hit"].notna().tolist() == [False] * 3 + [True] * 2 + [False] * 4
    assert len(left_out(found, "too few control cells")) == 180
    assert run(pd.concat([plate, later]), scale="pooled").wells["hit"].sum() == 6


def test_one_control_well_is_calibrated_on_its_cells(run, plate):
    found = run(plate[120:])
    assert found.treatments["penetrance"].tolist() == pytest.approx([0.53, 0.05], abs=0.06)
    assert any("calibrated on left-out cells" in note for note in found.ledger.notes)


def test_the_labelling_sheet_comes_back_and_poor_cells_go(command, run, plate):
    cells = pd.concat([plate] * 3, ignore_index=True).assign(plate="001")
    poor = np.random.default_rng(0).random(len(cells)) < np.where(cells["treatment"] == "drug", 0.5, 0.1)
    cells["nucleus_area"] = np.random.default_rng(1).normal(100 + 80 * poor, 5)
    cells.to_csv("cells.csv", index=False)
    assert command("experiment=phenotypes", "input=cells.csv", "out=first", "report=false", "max_clusters=2")[0] == 0
    sheet = pd.read_csv("first/quality_sheet.csv")  # as a spreadsheet does, this turns 001 into 1
    assert sheet.groupby("nuclear_cluster").size().max() <= 50
    row = (sheet["well"].str[1:].astype(int) - 1) * 60 + (sheet["cell"] - 1) // 60 * 360 + (sheet["cell"] - 1) % 60
    sheet["quality"] = np.where(poor[row], "Bad", "good")
    sheet.loc[::3, "quality"] = ""
    sheet.to_csv("labels.csv", index=False, sep=";")
    found = run("cells.csv", quality_labels="labels.csv", max_clusters=2)
    assert found.quality.loc[0, ["precision", "recall"]].tolist() == [1, 1]
    assert (found.cells["left_out"] == "poor quality").tolist() == poor.tolist()
    assert found.treatments["poor_quality_share"].tolist() == pytest.approx([0.5, 0.1], abs=0.04)
    assert any("may itself be a phenotype" in note for note in found.ledger.notes)
    for labels, message in (
        (sheet.assign(quality=""), "marks 0 good and 0 bad"),
        (sheet.assign(quality="maybe"), "holds 'maybe'; write good or bad"),
        (sheet.drop(columns="well"), "fit several cells"),
    ):
        with pytest.raises(InputError, match=message):
            run("cells.csv", quality_labels=labels)


def test_a_sheet_finds_its_cells_by_position_once_they_are_renumbered(run, plate, left_out):
    at = np.arange(len(plate)) % 60
    cells = plate.assign(cell=at + 1, x=at * 20.0, y=at % 7 * 30.0, nucleus_area=100 + 80 * (at % 3 == 0) + at % 5)
    sheet = run(cells, max_clusters=2).quality_sheet
    sheet["quality"] = np.where(sheet["x"] % 60 == 0, "bad", "good")
    again = cells.assign(cell=at, x=cells["x"] + np.where(at == 7, 5, 0.4))[at > 0]
    found = run(again, quality_labels=sheet, max_clusters=2)
    assert (found.cells["left_out"] == "poor quality").tolist() == (again["nucleus_area"] > 150).tolist()
    assert len(left_out(found, "names no cell")) == sheet["cell"].isin(["1", "8"]).sum() > 0


def null_plates(values, plates=1):
    """Eight control wells and eight of an inert drug, dealt out to the plates."""
    well = np.arange(16).repeat(len(values) // 16)
    about = {"plate": well % plates, "well": [f"B{at + 1:02}" for at in well]}
    return pd.DataFrame(values).add_prefix("m").assign(**about, treatment=np.where(well < 8, "DMSO", "drug"))


@pytest.mark.parametrize(("features", "boundary"), [(1, "calibrated"), (2, "paper"), (4, "calibrated")])
def test_common_counts_on_the_boundary_are_inside(run, features, boundary):
    for seed in range(3):
        found = run(null_plates(np.random.default_rng(seed).poisson(0.7, (4800, features))), boundary=boundary)
        assert found.treatments["penetrance"].max() < 0.06


@pytest.mark.parametrize(
    ("draw", "features", "plates", "expected"),
    [
        (lambda rng, shape: rng.standard_normal(shape), 1, 1, 0.05),
        (lambda rng, shape: rng.lognormal(0, 0.7, shape), 2, 2, 0.05),
        (lambda rng, shape: rng.poisson(0.7, shape), 4, 1, 0.05),
        (lambda rng, shape: rng.poisson(0.7, shape), 1, 4, 0.034),  # the share with 3 or more; with 2 it is 0.16
        (lambda rng, shape: rng.random(shape) < 0.1, 1, 2, 0),
    ],
)
def test_few_features_leave_as_near_five_percent_outside_as_ties_allow(run, draw, features, plates, expected):
    tables = [null_plates(draw(np.random.default_rng(seed), (9600, features)) * 1.0, plates) for seed in (0, 1)]
    first = run(tables[0])
    for found in (first, run(tables[1], model=first)):
        assert found.treatments["penetrance"].tolist() == pytest.approx([expected] * 2, abs=0.012)


@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_rows_the_names_of_genes_and_units_change_nothing(run, screen, drawn, seed):
    """One field a well, counts in the first feature, and fewer cells fitted than there are: every draw is made."""
    settings = {"control_cells": 1500, "cluster_cells": 1500, "max_clusters": 5, "starts": 1, "seed": seed}
    cells = (
        drawn[0].drop(columns=["field", "cell"]).assign(golgi_feature_02=lambda x: (x["golgi_feature_02"] / 3).round())
    )
    first = run(cells, screen.layout, **settings)
    shuffled = cells.assign(golgi_feature_03=cells["golgi_feature_03"] * 1024).sample(frac=1, random_state=seed)
    again = run(shuffled, screen.layout.iloc[::-1].replace("GENE0", "X", regex=True), **settings)
    for name in ("wells", "signatures", "distances", "bic", "control_curve", "agreement"):
        numbers = (
            getattr(own, name).select_dtypes("number").to_numpy(float, na_value=np.nan) for own in (first, again)
        )
        np.testing.assert_allclose(*numbers, rtol=1e-6, err_msg=name)


def test_counts_pass_qc_on_several_plates_unless_their_wells_differ(device, no_stray_tensors):
    rng = np.random.default_rng(0)
    cells = null_plates(rng.standard_normal((4800, 3)), plates=2)
    cells["foci"], cells["spots"] = rng.poisson(0.7, 4800), rng.poisson(3, 4800)
    cells["mostly zero"] = rng.exponential(size=4800) * (rng.random(4800) < 0.3)
    cells["uneven"] = rng.poisson(rng.permutation(np.geomspace(0.5, 8, 16)).repeat(300))
    assert phenotypes(cells, device=device).qc_path["removed"][1:].tolist() == ["uneven"]


def test_one_wild_control_cell_hides_no_shift(run):
    cells = null_plates(np.random.default_rng(0).standard_normal((1600, 6)))
    cells.loc[800:, "m0"] += 8
    cells.loc[5, "m0"] = 1e4
    found = run(cells, max_clusters=1)
    assert found.treatments.set_index("treatment")["penetrance"]["drug"] > 0.95
    assert any("wild" in note and "m0" in note for note in found.ledger.notes)


def test_a_row_counter_of_any_name_is_no_feature(run, plate):
    assert run(plate.assign(idx=plate.index + 5, nth=plate.index % 60), feature_qc=False).features == list(plate)[3:]


def test_a_lone_hit_is_named_as_the_reason_for_no_network(run, plate):
    assert run(plate, clusters=2, min_cluster_cells=1).stopped.endswith("no network: only one treatment is a hit.")
