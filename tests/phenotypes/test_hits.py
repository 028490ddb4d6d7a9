import numpy as np
import pandas as pd
import pytest

from benchmarks.phenotypes.calibration import CALIBRATION, CONTROL, QUICK, Plates


def check(result, name):
    return result.checks.set_index("name").loc[name]


def flawed_plate(**design):
    return Plates(**design).draw(seed=0)


@pytest.mark.parametrize(
    "flaw",
    [
        "edge, drift and striped rows",
        "two control wells",
        "a tenth of the wells spoilt",
        "single wells that vary in brightness",
        "three rows in blocks",
        "fields out of focus",
        "debris taken for cells",
        "controls cleaner than other wells",
        "the same with single wells",
    ],
)
def test_a_flaw_makes_no_hit(flaw):
    trial = CALIBRATION.scenarios[flaw].run(1, True)
    assert trial.power() == 1
    assert (trial.called & ~trial.real).sum() <= (len(trial.real) > 20)


@pytest.mark.parametrize(
    "design",
    [
        {"controls": 4, "well_sd": 0.2, "replicates": 1},
        {"replicates": 10, "planted": 2, "drift": 1.5, "controls_lie": "left", "mixed": True},
    ],
    ids=str,
)
def test_few_controls_or_few_treatments_suffice(run, design):
    hits = run(flawed_plate(**design), **QUICK).hits
    assert hits.str.split().str[0].tolist() == ["planted"] * design.get("planted", 4)


def test_a_yes_or_no_feature_is_not_moved_for_position(run):
    cells = flawed_plate(drift=2, controls_lie="left", planted=0, cells=50)
    cells["positive"] = 1.0 * (cells["m0"] > 13)
    means = run(cells, features=["m0", "m1", "positive"], feature_qc=False, **QUICK).treatment_features
    last = cells["treatment"].iloc[-1]
    shift = means[means["treatment"] == last].set_index("feature")["mean_z"]
    assert abs(shift["m0"]) < 0.3 < 1 < shift["positive"]


def test_a_series_in_blocks_is_not_taken_for_a_trend(run):
    cells = flawed_plate(shape=(4, 6), controls=4, controls_lie="left", planted=0, drift=2)
    assert run(cells, **QUICK).hits.empty
    cells["treatment"] = cells["treatment"].str.replace(r"inert (\d)", r"TNF \1 ng/ml", regex=True)
    assert len(run(cells, **QUICK).hits) >= 3


def test_a_blurred_field_is_left_out_and_named(run):
    cells = flawed_plate(shape=(4, 6), controls=8, planted=0)
    blurred = (cells["well"] == cells["well"].iloc[-1]) & (cells["field"] == 2)
    cells.loc[blurred, ["m0", "m1", "m2"]] += 5
    found = run(cells, **QUICK)
    assert found.cells["left_out"][blurred].eq("its field is unlike the rest of its well").all()
    assert cells["well"].iloc[-1] in check(found, "Stray fields")["detail"]
    assert run(cells, columns={"field": "none"}, exclude_features="field", **QUICK).cells["left_out"].eq("").all()


def test_position_is_measured_and_can_be_left_in(run, device, no_stray_tensors):
    cells = flawed_plate(drift=2, controls_lie="left")
    corrected, left = (run(cells, position=position, **QUICK | {"device": device}) for position in (True, False))
    assert len(left.hits) > len(corrected.hits) + 5
    assert corrected.wells["shift_after"].median() < corrected.wells["shift_before"].median() / 2
    assert [check(found, "Plate position")["status"] for found in (corrected, left)] == ["pass", "warn"]
    pd.testing.assert_frame_equal(corrected.cells[["m0"]], cells[["m0"]])


def test_few_treatments_in_blocks_cannot_be_told_from_position(run, plate):
    assert "cannot be told apart" in check(run(plate), "Plate position")["detail"]


def test_what_all_treatments_share_is_not_taken_for_position(run):
    found = run(flawed_plate(controls_lie="left", planted=20, same_phenotype=True), **QUICK)
    assert len(found.hits) == 20
    assert "cannot be told apart" in check(found, "Plate position")["detail"]


def test_without_a_null_no_hit_is_called(run, plate):
    found = run(plate[120:])
    assert found.treatments[["p", "fdr", "hit"]].isna().all(axis=None)
    assert check(found, "Control wells")["status"] == "fail"


def test_a_hit_needs_the_fdr_and_the_penetrance(run, plate):
    assert [len(run(plate, **settings).hits) for settings in ({}, {"fdr": 1e-9}, {"min_penetrance": 0.9})] == [1, 0, 0]


@pytest.mark.parametrize("alone", [False, True])
def test_a_feature_that_is_zero_in_the_controls_counts(run, alone):
    cells = flawed_plate(planted=0, cells=60)
    cells["foci"] = np.random.default_rng(0).poisson(3.0 * (cells["treatment"] == "inert 3")) / 1000
    assert run(cells, features="foci" if alone else (), **QUICK).hits.tolist() == ["inert 3"]


def test_loss_of_cells_is_found_even_where_none_is_left(run, tmp_path):
    cells = flawed_plate(planted=0, replicates=2, cells=80)
    layout = cells[["plate", "well", "treatment"]].drop_duplicates()
    survival = cells["treatment"].map({"inert 1": 0, "inert 2": 0.1, "inert 3": 0.3, "inert 4": 0.75}).fillna(1)
    cells = cells[np.random.default_rng(0).random(len(cells)) < survival].drop(columns="treatment")
    unmeasured = layout.assign(plate="P2", treatment="later")
    found = run(cells, pd.concat([layout, unmeasured]), out=tmp_path, report=False, **QUICK)
    table = pd.read_csv(tmp_path / "treatments.csv", index_col="treatment")
    assert table["cell_loss"].dtype == bool
    assert set(table.index[table["cell_loss"]]) == {"inert 1", "inert 2", "inert 3"}
    assert "inert 1 (0% left)" in (tmp_path / "run.json").read_text()
    assert found.hits.empty
    partly_imaged = run(cells[cells["well"] < "C"], layout, **QUICK)
    assert partly_imaged.wells["cells"].min() > 0


def test_missing_values_are_named_only_if_they_differ_between_treatments(run):
    cells, rng = flawed_plate(planted=0, cells=80), np.random.default_rng(0)
    for share, status in ((0.3, "pass"), (0.7, "warn")):
        gaps = rng.random(len(cells)) < np.where(cells["treatment"] == "inert 2", share, 0.3)
        found = check(run(cells.assign(m0=cells["m0"].mask(gaps)), **QUICK), "Missing values")
        assert (found["status"], "inert 2" in found["detail"]) == (status, status == "warn")


@pytest.mark.parametrize(("rows", "is_kept"), [(8, True), (3, False)])
def test_cells_without_foci_are_not_lost_for_having_no_size_of_foci(run, rows, is_kept):
    cells, rng = flawed_plate(shape=(rows, 12), planted=0, cells=50), np.random.default_rng(0)
    cells["foci_count"] = (9 + rng.poisson(2, len(cells))) * (cells["treatment"] != "inert 2")
    cells["foci_size"] = pd.Series(rng.normal(9, 1, len(cells))).where(cells["foci_count"] > 0)
    found = run(cells, **QUICK)
    assert (found.hits.tolist(), check(found, "Missing values")["status"]) == (["inert 2"], "pass")
    assert ("foci_size" in found.features) == is_kept


def test_loss_of_cells_is_found_beside_two_control_wells(run, plate):
    layout = pd.concat([plate[["well", "treatment"]], pd.DataFrame({"well": ["C07", "C08"], "treatment": "lethal"})])
    found = run(plate[60:].drop(columns="treatment"), layout[60:].drop_duplicates(), **QUICK).treatments
    assert found["treatment"][found["cell_loss"]].tolist() == ["lethal"]


def test_a_column_of_few_cells_is_named_as_position(run):
    cells = flawed_plate(planted=0, replicates=1, cells=60)
    found = run(cells[~cells["well"].str.endswith("06") | (cells.index % 5 == 0)], **QUICK)
    assert any("put down to position" in note and "B06" in note for note in found.ledger.notes)


def test_a_plate_given_twice_counts_once(run, plate, left_out):
    copy = plate.assign(plate="again").sample(frac=1, random_state=0)
    once, twice = run(plate), run(pd.concat([plate, copy]))
    pd.testing.assert_frame_equal(once.treatments, twice.treatments)
    assert left_out(twice, "a copy") == ["again"]
    assert (twice.cells["left_out"] == "a copy of another plate").sum() == len(plate)
    assert check(run(pd.concat([plate, copy.replace("drug", "other")])), "Repeated plates")["status"] == "fail"


@pytest.mark.parametrize(("name", "reason"), [("C04", "row of its well"), ("C07", "well")])
def test_a_well_given_twice_counts_once(run, plate, name, reason):
    twice = run(pd.concat([plate, plate[plate["well"] == "C04"].assign(well=name)]), **QUICK)
    pd.testing.assert_frame_equal(run(plate, **QUICK).treatments, twice.treatments)
    assert (twice.cells["left_out"] == f"a copy of another {reason}").sum() == 60


@pytest.mark.parametrize("header", ["Metadata_mg_per_ml", "dose_step", "log10_dose", "Metadata_siRNA_conc"])
def test_doses_are_never_pooled(run, plate, header):
    dose = plate["well"].map({"C04": 0.1, "C05": 0.1, "C06": 3}).fillna(0).astype(np.float32)
    assert set(run(plate.assign(**{header: dose})).treatments["treatment"]) == {CONTROL, "drug 0.1", "drug 3"}


def test_edges_grow_in_step_with_the_treatments(run, result, screen, drawn):
    found = run(drawn[0], screen.layout, model=result, max_neighbours=1, max_distances=3)
    assert found.distances.empty
    assert len(result.distances) == len(result.nodes)
    assert len(found.nodes) / 2 <= len(found.edges) < len(found.nodes) < len(result.edges)


def test_a_spoilt_control_well_is_no_part_of_the_controls_penetrance_or_of_z_prime(run):
    result = run(max_clusters=2, starts=1)
    controls = result.wells[result.wells["role"] == "control"]
    sound = controls[controls["penetrance"] < 0.3]
    assert len(sound) == len(controls) - 1
    row = result.treatments.set_index("role").loc["control"]
    assert row["penetrance"] == pytest.approx(sound["outside"].sum() / sound["cells"].sum())
    assert row["high"] < 0.06
    assert result.plates["control_penetrance"].max() < 0.06
    assert result.plates["z_prime"].min() > 0.5
