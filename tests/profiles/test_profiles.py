import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.profiles.accuracy import BBBC021, against_copairs, mechanism_figures, sham_rate, simulated
from benchmarks.profiles.calibration import CALIBRATION
from hcs_torch import InputError
from hcs_torch.experiments.profiles.api import profiles
from hcs_torch.experiments.profiles.simulate import profile_screen

AS_THEY_ARE = {"normalize": "none", "select": False, "whiten": False}
ABOUT = ["Metadata_Plate", "Metadata_Well", "Metadata_Compound", "Metadata_Concentration", "Metadata_moa"]
SMALL = {"compounds": 40, "features": 50, "moved_features": 12, "effect": 2.5}


def status(result, name):
    return result.checks.set_index("name")["status"][name]


def left_out(result):
    return {item: entry.reason for entry in result.ledger.left_out for item in entry.items}


def test_the_files_are_those_of_the_contract(result, screen):
    written = pd.read_parquet(result.folder / "profiles.parquet")
    assert list(written) == ["plate", "well", "treatment", *screen.wells.columns[5:]]
    assert len(written) == len(screen.wells)
    assert written.select_dtypes("number").shape[1] == 80
    activity, neighbours, mechanisms = (
        pd.read_csv(result.folder / f"{name}.csv") for name in ("activity", "neighbours", "mechanisms")
    )
    assert list(activity)[:4] == ["treatment", "map", "p", "fdr"]
    assert list(mechanisms)[:4] == ["mechanism", "map", "p", "fdr"]
    assert len(screen.active ^ set(activity["treatment"][activity["fdr"] < 0.05])) <= 1
    assert mechanisms["map"].mean() > 0.95

    means = written[written["treatment"] != "DMSO"].groupby("treatment").mean(numeric_only=True)
    unit = means.div(np.linalg.norm(means, axis=1), axis=0)
    cosines = (unit @ unit.T).stack()
    assert len(neighbours) == 48 * 47
    pairs = pd.MultiIndex.from_frame(neighbours[["treatment", "neighbour"]])
    np.testing.assert_allclose(neighbours["similarity"], cosines[pairs], atol=1e-5)
    assert (neighbours.groupby("treatment")["similarity"].rank(ascending=False) == neighbours["rank"]).all()
    assert [offer["kind"] for offer in json.loads((result.folder / "run.json").read_text())["offers"]] == [
        "ranking",
        "network",
        "matrix",
    ]


def test_the_demo_passes_its_checks(command):
    status, said, _ = command("experiment=profiles", "report=false", "out=demo")
    assert status == 0
    assert "64 of 64 active" in said
    assert [check["status"] for check in json.loads(Path("demo/run.json").read_text())["checks"]] == ["pass"] * 4


def test_every_device_gives_the_same_answer(device, no_stray_tensors):
    wells = profile_screen(**SMALL, replicates=2, edge_shift=1).wells
    wells.iloc[3, 7] = np.nan
    here, there = profiles(wells, device="cpu"), profiles(wells, device=device, block_mb=0.05)
    assert "position_shift" in there.wells
    pd.testing.assert_frame_equal(here.profiles, there.profiles, atol=0.01)
    for name, key in (("activity", "treatment"), ("mechanisms", "mechanism")):
        pair = (getattr(found, name).set_index(key).sort_index()[["map", "p"]] for found in (here, there))
        pd.testing.assert_frame_equal(*pair, atol=0.02)


@pytest.mark.parametrize(
    ("flaw", "warning"),
    [
        ("edge and drift", None),
        ("replicates at one position", None),
        ("controls cleaner than other wells", None),
        ("a library plate without controls", "Control wells"),
        ("wells exported twice", "Repeated wells"),
        ("a contaminated control", "Stray controls"),
        ("a plate turned round", "Failed plates"),
        ("a dried patch", None),
        ("controls without the solvent", "Offset controls"),
        ("solvent that follows the dose", "Offset doses"),
    ],
)
def test_flaws_make_no_active_treatment_and_are_named(flaw, warning):
    trial = CALIBRATION.scenarios[flaw].run(0, True)
    assert (trial.inert_p() < 0.05).mean() <= 0.08
    assert trial.power() >= (0.85 if "cleaner" in flaw else 0.95)
    assert [check.name for check in trial.ledger.checks if check.status != "pass"] == [warning] * bool(warning)


@pytest.mark.parametrize(("alike", "potency_sd"), [(0.75, 0), (1, 0.5)])
def test_compounds_that_act_alike_are_no_offset_if_some_are_inert_or_potencies_differ(alike, potency_sd):
    wells, rng = profile_screen(**SMALL, replicates=3, active_share=0).wells, np.random.default_rng(0)
    compounds = wells["Metadata_Compound"].unique()[1:]
    potency = pd.Series(rng.lognormal(0, potency_sd, 40), compounds)[: round(40 * alike)]
    usual = wells.iloc[:, 5:].groupby(wells["Metadata_Plate"]).std().mean()
    effect = 2.5 * usual * rng.standard_normal(50)
    wells.iloc[:, 5:] += np.outer(wells["Metadata_Compound"].map(potency).fillna(0), effect).astype(np.float32)
    activity = profiles(wells).activity
    assert (activity["active"] == activity["compound"].isin(potency.index)).mean() > 0.9


def shifted_at_the_high_dose(potency):
    """A screen in which each compound moves its high dose in one direction, by its ``potency``."""
    wells = profile_screen(**SMALL, replicates=3, active_share=0).wells
    usual = wells.iloc[:, 5:].groupby(wells["Metadata_Plate"]).std().mean()
    amount = wells["Metadata_Compound"].map(pd.Series(potency, wells["Metadata_Compound"].unique()[1:])).fillna(0)
    effect = usual * np.random.default_rng(0).standard_normal(50)
    wells.iloc[:, 5:] += np.outer(amount * (wells["Metadata_Concentration"] == "10"), effect).astype(np.float32)
    return wells


def test_solvent_is_found_where_each_compound_has_its_own_doses():
    wells = shifted_at_the_high_dose(0.8)
    wells["Metadata_Concentration"] = wells["Metadata_Concentration"].astype(int) * wells["Metadata_Compound"].rank()
    result = profiles(wells)
    assert not result.activity["active"].any()
    assert status(result, "Offset doses") == "warn"


def test_a_high_dose_that_is_toxic_by_degrees_is_no_solvent():
    activity = profiles(shifted_at_the_high_dose(2.5 * np.random.default_rng(1).lognormal(0, 0.5, 40))).activity
    assert (activity["active"] == (activity["dose"] == "10")).mean() > 0.9


def test_mechanisms_of_too_few_compounds_are_no_negative_answer(tmp_path):
    wells = profile_screen(**SMALL, replicates=3, active_share=0.1, mechanisms=2).wells
    assert profiles(wells, out=tmp_path, report=False).mechanisms["map"].tolist() == [1, 1]
    summary = " ".join(json.loads((tmp_path / "run.json").read_text())["summary"])
    assert "cannot tell" in summary
    assert "For 0 of" not in summary


def test_profiles_that_were_sphered_on_their_controls_are_named(screen):
    values = screen.wells.iloc[:, 5:35].astype(float)
    variances, axes = np.linalg.eigh(values[screen.wells["Metadata_Compound"] == "DMSO"].cov())
    sphered = screen.wells[ABOUT].join((values @ (axes / np.sqrt(variances))).add_prefix("sphered"))
    assert status(profiles(sphered), "Whitened input") == "warn"


def test_left_in_position_effects_are_named():
    screen = profile_screen(**SMALL, drift=2, controls_lie="left")
    found = profiles(screen.wells, position=False, fdr=0.1, neighbours=2)
    assert status(found, "Plate position") == "warn"
    assert found.activity["active"].sum() > len(screen.active) + 10
    assert found.neighbours["rank"].max() == 2


def test_whitening_helps_where_replicates_are_few_and_signal_sits_in_few_features():
    design = {"compounds": 40, "replicates": 2, "features": 100, "moved_features": 4, "effect": 3.5}
    default, plain = simulated(seeds=2, **design), simulated(seeds=2, settings={"whiten": False}, **design)
    assert default["found"] > max(plain["found"], 0.7)
    assert default["mechanism mAP"] > max(plain["mechanism mAP"], 0.9)


def test_profiles_can_be_taken_as_they_are_under_the_inputs_names(screen):
    wells = screen.wells.assign(Cells_Location_Center_X=1.0, Metadata_Plate=screen.wells["Metadata_Plate"].str[1:])
    wells["Metadata_Well"] = wells["Metadata_Well"].str.replace(r"(?<=\D)0", "", regex=True)
    found = profiles(wells, **AS_THEY_ARE)
    expected = wells.set_index(ABOUT[:2]).iloc[:, 3:]
    np.testing.assert_allclose(found.profiles.set_index(["plate", "well"]).loc[expected.index].iloc[:, 1:], expected)
    assert status(found, "Batch effects") != "pass"


def test_unusable_features_and_wells_are_named(screen):
    wells, first = screen.wells.copy(), screen.wells.columns[5]
    wells = wells.assign(flat=3.0, twin=2 * wells[first], Nuclei_Parent_Cells=wells[first] % 1, unwanted=1)
    wells["gappy"] = wells.iloc[:, 6].sample(frac=0.5, random_state=0)
    wells["foci"] = 5.0 * (wells["Metadata_Compound"] == "compound01")
    wells.iloc[20, 5:], wells.iloc[21, 6] = np.nan, np.inf
    found = profiles(wells, exclude_features="unw*")
    assert set(left_out(found)) == {
        "flat",
        "twin",
        "Nuclei_Parent_Cells",
        "gappy",
        "unwanted",
        " ".join(wells.iloc[20, :2]),
    }
    assert np.isfinite(found.profiles[found.features]).all(axis=None)
    assert found.treatment_features.query("treatment == 'compound01 10' and rank == 1")["feature"].item() == "foci"
    assert profiles(wells, features=["Cells_*"]).features == [name for name in wells if name.startswith("Cells_")]


def test_every_form_of_input_gives_the_same_profiles(result, screen, tmp_path):
    anndata = pytest.importorskip("anndata")
    wells, features = screen.wells, list(screen.wells.columns[5:])
    for plate, rows in wells.groupby("Metadata_Plate"):
        rows.to_csv(tmp_path / f"{plate}.csv", index=False, sep=";")
    wells[ABOUT].assign(dino=list(wells[features].to_numpy())).to_parquet(tmp_path / "vectors.parquet")
    obs = wells[ABOUT].astype(object).set_axis(pd.Index(wells.index.astype(str), dtype=object))
    cells = pd.concat([wells.assign(**{name: wells[name] + step for name in features}) for step in (-1, 0, 1)])
    skewed = pd.concat([wells, wells, wells.assign(**dict.fromkeys(features, 0.0))])
    for settings in (
        {"input": tmp_path / "P*.csv"},
        {"input": tmp_path / "vectors.parquet"},
        {"input": anndata.AnnData(wells[features].to_numpy(), obs)},
        {"input": wells.drop(columns=ABOUT[2:]), "layout": wells[ABOUT]},
        {"input": wells.rename(columns={"Metadata_moa": "kind"}).sample(frac=1), "columns": {"mechanism": "kind"}},
        {"input": cells},
        {"input": skewed, "aggregate": "median"},
    ):
        found = profiles(**settings, control="DMSO")
        np.testing.assert_allclose(found.profiles.iloc[:, 3:], result.profiles.iloc[:, 3:], atol=2e-3)
        assert found.profiles["treatment"].tolist() == result.profiles["treatment"].tolist()
        assert len(found.mechanisms) == 3


def test_single_wells_keep_their_profiles_and_neighbours(screen, tmp_path):
    found = profiles(screen.wells[screen.wells["Metadata_Plate"] == "P1"], out=tmp_path)
    assert len(pd.read_parquet(tmp_path / "profiles.parquet")) == 64
    assert found.activity[["map", "p", "fdr"]].isna().all(axis=None)
    assert len(found.neighbours) == 48 * 47
    assert status(found, "Replicate agreement") == "warn"


def test_too_few_controls_give_no_p_value_and_a_plate_without_any_is_named(screen):
    wells = screen.wells
    spare = wells["Metadata_Compound"].eq("DMSO") & (wells.groupby(ABOUT[0]).cumcount() > 0)
    found = profiles(wells[~spare])
    assert found.activity["p"].isna().all()
    assert status(found, "Control wells") == "fail"
    found = profiles(wells[(wells["Metadata_Compound"] != "DMSO") | (wells["Metadata_Plate"] != "P2")])
    assert status(found, "Control wells") == "warn"
    active = set(found.activity["treatment"][found.activity["active"]])
    assert len(active - screen.active) <= 1
    assert len(set(found.activity["treatment"][: len(screen.active)]) - screen.active) <= 1
    assert len(active & screen.active) >= 0.9 * len(screen.active)


def test_a_plate_given_twice_is_no_replicate(screen):
    plate = screen.wells[screen.wells["Metadata_Plate"] == "P1"]
    found = profiles(pd.concat([plate, plate.assign(Metadata_Plate="again")]))
    assert (len(found.profiles), status(found, "Repeated plates")) == (len(plate), "warn")
    assert found.activity["p"].isna().all()


def test_doses_are_taken_from_whichever_column_tells_them_apart(screen, result):
    wells, dose = screen.wells.drop(columns="Metadata_Concentration"), screen.wells["Metadata_Concentration"]
    by_mass = wells["Metadata_Compound"] < "compound10"
    for doses in (
        {"Metadata_Concentration": 10, "Metadata_dose_step": dose},
        {"Metadata_umol": dose.mask(by_mass), "Metadata_mg_per_ml": dose.where(by_mass)},
        {"dilution": dose},
    ):
        found = profiles(wells.assign(**doses), **AS_THEY_ARE)
        assert found.profiles["treatment"].tolist() == result.profiles["treatment"].tolist()
        assert found.features == result.features


def test_accents_do_not_split_a_treatment_and_case_is_named(screen):
    wells, first = screen.wells.copy(), screen.wells["Metadata_Plate"] == "P1"
    names = wells["Metadata_Compound"].replace("compound01", "rot\u00e9none")
    wells["Metadata_Compound"] = names.mask(first, names.str.normalize("NFD").replace("compound02", "Compound02"))
    found = profiles(wells, **AS_THEY_ARE)
    assert found.activity.set_index("treatment")["wells"]["rot\u00e9none 1"] == 3
    assert any("differ only in case" in note and "Compound02" in note for note in found.ledger.notes)


def test_batches_that_shape_the_profiles_are_named():
    wells = profile_screen(**SMALL | {"compounds": 80}, replicates=2).wells
    wells["run"] = np.where(wells["Metadata_Plate"].isin(["P1", "P2"]), 1, 2)
    assert status(profiles(wells, columns={"batch": "run"}), "Batch effects") == "pass"
    treated = (wells["run"] == 2) & (wells["Metadata_Compound"] != "DMSO")
    wells.iloc[treated, 5:25] += 4 * wells.iloc[:, 5:25].std().to_numpy()
    assert status(profiles(wells, columns={"batch": "run"}), "Offset controls") == "warn"  # which mends it
    assert status(profiles(wells, columns={"batch": "run"}, position=False), "Batch effects") != "pass"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda wells: wells.replace("DMSO", "solvent 7"), "no control was found"),
        (lambda wells: wells[wells["Metadata_Compound"] == "DMSO"], "every well is a control"),
        (
            lambda wells: wells[ABOUT].join(wells.query("Metadata_Compound != 'DMSO'").iloc[:, 5:]),
            "no control well has",
        ),
        (lambda wells: wells[ABOUT], "no column of measurements"),
        (lambda wells: wells[ABOUT].assign(area=1.0), "every feature is the same"),
        (lambda wells: wells.drop(columns="Metadata_Well").assign(ObjectNumber=1), "but no wells"),
    ],
)
def test_bad_input_is_refused_with_its_cause(screen, change, message):
    with pytest.raises(InputError, match=message):
        profiles(change(screen.wells))


@pytest.mark.browser
def test_the_report_is_readable_and_a_card_has_neighbours_and_features(result, read_report):
    report, best = read_report(result.folder), result.activity["treatment"][0]
    card = report.look_up(best)
    assert result.neighbours.query("treatment == @best")["neighbour"].iloc[0] in card
    assert result.treatment_features.query("treatment == @best")["feature"].iloc[0] in card
    report.page.keyboard.press("Escape")
    report.choose("Colour by", "Plate")
    report.assert_readable(best, "mechanism 1")


def test_map_is_copairs(data):
    assert max(against_copairs().values()) < 1e-6


def test_a_dose_series_of_one_compound_is_active():
    """All that its treatments show, they share; whitening by all wells would take that for noise."""
    design = {"compounds": 5, "mechanisms": 1, "active_share": 1, "control_wells": 8, "replicates_lie": "together"}
    wells = profile_screen(**design, moved_features=100, effect=2).wells
    assert profiles(wells).activity["active"].sum() >= 8


def test_bbbc021(data):
    wells = pd.read_csv(data / BBBC021).copy()
    figures = mechanism_figures(wells)
    assert figures["other compound"] >= 96
    assert figures["other batch"] >= 79
    assert figures["mechanism mAP"] >= 0.86
    assert figures["active"] >= 95
    assert sham_rate(wells, ["B02", "E11", "G11"]) <= 0.08


def test_cells_that_the_border_cuts_are_no_part_of_a_profile(screen, result):
    cut = screen.wells.copy()
    cut.iloc[:, 5:] *= 0.5
    only_cut = cut.iloc[:1].assign(Metadata_Well="H12")
    cells = pd.concat([screen.wells.assign(on_border=0), pd.concat([cut, only_cut]).assign(on_border=1)])
    found = profiles(cells, device="cpu")
    pd.testing.assert_frame_equal(found.profiles, result.profiles)
    assert left_out(found)["P1 H12"] == "all its cells are cut by the field's border"
