"""Flaws that the run mends and owns up to, and the real effects that look like them."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.hitselect.calibration import SCENARIOS
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.experiments.hitselect.read.matrix import gc_content
from hcs_torch.experiments.hitselect.report.methods import methods
from tests.hitselect.cases import Case, assert_found, check, hits

LOST, RESISTANT = range(0, 600, 20), range(7, 600, 60)


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("GC bias", "GC bias"),
        ("index hopping", "Cross-contamination"),
        ("accidents, with lanes and a copy as replicates", "Repeated samples"),
        ("a column sorted alone", "Replicate agreement"),
        ("duplicated guides, and unnamed controls", None),
        ("a sub-pool with few cells", None),
        ("a sub-pool unread in the controls", "Sub-pools"),
        ("two batches", None),
        ("three batches", None),
    ],
)
def test_a_flaw_makes_no_hits_and_hides_few(name, warning):
    trial = SCENARIOS[name].run(1, True)
    assert (trial.false_share() < 0.12, trial.power() > 0.6) == (True, True)
    assert warning in [None, *(one.name for one in trial.ledger.checks if one.status != "pass")]


@pytest.mark.parametrize(("slipped", "start", "rows"), [("A B", 1600, 1), ("T0", 1600, -4), ("A", 0, 1)])
def test_counts_that_slipped_into_other_rows_take_no_part(slipped, start, rows, quick):
    case = Case()
    counts = case.add("T0").add("A B C"[: 3 + 2 * (slipped == "A B")], case.change(LOST, -1.5)).counts
    assert "Row order" not in quick(counts, "T0").checks["name"].tolist()
    counts.loc[start:, slipped.split()] = np.roll(counts.loc[start:, slipped.split()], rows, axis=0)
    result = quick(counts, "T0")
    assert check(result, "Row order").status == "fail"
    assert_found(hits(result), LOST[:20] if slipped == "T0" else LOST)
    left_out = next(entry.items for entry in result.ledger.left_out if entry.kind == "count")
    assert len(left_out) == pytest.approx(len(slipped.split()) * (2400 - start), abs=40)


@pytest.mark.parametrize(("start", "lost"), [(1, range(0, 900, 25)), (0, range(0))])
def test_three_sub_pools_whose_genes_alternate(start, lost, quick):
    case = Case(900)
    mixing = np.array([0, 0.8, -0.8])[case.gene % 3]
    result = quick(case.add("T0", start * mixing).add("A B", 2.5 * mixing + case.change(lost, -6)).counts, "T0")
    assert len(set(result.library.pool)) == 3
    assert_found(hits(result) | hits(result, "enriched"), lost)


def test_copies_of_a_sample_and_of_guides_change_nothing(counts, quick):
    twice = pd.concat([counts, counts[:40].assign(guide=lambda rows: rows["guide"] + "b")])
    result = quick(twice.assign(drug1_3=2 * twice["drug1_2"]), "control*")
    pd.testing.assert_frame_equal(result.genes.iloc[:, 1:], quick(counts, "control*").genes.iloc[:, 1:])
    assert "drug1_3 (of drug1_2)" in check(result, "Repeated samples").detail
    assert [len(entry.items) for entry in result.ledger.left_out if entry.kind == "guide"] == [40]


def test_low_counts_that_agree_by_chance_are_no_copies(quick):
    counts = Case().add("T0 A B C").counts
    counts.iloc[:, 2:] = np.random.default_rng(0).poisson(counts.iloc[:, 2:] / 30)
    assert not [entry for entry in quick(counts, "T0", "A").ledger.left_out if "counts of another" in entry.reason]
    assert quick(counts, "T0").contrasts[0].treated == [*"ABC"]


def test_a_weaker_dose_of_a_strong_selection_is_no_leak(quick):
    case = Case()
    selection = case.change(RESISTANT, 1) * case.rng.uniform(3, 6, 2400)
    counts = case.add("T0").add("high", selection).add("low", selection / 4).counts
    result = quick(counts, "T0", separate=True)
    assert "Cross-contamination" not in result.checks["name"].tolist()
    assert_found(hits(result, "enriched", "low"), RESISTANT)


def test_gc_rich_genes_that_truly_respond_keep_their_effect(quick, device):
    case = Case()
    strong = case.rng.random((2400, 20)) < 0.45 + case.change(LOST, 0.15)[:, None]
    counts = case.add("T0").add("A B", case.change(LOST, -1.5) + 2 * strong.mean(1)).counts
    counts["guide"] += ["_" + "".join(bases) for bases in np.where(strong, "G", "A")]
    result = quick(counts, "T0", device=device)
    assert result.effects.iloc[LOST, 1].mean() == pytest.approx(-1.5, abs=0.1)
    assert "GC content" in methods(result, HitselectOptions())


def test_gc_content_is_of_the_bases_in_any_text():
    texts = pd.Index(["GATC1_" + "GC" * 5 + "AT" * 5, "acgu" * 5, "G" * 20, "s_1"])
    np.testing.assert_array_equal(gc_content(texts), [0.5, 0.5, 1, np.nan])
    assert gc_content(pd.Index(["GATA1_1", "GATA1_2"])) is None


def test_controls_that_nobody_named_are_set_apart_and_are_no_null(screen, quick):
    result = quick(screen.counts.iloc[:, :6], "control*")
    assert (set(result.controls["gene"]), len(result.effects)) == ({"non-targeting"}, 150)
    assert not result.source.scores.null_from_controls.any()


def test_the_methods_give_the_pseudo_count(quick):
    counts = Case().add("T0").add("A").counts
    assert "pseudo-count of 1.0 " in methods(quick(counts.assign(A=counts["T0"]), "T0"), HitselectOptions())
    thin = quick(counts.assign(A=counts["A"] // 20), "T0")
    assert float(thin.source.scores.pseudo_count) > 8
    assert f"pseudo-count of {float(thin.source.scores.pseudo_count):.1f} " in methods(thin, HitselectOptions())


def test_weak_effects_of_drugs_against_day_0_keep_most_of_their_size(quick):
    case = Case().add("T0")
    for drug in range(6):
        case.add(f"D{drug}", case.change(range(0, 600, 10), -2) + case.change(range(drug + 1, 600, 30), -0.5), 0.25)
    result = quick(case.counts, "T0", separate=True)
    own = [result.effects.iloc[drug + 1 :: 30, drug + 1].mean() for drug in range(6)]
    assert (result.shared, np.mean(own) < -0.4) == (6, True)


def test_a_jackpot_takes_no_part_but_a_count_that_a_bottleneck_spared_does(quick):
    case = Case()
    counts = case.add("T0").add("A B C", case.change(LOST, -1.5)).counts
    counts.loc[[4, 5], "A"] *= 100
    counts.loc[9, ["A", "B"]] = 0
    result = quick(counts, "T0")
    assert_found(hits(result), LOST)
    left_out = next(entry.items for entry in result.ledger.left_out if entry.kind == "count")
    assert left_out == [f"{guide} in A" for guide in counts.iloc[[4, 5], 0]]


def left_out_counts(result):
    return {place for entry in result.ledger.left_out if entry.kind == "count" for place in entry.items}


@pytest.mark.parametrize("treated", ["A B drug", "drug A B"])
def test_a_jackpot_in_a_shared_control_goes_although_one_contrast_enriches_its_guide(treated, quick):
    case = Case()
    counts = case.add("T1 T2 T3").add("A B").add("drug", case.change(RESISTANT, 7)).counts
    counts.loc[28, "T1"] *= 60
    result = quick(counts[f"guide gene T1 T2 T3 {treated}".split()], "T?", separate=True)
    assert left_out_counts(result) == {f"{counts.iloc[28, 0]} in T1"}


@pytest.mark.parametrize("treated", ["A B drug", "drug A B"])
def test_a_leak_into_a_shared_control_makes_no_hits_in_the_other_contrasts(treated, quick):
    case = Case()
    counts = case.add("T0").add("A B", case.change(LOST, -1.5)).add("drug", case.change(RESISTANT, 8)).counts
    counts["T0"] += (0.02 * counts["drug"] * counts["T0"].sum() / counts["drug"].sum()).round().astype(int)
    result = quick(counts[f"guide gene T0 {treated}".split()], "T0", separate=True)
    assert "of T0 from drug" in check(result, "Cross-contamination").detail
    assert_found(hits(result, "depleted", "A"), LOST)
    assert_found(hits(result, "enriched", "drug"), RESISTANT)
