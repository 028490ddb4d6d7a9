"""Flawed plates and awkward tables, each with its right answer."""

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, plates
from hcs_torch.tables.wells import well_names


def screen(sources=2, copies=2, controls=True, biology=0.0, seed=0):
    """Plates of 384 wells and a gene a position. Noise has an SD of 5 about 100, and positive controls lie at 20."""
    rng = np.random.default_rng(seed)
    source, copy, row, column = np.indices((sources, copies, 16, 24)).reshape(4, -1)
    spot = source * 384 + row * 24 + column
    role = np.select([controls & (column == 0), controls & (column == 23)], ["negative", "positive"], "sample")
    effect = np.select([role == "sample", role == "positive"], [rng.normal(0, biology, sources * 384)[spot], -80])
    table = pd.DataFrame({"plate": [f"L{s}R{c}" for s, c in zip(source, copy, strict=True)], "role": role})
    genes = np.where(role == "sample", "G" + spot.astype(str), "")
    return table.assign(well=well_names(row + 1, column + 1), gene=genes, value=rng.normal(100 + effect, 5))


def failed(result):
    return result.plates.query("status == 'failed'").set_index("plate")["reason"].to_dict()


def on_plate(wells, plate, change):
    chosen = wells["plate"] == plate
    return wells.assign(
        value=wells["value"].mask(chosen, pd.Series(change(wells["value"][chosen].to_numpy()), wells.index[chosen]))
    )


def noise(sd):
    return lambda values: np.random.default_rng(9).normal(100, sd, len(values))


@pytest.mark.parametrize(
    ("change", "settings", "reason"),
    [
        (noise(5), {}, "controls lie"),
        (noise(5), {"controls": False}, "disagrees"),
        (noise(80), {"controls": False}, "scatter"),
        (lambda values: values[::-1], {}, "180 degrees"),
        (lambda values: values[::-1], {"controls": False, "copies": 3}, "180 degrees"),
        (lambda values: values * 0, {"controls": False}, "one value"),
    ],
)
def test_a_failed_plate_is_left_out_and_its_twins_are_used(change, settings, reason):
    result = plates(on_plate(screen(3, biology=12, **settings), "L1R1", change))
    assert list(failed(result)) == ["L1R1"]
    assert reason in failed(result)["L1R1"]
    assert "L1R1" not in set(result.wells["plate"])


def test_of_two_plates_without_controls_the_turned_one_cannot_be_told():
    result = plates(on_plate(screen(controls=False, biology=12), "L1R1", lambda values: values[::-1]))
    assert not failed(result)
    assert result.checks.set_index("name")["status"]["Plates"] == "fail"


def test_a_dim_plate_and_a_stray_control_fail_nothing():
    wells = on_plate(screen(biology=12), "L0R0", lambda values: values / 4)
    wells.loc[wells.eval("plate == 'L1R0' and well == 'C24'"), "value"] = 400
    assert not failed(plates(wells))


def test_plates_are_kept_and_dropped_by_name():
    wells = on_plate(screen(), "L1R1", noise(5))
    assert failed(plates(wells, keep_plates="L1R1", drop_plates="L0*0")) == {"L0R0": "it is named in drop_plates"}
    with pytest.raises(InputError, match="leaves no plate"):
        plates(wells, drop_plates="*")


def test_edges_gradients_and_a_noisy_plate_make_no_hits(device):
    wells = screen(4)
    column = wells["well"].str[1:].astype(int)
    wells["value"] -= 20 * wells["well"].str.contains("^[AP]") + 0.8 * column
    wells = on_plate(wells, "L2R0", lambda values: values + np.random.default_rng(1).normal(0, 9, 384))
    wells.loc[wells["gene"].isin(["G5", "G200"]), "value"] -= 45
    assert set(plates(wells, device=device).hits["treatment"]) == {"G5", "G200"}
    assert (
        plates(wells, position=False)
        .scores.nsmallest(100, "effect")["treatment"]
        .isin(wells["gene"][wells["well"].str.contains("^[AP]")])
        .mean()
        > 0.9
    )


def test_where_most_samples_are_active_the_controls_set_the_centre(device):
    wells = screen()
    active = wells["gene"].str[-1].isin(list("0123456"))
    wells.loc[active, "value"] -= 45
    scores = plates(wells, device=device).scores.set_index("treatment")
    is_active = scores.index.isin(wells["gene"][active])
    assert (scores["fdr"][is_active] <= 0.05).mean() > 0.98
    assert (scores["fdr"][~is_active] <= 0.05).mean() < 0.1
    assert scores["percent_of_control"][is_active].mean() == pytest.approx(55, abs=2)
    assert abs(plates(wells, centre="samples").scores["effect"].median()) < 0.1


def test_controls_with_an_effect_of_their_own_make_no_hits():
    wells = screen()
    wells.loc[wells["role"] == "negative", "value"] += 25
    result = plates(wells)
    assert len(result.hits) <= 1
    assert result.checks.set_index("name")["status"]["Reference wells"] == "warn"


def test_controls_in_an_outer_column_share_its_gradient():
    wells = screen()
    wells["value"] += 1.5 * wells["well"].str[1:].astype(int) * np.where(wells["plate"] == "L0R0", 1, -0.5)
    result = plates(wells)
    centres = result.wells.query("role != 'positive'").groupby(["role", "plate"])["value"].median()
    assert centres["sample"].abs().max() < 0.2
    assert centres["negative"].abs().max() < 1.2


def test_a_spread_near_zero_stays_sane_and_a_rare_count_still_counts():
    rng = np.random.default_rng(0)
    wells = screen(1, 1, controls=False).assign(gene=[f"G{at}" for at in rng.permutation(384) // 3])
    wells["ratio"] = 1 + 1e-7 * rng.normal(size=384) + 0.2 * (rng.random(384) < 0.2)
    result = plates(wells.assign(spots=rng.poisson(40 * (wells["gene"] == "G7"))))
    assert result.wells["ratio"].abs().max() < 10
    assert result.hits[["treatment", "feature", "direction", "rank"]].to_numpy().tolist() == [
        ["G7", "spots", "high", 1]
    ]


@pytest.mark.parametrize(
    ("name", "values", "rows"),
    [
        ("Conc (µM)", [0.1, 1, 10], 3),
        ("amount", [0.1, 1, 10], 3),
        ("level", ["10 nM", "1 µM", "30 µM"], 3),
        ("host", ["HeLa", "U2OS", "A549"], 3),
        ("Gy", [0, 2, 5], 3),
        ("Line", ["A", "B", "C"], 3),
        ("MOI", [1, 2, 3], 3),
        ("Type", ["HeLa", "U2OS", "A549"], 3),
        ("cell_id", ["HeLa", "U2OS", "A549"], 3),
        ("Pathogen", ["flu", "RSV", "mock"], 3),
        ("stimulus", ["", "TNF", "IL1"], 3),
        ("copy", ["x", "y", "z"], 1),
        ("take", [1, 2, 3], 1),
    ],
)
def test_doses_and_conditions_are_never_pooled(name, values, rows):
    wells = screen(1, 3, controls=False)
    column = np.repeat(values, 384)
    layout = wells.drop(columns="value").assign(**{name: column})
    assert len(plates(wells[["plate", "well", "value"]], layout).scores) == 384 * rows
    if rows > 1:
        assert len(plates(wells.assign(**{name: column})).scores) == 384 * rows


def test_dilutions_from_different_top_doses_are_doses_under_any_name():
    wells = screen(1, controls=False)
    number = wells["gene"].str[1:].astype(int)
    wells = wells.assign(gene="C" + (number // 8).astype(str), amount=(1 + number // 8 % 5) * 3.0 ** (number % 8))
    scores = plates(wells).scores
    assert (set(scores["feature"]), len(scores)) == ({"value"}, 384)


@pytest.mark.parametrize("size", [1, 0.37])
def test_rare_events_that_coincide_by_chance_are_no_hits(size):
    wells = screen(controls=False)
    assert plates(wells.assign(value=size * (np.random.default_rng(0).random(len(wells)) < 0.1))).hits.empty


def test_annotations_are_no_features_and_compounds_are_not_pooled_by_target():
    wells = screen(1, controls=False).rename(columns={"gene": "Compound"})
    number = wells["Compound"].str[1:].astype(int)
    extras = {"Entrez": number, "PubChem CID": number * 7, "Molecular Weight": number + 0.5, "Valid Plates": 2}
    scores = plates(wells.assign(**extras, solubility=number / 3, Target="T" + (number // 8).astype(str))).scores
    assert (set(scores["feature"]), len(scores)) == ({"value"}, 384)


@pytest.mark.parametrize("name", ["Object No", "Nuclei - Object No", "cell", "Cell Number", "ROI"])
def test_a_table_of_objects_is_averaged_by_well(name):
    wells = screen(1)
    objects = [wells.assign(**{name: at, "X": at * 9.5, "value": wells["value"] + at - 2}) for at in (1, 2, 3)]
    pd.testing.assert_frame_equal(plates(pd.concat(objects)).scores, plates(wells).scores, atol=1e-4)


def test_a_cellhts2_folder_is_enough_and_its_old_results_are_not_scored(tmp_path):
    wells = screen(controls=False)
    for plate, part in wells.groupby("plate"):
        part.assign(plate="Plate1")[["plate", "well", "value"]].to_csv(
            tmp_path / f"{plate}.txt", sep="\t", header=False, index=False
        )
    genes = wells.assign(Plate=wells["plate"].str[1].astype(int) + 1)[["Plate", "well", "gene"]].drop_duplicates()
    genes.to_csv(tmp_path / "Annotation.txt", sep="\t", index=False)
    genes.assign(Score=1.5).to_csv(tmp_path / "Analysis.txt", sep="\t", index=False)
    listed = "".join(f"L{source}R{copy}.txt\t{source + 1}\t{copy + 1}\n" for source in (0, 1) for copy in (0, 1))
    (tmp_path / "Platelist.txt").write_text("Filename\tPlate\tReplicate\n" + listed)
    (tmp_path / "Plateconf.txt").write_text("Wells: 384\nPlates: 2\nPlate\tWell\tContent\n*\t*\tsample\n")
    result = plates(tmp_path)
    expected = plates(wells.assign(replicate=wells["plate"].str[-1])).scores
    pd.testing.assert_frame_equal(result.scores, expected, atol=1e-5)
    assert any("Analysis.txt" in entry.items[0] for entry in result.ledger.left_out if "results" in entry.reason)


def test_a_noisy_plate_fails_even_if_its_strongest_hits_show_through():
    wells = screen(3)
    is_hit = wells["gene"].str.endswith("7")
    wells["value"] -= 40 * is_hit
    result = plates(on_plate(wells, "L1R1", lambda values: values + np.random.default_rng(1).normal(0, 25, 384)))
    assert list(failed(result)) == ["L1R1"]
    assert set(result.hits["treatment"]) >= set(wells["gene"][is_hit])


def test_a_condition_with_replicates_of_its_own_is_kept_apart_whatever_its_name_and_coverage():
    wells = screen(3, 4, controls=False)
    later = wells["plate"].str[-1] > "1"
    assert set(plates(wells.assign(Arm=np.where(later, 2, 1))).scores["feature"]) == {"value@1", "value@2"}
    partial = wells.assign(Host=np.where(later, "KO" + wells["plate"].str[1], "WT"))
    assert plates(partial).scores["wells"].max() == 2


def test_a_plate_for_each_dose_still_loses_its_edge_and_keeps_its_hits():
    wells = screen(1, 8, controls=False)
    wells["dose"] = 10.0 ** (wells["plate"].str[-1].astype(int) // 2)
    wells["value"] -= 25 * wells["well"].str.match("A|P|.01|.24") + 40 * (wells["gene"] == "G100")
    hits = plates(wells).hits
    assert hits["treatment"].str.startswith("G100 @").sum() == 4
    assert len(hits) <= 5
    assert hits["percent_of_control"][:4].mean() == pytest.approx(60, abs=7)


@pytest.mark.parametrize("name", ["Compound Name", "compound_id", "Sample"])
def test_compounds_are_found_under_their_other_names(name):
    scores = plates(screen(1, controls=False).rename(columns={"gene": name})).scores
    assert (len(scores), set(scores["wells"])) == (384, {2})


def test_a_screen_without_replicates_tells_measurements_from_bookkeeping():
    wells = screen(1, 1, controls=False)
    names = ["Cell Number", "y", "NCBI Gene", "Row Index", "Timestamp", "Volume (nL)", "ValidFieldCount"]
    wells[names] = np.random.default_rng(0).integers(500, 900, (384, len(names)))
    assert set(plates(wells).scores["feature"]) == {"value", "Cell Number", "y"}


@pytest.mark.parametrize("name", ["Z-Score (value)", "value_z", "percent_inhibition"])
def test_old_scores_of_the_same_wells_are_not_scored_again(tmp_path, name):
    wells = screen(1)
    wells.to_csv(tmp_path / "raw.csv", index=False)
    wells.rename(columns={"value": name}).to_csv(tmp_path / "analysis.csv", index=False)
    assert set(plates(tmp_path).scores["feature"]) == {"value"}


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("dead", ["[I-P]", ".(1[3-9]|2[0-3])", "[ACEGIKMO]", "[A-D]"])
def test_a_partly_dead_plate_fails_and_its_twin_keeps_the_hits(dead, copies):
    wells = screen(3, copies)
    is_hit = wells["gene"].str.endswith("77")
    wells["value"] -= 45 * is_hit
    wells.loc[(wells["plate"] == "L1R0") & wells["well"].str.match(dead), "value"] /= 20
    result = plates(wells)
    assert list(failed(result)) == ["L1R0"]
    found, planted = set(result.hits["treatment"]), set(wells["gene"][is_hit & (wells["plate"] != "L1R0")])
    assert found >= planted
    assert len(found - planted) <= 2


def test_rows_that_die_in_every_replicate_and_a_steep_gradient_are_no_dead_parts(device):
    wells = on_plate(screen(3), "L0R0", lambda values: values * np.linspace(0.2, 1.8, 384))
    wells.loc[wells["plate"].str.startswith("L1") & wells["well"].str.match("[A-F]"), "value"] /= 20
    reasons = failed(plates(wells, device=device))
    assert set(reasons) <= {"L0R0"}  # which may fail for its scatter
    assert "dispenser" not in reasons.get("L0R0", "")


def with_hits(wells, ending, change):
    is_hit = wells["gene"].str.endswith(ending)
    return wells.assign(value=wells["value"] + change * is_hit), set(wells["gene"][is_hit])


@pytest.mark.parametrize(("move", "reason"), [(np.flip, "180 degrees"), (lambda values: np.roll(values, 24), "row up")])
def test_three_hits_show_that_a_plate_is_misplaced(move, reason):
    wells, _ = with_hits(screen(1, 3, controls=False), "55", -45)
    assert reason in failed(plates(on_plate(wells, "L0R1", move)))["L0R1"]


def test_a_layout_that_is_a_column_off_is_refused():
    wells = screen()
    wells["value"] = np.roll(wells["value"], -1)
    with pytest.raises(InputError, match="only when it is moved one column right"):
        plates(wells)


def test_an_export_saved_under_two_names_counts_once():
    wells = screen(biology=12)
    original = wells["value"][wells["plate"] == "L0R0"].to_numpy()
    for name in ("L0R1", "L1R0"):
        assert failed(plates(on_plate(wells, name, lambda _: original))) == {name: "it has the same values as L0R0"}


def test_a_dead_patch_is_left_out_but_the_reagents_of_one_gene_are_not(device):
    wells = screen(1)
    patch, block = (wells["well"].str.match(names) for names in ("[CD]0[5-7]", "[KL]1[12]"))
    patch &= wells["plate"] == "L0R1"
    wells.loc[block, "gene"] = "real"
    wells.loc[patch | block, "value"] -= 70
    result = plates(wells, device=device)
    assert [len(entry.items) for entry in result.ledger.left_out] == [6]
    assert result.hits["treatment"].tolist() == ["real"]


def test_carry_over_and_an_uneven_tip_make_no_hits(device):
    wells, planted = with_hits(screen(controls=False), ("33", "77"), 400)
    wells["value"] += 0.1 * (wells["value"].shift(fill_value=100) - 100)
    wells["value"] += np.random.default_rng(1).normal(0, 25, len(wells)) * wells["well"].str.startswith("H")
    result = plates(wells, device=device)
    assert set(result.hits["treatment"]) == planted
    assert result.checks.set_index("name")["detail"].str.contains("up to (?:9|10|11)%")["Neighbouring wells"]
