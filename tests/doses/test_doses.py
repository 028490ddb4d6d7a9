import numpy as np
import pandas as pd
import pytest

from benchmarks.doses.calibration import CALIBRATION, fitted
from hcs_torch import images
from hcs_torch.errors import InputError
from hcs_torch.experiments.doses.api import doses
from hcs_torch.experiments.doses.method.bands import wells_and_lines
from hcs_torch.experiments.doses.simulate import LINES, compound_screen, response_table
from hcs_torch.experiments.images.simulate import imaged_plate

DOSE = (30 / 3.0 ** np.arange(9)).repeat(2)


def falling(ec50, bottom=0, hill=1.0):
    return bottom + (100 - bottom) / (1 + (DOSE / ec50) ** hill)


def plain(noise=2, **responses):
    random = np.random.default_rng(1)
    parts = [{"treatment": name, "dose": DOSE, "response": random.normal(y, noise)} for name, y in responses.items()]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def by_treatment(table, **settings):
    return doses(table, normalize="none", **settings).curves.set_index("treatment")


def statuses(result):
    return result.checks.set_index("name")["status"]


def left_out(result):
    return [item for entry in result.ledger.left_out for item in entry.items]


@pytest.fixture(scope="module")
def screen():
    return compound_screen()


@pytest.fixture
def one_line(screen):
    return screen.wells.query("cell_line == 'parental'").drop(columns=["cell_line", "nuclear_area"])


def test_the_demo_finds_its_curves(screen, device):
    result = doses(device=device)
    assert set(statuses(result)) == {"pass"}
    curves = result.curves.merge(screen.truth, on="treatment", suffixes=("", "_true"))
    assert len(curves) == 32 * 2 * 2
    assert curves["active"][curves["killed"] > 0].all()
    assert curves["active"][curves["killed"] == 0].sum() <= 2
    real = curves[curves["killed"] > 0]
    true_ec50 = real["ec50_true"] * real["cell_line"].map(LINES)
    assert true_ec50.between(real["ec50_low"], real["ec50_high"]).mean() >= 0.85
    assert ((real["effect"] < 0) == (real["feature"] == "viability")).all()
    assert real["top"].median() == pytest.approx(100, abs=2)
    assert (set(curves["unit"]), set(curves["scale"])) == ({"µM"}, {"% of control"})


def test_potent_curves_lead_and_a_flat_offset_is_not_active():
    curves = by_treatment(plain(offset=np.full(18, 70), weak=falling(5), potent=falling(0.03), mid=falling(1, 40)))
    assert curves["active"].to_dict() == {"potent": True, "mid": True, "weak": True, "offset": False}
    assert curves.index.tolist() == ["potent", "mid", "weak", "offset"]
    assert curves.drop(columns=["ec50_low", "ec50_high"]).notna().all(axis=None)
    assert not by_treatment(plain(12, weak=falling(5, 60)), fdr=1e-9)["active"].any()


def test_ic50_area_and_effect_follow_from_the_curve():
    table = plain(0, full=falling(0.4), partial=falling(0.4, 25), shallow=falling(0.4, 60), dead=falling(0.4) / 4)
    curves = by_treatment(table).loc[["full", "partial", "shallow", "dead"]]
    np.testing.assert_allclose(curves["ec50"], 0.4, rtol=1e-5)
    np.testing.assert_allclose(curves["ic50"], [0.4, 0.8, np.inf, 0], rtol=1e-5)
    fine = np.geomspace(DOSE.min(), DOSE.max(), 100_000)
    assert curves["auc"]["full"] == pytest.approx(np.mean(100 / (1 + fine / 0.4)), rel=1e-4)
    assert curves["effect"]["full"] == pytest.approx(falling(0.4)[0] - falling(0.4)[-1])
    assert not curves[["beyond_doses", "bell_shape", "one_well"]].any(axis=None)
    assert by_treatment(table, ic50_at=80)["ic50"]["full"] == pytest.approx(0.1)
    for response in (table["response"] / 100, 100 - table["response"]):  # fractions, and percent inhibition
        assert by_treatment(table.assign(response=response))["ic50"]["partial"] == pytest.approx(0.8)


def test_odd_curves_are_flagged_and_ordinary_ones_are_not():
    ordinary = {f"ordinary {number}": falling(0.05 * 1.1**number, 20, 1.3) for number in range(40)}
    odd = {
        "beyond": 100 - 2 * DOSE,
        "bell": falling(0.05, hill=2) + 80 - falling(6, 20, 3) + 20,
        "spike": np.where(np.arange(18) == 0, 0, 100),
        "stray": falling(0.3) + 90 * (np.arange(18) == 4),
    }
    flags = by_treatment(plain(3, **ordinary, **odd))[["beyond_doses", "bell_shape", "one_well"]]
    assert not flags.loc[list(ordinary)].any(axis=None)
    assert flags["beyond_doses"]["beyond"]
    assert flags.index[flags["bell_shape"]].tolist() == ["bell"]
    assert sorted(flags.index[flags["one_well"]]) == ["spike", "stray"]
    single_wells = plain(3, **ordinary, **odd)[::2]
    flags = by_treatment(single_wells)
    assert flags["one_well"]["spike"]
    assert flags.index[flags["bell_shape"]].tolist() == ["bell"]


def test_a_plain_table_gives_what_the_plate_reader_gives(tmp_path):
    random = np.random.default_rng(1)
    table = response_table(12, 8, 2, random.normal(0, 5, (12, 16)), random, active=0.8)[0]
    table = pd.concat([table.assign(cell_line=line, area=random.normal(9, 1, len(table))) for line in ("A", "B")])
    table = table.sample(frac=0.95, random_state=0)

    def curves_of(given, **settings):
        curves = doses(given, normalize="none", **settings).curves.set_index(["treatment", "feature", "cell_line"])
        return curves.sort_index()[["unit", "rss", "p", "active", "doses", "wells", "scale"]]

    expected = curves_of(table, features=["response", "area"])
    table.rename(columns={"treatment": "Compound"}).to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    for given in (table, tmp_path / "t.csv"):
        pd.testing.assert_frame_equal(curves_of(given), expected, rtol=1e-3)


def test_units_are_understood():
    table = plain(potent=falling(0.3), weak=falling(3))
    written = [f"{1000 * dose:.6g}nM" if dose < 1 else f"{dose:.6g} µM" for dose in table["dose"]]
    curve = by_treatment(table.assign(dose=written)).iloc[0]
    assert (curve["unit"], curve["ec50"]) == ("µM", pytest.approx(0.3, rel=0.1))
    small = table["dose"] < 1
    beside = table.assign(dose=table["dose"].mask(small, 1000 * table["dose"]), Unit=np.where(small, "nM", "uM"))
    for settings in ({}, {"features": "response"}):
        assert by_treatment(beside, **settings)["ec50"]["potent"] == pytest.approx(curve["ec50"], rel=1e-4)
    renamed = by_treatment(table.rename(columns={"dose": "Conc [nM]"})).iloc[0]
    assert (renamed["unit"], renamed["ec50"]) == ("nM", pytest.approx(curve["ec50"], rel=1e-4))
    named = by_treatment(table.rename(columns={"dose": "x"}), columns={"dose": "x"}).iloc[0]
    assert named["ec50"] == renamed["ec50"]


@pytest.mark.parametrize("settings", [{}, {"features": "response"}], ids=["plain", "by the plate reader"])
def test_bad_doses_are_refused_or_listed(settings):
    table = plain(first=falling(1), second=falling(2), short=falling(1))[:-14]
    for dose, message in [(1.0, "the most doses is 1"), (np.log10(table["dose"]), "cannot be negative")]:
        with pytest.raises(InputError, match=message):
            doses(table.assign(dose=dose), normalize="none", **settings)
    with pytest.raises(InputError, match="first has doses in"):
        doses(
            table.assign(dose=[f"{x} {'µM' if x > 1 else 'mg/mL'}" for x in table["dose"]]),
            normalize="none",
            **settings,
        )
    with pytest.raises(InputError, match=r"columns\.dose"):
        doses(table.drop(columns="dose"), normalize="none", **settings)
    table = table.astype({"dose": object})
    table.loc[2, "dose"] = "high"
    result = doses(table, normalize="none", **settings)
    assert result.curves.set_index("treatment")["wells"].to_dict() == {"first": 17, "second": 18}
    assert left_out(result) == ["row 3 first high", "short"]


def test_controls_are_needed_unless_values_are_taken_as_they_are(one_line):
    without = one_line[one_line["compound"] != "DMSO"]
    with pytest.raises(InputError, match="negative_controls"):
        doses(without)
    assert doses(without, normalize="none").curves["top"].median() > 3000
    renamed = doses(one_line.replace({"DMSO": "solvent"})).curves
    pd.testing.assert_frame_equal(renamed, doses(one_line).curves)


def test_a_signed_feature_is_fitted_as_z_scores(one_line):
    centred = one_line["viability"] / one_line.groupby("plate")["viability"].transform("median") - 1
    curves = doses(one_line.assign(viability=centred)).curves
    assert set(curves["scale"]) == {"z"}
    assert (curves["effect"][:10] < -8).all()


def test_a_gradient_along_the_doses_makes_no_hits(one_line):
    step = (one_line["well"].str[1:].astype(int) - 3) % 10
    tilted = one_line.assign(viability=one_line["viability"] * (1 - 0.02 * step * (one_line["compound"] != "DMSO")))
    result = doses(tilted)
    assert statuses(result)["Position effects"] == "warn"
    planted, untilted = {f"compound {number:02}" for number in range(1, 11)}, doses(one_line).curves
    borderline = set(untilted.query("fdr <= 0.06")["treatment"])  # with one inert compound, by its own noise
    assert planted <= set(result.curves.query("active")["treatment"]) <= borderline
    assert abs(result.curves.query("not active")["effect"].median()) < 3
    uncorrected = doses(tilted, position=False)
    assert statuses(uncorrected)["Shared trend"] == "warn"
    assert set(uncorrected.curves.query("active")["treatment"]) == planted
    assert uncorrected.curves.query("not active")["effect"].median() > 12


def test_a_poor_design_and_a_screen_of_noise_say_so():
    result = doses(plain(**{name: np.full(18, 100) for name in "abcdef"}).query("dose > 0.3")[::2], normalize="none")
    assert statuses(result).to_dict() == {"Doses and replicates": "fail", "Potencies": "warn"}


def test_the_band_holds_the_true_curve():
    random = np.random.default_rng(2)
    table, truth = response_table(300, 9, 2, random.normal(0, 3, (300, 18)), random, active=1)
    result = doses(table, normalize="none")
    wells, lines = wells_and_lines(result, np.arange(300))
    true = truth.set_index("treatment").loc[result.curves["treatment"][lines["curve"]]].reset_index()
    response = 100 - true["span"] * (1 - 1 / (1 + (lines["dose"] / true["ec50"]) ** true["hill"]))
    assert 0.92 < response.between(lines["low"], lines["high"]).mean() < 0.98
    first = table[table["treatment"] == result.curves["treatment"][0]]
    assert wells["response"][wells["curve"] == 0].tolist() == first["response"].tolist()


def test_hts007_from_its_plates(data):
    corrected = doses(data / "arrayed/doses/hts007.csv.gz").curves
    assert corrected["top"].median() == pytest.approx(100, abs=2)  # 93 with the edge left in
    result = doses(data / "arrayed/doses/hts007.csv.gz", position=False)  # the responses that drc fitted
    curves = result.curves.set_index(result.curves["treatment"] + "_" + result.curves["cell_line"])
    theirs = pd.read_csv(data / "arrayed/doses/hts007_drc.csv", index_col=0)
    assert len(curves) == 216
    assert (curves["rss"] / 100**2 / theirs["best_rss"]).between(0.99, 1.01).mean() >= 0.98  # theirs are of fractions
    clear = theirs.index[theirs["ec50_high"] < 3 * theirs["ec50_low"]]
    assert curves["active"][clear].all()
    assert corrected["active"][(corrected["treatment"] + "_" + corrected["cell_line"]).isin(clear)].all()


def test_a_single_control_a_plate_stands_for_100_percent():
    wells = compound_screen(active=32, noise=0.01).wells.query("compound != 'DMSO' or well == 'A01'")
    curves = doses(wells, features="viability").curves
    assert curves["top"].median() == pytest.approx(100, abs=2)


def test_a_long_table_keeps_its_features_apart():
    table = plain(potent=falling(0.3), weak=falling(3))
    both = pd.concat([table.assign(feature="cells"), table.assign(feature="area", response=200 - table["response"])])
    curves = doses(both, normalize="none").curves
    assert (curves["effect"] < 0).tolist() == (curves["feature (condition)"] == "cells").tolist()
    assert len(curves) == 4


def test_the_folder_of_an_images_run_is_an_input(tmp_path):
    wells = imaged_plate(tmp_path / "plate", wells=16, side=128).layout["well"]
    layout = pd.DataFrame({"well": wells, "compound": ["drug"] * 12 + ["DMSO"] * 4, "dose": [*DOSE[:12], 0, 0, 0, 0]})
    images(tmp_path / "plate", layout, out=tmp_path / "measured", report=False)
    for given in (layout, None):  # the folder remembers its layout
        curves = doses(tmp_path / "measured", given).curves
        assert set(curves["treatment"]) == {"drug"}
        assert curves["feature"].nunique() > 50
        assert curves["active"].mean() < 0.1


@pytest.mark.parametrize("treatment", ["compound", "Compound Name"])
def test_one_compound_without_controls_is_fitted_with_or_without_its_wells(treatment):
    table = plain(imatinib=falling(0.3)).rename(columns={"treatment": treatment, "response": "y"})
    placed = table.assign(well=[f"B{column}" for column in range(1, 19)])
    assert by_treatment(table)["ec50"]["imatinib"] == pytest.approx(0.3, rel=0.15)
    pd.testing.assert_frame_equal(by_treatment(placed), by_treatment(table))


def inert_and_active(scattered=False):
    """Four plates twice, with two series of 11 doses and two controls in each row. Every fifth compound is active."""
    random = np.random.default_rng(0)
    source, copy, row, column = np.indices((4, 2, 16, 24)).reshape(4, -1)
    step, number = np.minimum(column, 23 - column), source * 32 + row * 2 + column // 12
    dose = np.where(step < 11, 3.0**step / 1000, 0)
    if scattered:
        row, column = np.divmod(np.concatenate([random.permutation(384) for _ in range(8)]), 24)
    level = 100 - 80 * (number % 5 == 0) * dose / (dose + 0.3)
    wells = pd.DataFrame({"plate": [f"P{s}R{c}" for s, c in zip(source, copy, strict=True)], "dose": dose})
    compound = np.where(dose > 0, np.where(number % 5 == 0, "active", "inert") + number.astype(str), "DMSO")
    return wells.assign(row=row + 1, column=column + 1, compound=compound, viability=random.normal(level, 4))


def test_an_edge_under_the_series_of_half_the_plate_makes_no_hits():
    wells = inert_and_active()
    wells["viability"] += np.select([wells["column"] == 1, wells["column"] == 24], [-15, 15])
    result = doses(wells)
    called = result.curves.query("active")["treatment"].str[:5].value_counts()
    assert called["activ"] == 26
    assert called.get("inert", 0) <= 2
    assert statuses(result)["Position effects"] == "warn"


def test_an_untreated_plate_fails_although_its_doses_are_scattered():
    wells = inert_and_active(scattered=True)
    wells.loc[wells["plate"] == "P2R1", "viability"] = np.random.default_rng(1).normal(100, 4, 384)
    assert doses(wells).plates.query("status == 'failed'")["plate"].tolist() == ["P2R1"]


@pytest.mark.parametrize("high_doses_outside", [False, True])
@pytest.mark.parametrize("mostly_active", [False, True])
def test_a_strong_edge_under_series_along_rows_makes_no_hits(high_doses_outside, mostly_active):
    random = np.random.default_rng(3)
    wells = inert_and_active().drop(columns="viability")
    if high_doses_outside:
        wells["column"] = np.where(
            wells["column"] <= 12, (11 - wells["column"]) % 12 + 1, 24 - (wells["column"] - 14) % 12
        )
    if mostly_active:
        swap = {"active": "inert", "inert": "active"}
        wells["compound"] = wells["compound"].str.replace("active|inert", lambda x: swap[x[0]], regex=True)
    killed = 80 * wells["compound"].str.startswith("active") * wells["dose"] / (wells["dose"] + 0.3)
    ring = np.minimum.reduce([wells["row"] - 1, 16 - wells["row"], wells["column"] - 1, 24 - wells["column"]])
    called = []
    for _ in range(4):
        edge = random.uniform(0.15, 0.5, 8).repeat(384) * np.exp(-ring)
        result = doses(wells.assign(viability=random.normal((100 - killed) * (1 - edge), 4)))
        is_real = result.curves["treatment"].str.startswith("active")
        assert result.curves["active"][is_real].all()
        assert statuses(result)["Position effects"] == "warn"
        called += is_real[result.curves["active"]].tolist()
    assert np.mean(called) >= 0.95


@pytest.mark.parametrize(
    "flaw",
    ["edges", "edges, most compounds active", "gradients", "replicates that share noise", "a precipitating top dose"],
)
def test_intervals_hold_the_ec50_on_flawed_plates(flaw):
    screen = CALIBRATION.scenarios[flaw].run.keywords
    curves = pd.concat([fitted(seed, True, **screen)[0] for seed in range(2 if "most" in flaw else 5)]).query("real")
    holds = curves["true_ec50"].between(curves["ec50_low"].fillna(0), curves["ec50_high"].fillna(np.inf))
    assert holds.mean() >= 0.89  # 95% less three standard errors
    assert np.log2(curves["ec50_high"] / curves["ec50_low"]).median() < 2


def test_an_edge_and_a_precipitate_leave_the_ec50_and_ic50_where_they_are(device):
    wells = inert_and_active()
    wells.loc[(wells["compound"] == "active0") & (wells["dose"] == wells["dose"].max()), "viability"] += 80
    ring = np.minimum.reduce([wells["row"] - 1, 16 - wells["row"], wells["column"] - 1, 24 - wells["column"]])
    result = doses(wells.assign(viability=wells["viability"] * (1 - 0.3 * np.exp(-ring))), device=device)
    active = result.curves[result.curves["treatment"].str.startswith("active")].set_index("treatment")
    assert active[["ec50", "ic50", "top"]].median().tolist() == pytest.approx([0.3, 0.5, 100], rel=0.08)
    assert active.loc["active0", ["bell_shape", "doses"]].tolist() == [True, 10]
    flawless = doses(inert_and_active()).curves.set_index("treatment")
    assert active["ec50"]["active0"] == pytest.approx(flawless["ec50"]["active0"], rel=0.15)
    assert left_out(result) == ["active0, viability"]


def test_one_outlying_well_makes_no_curve_active():
    flat = {f"flat {number}": np.full(18, 100) for number in range(8)}
    curves = by_treatment(plain(**flat, real=falling(1), spike=np.where(np.arange(18) == 0, 0, 100))[::2])
    assert curves.index[curves["active"]].tolist() == ["real"]


def test_a_column_that_only_numbers_the_doses_is_named(one_line):
    steps = one_line.drop(columns="dose").assign(dose_step=one_line["well"].str[1:].astype(int) % 10)
    with pytest.raises(InputError, match="'dose_step' only numbers"):
        doses(steps)
