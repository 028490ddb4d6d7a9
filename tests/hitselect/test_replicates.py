"""Replicates that are poor, swapped or repeated; sub-pools; and the checks."""

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, hitselect
from tests.hitselect.cases import Case, assert_found, check, hits

LOST = range(0, 600, 20)


def test_a_clean_demo_passes_its_checks():
    checks = hitselect(baselines=False).checks
    assert len(checks) >= 4
    assert set(checks["status"]) == {"pass"}


@pytest.mark.parametrize("good", ["A", "A B"])
def test_a_poor_replicate_is_named_and_changes_nothing(good, quick, device):
    case = Case()
    case.add("T0").add(good, case.change(LOST, -1.5)).add("poor", case.change(LOST, -1.5), noise=1.5)
    result = quick(case.counts, "T0", device=device)
    assert_found(hits(result), LOST)
    assert result.weights.query("weight == 0")["sample"].tolist() == ["poor"]
    assert check(result, "Replicate agreement").status != "pass"
    assert "poor is far noisier" in check(result, "Replicate agreement").detail


def test_replicates_count_by_the_inverse_of_their_noise(quick):
    weights = quick(Case(2000).add("T0").add("A B").add("C", noise=0.4).counts, "T0").weights.set_index("sample")
    assert weights["noise"][1:].tolist() == pytest.approx([0.21, 0.21, 0.4], abs=0.02)
    assert weights["weight"][1:].tolist() == pytest.approx([0.44, 0.44, 0.12], abs=0.03)


@pytest.mark.parametrize(
    ("unselected", "selected", "swapped"),
    [
        ("C1 T3", "T1 T2", ["T3"]),
        ("C1 T2", "T1 C2", ["C2", "T2"]),
        ("C1 C2 T3", "T1 T2 C3", ["C3", "T3"]),
        ("C1 T3", "T1 T2 C2", ["C2", "T3"]),
    ],
)
def test_swapped_samples_are_named_and_erase_no_hit(unselected, selected, swapped, quick):
    case = Case()
    result = quick(case.add(unselected).add(selected, case.change(LOST, -1.5)).counts, "C*")
    assert_found(hits(result), LOST)
    assert sorted(result.weights.query("verdict == 'swapped'")["sample"]) == swapped
    assert check(result, "Replicate agreement").status == "fail"


@pytest.mark.parametrize("essential", [False, True])
def test_of_two_replicates_only_essential_genes_can_say_which_is_wrong(essential, quick):
    case = Case()
    counts = case.add("T0 B").add("A", case.change(LOST, -2)).counts
    counts["gene"] = counts["gene"].replace({f"G{gene}": f"RPL{gene}" for gene in LOST[:12]} if essential else {})
    result = quick(counts, "T0")
    assert hits(result) >= set(LOST[12:]) if essential else len(hits(result)) <= 1
    assert check(result, "Replicate agreement").detail.count("B looks like the other side") == 1


@pytest.mark.parametrize(("plain", "odd", "sign"), [("T1", "T2", 1), ("T1 T2", "T3", -1), ("T1 T2", "C2", 1)])
def test_an_effect_in_one_replicate_is_not_called_and_shows_in_the_table(plain, odd, sign, quick):
    case, accidents = Case(), range(1, 600, 40)
    change = case.change(LOST, -1.5)
    case.add("C1").add(plain, change).add(odd, change * (odd[0] == "T") + case.change(accidents, 3 * sign))
    result = quick(case.counts, "C*")
    assert_found(hits(result), LOST)
    assert not (hits(result) | hits(result, "enriched")) & set(accidents)
    assert f"G1 in {odd}" in next(entry.items for entry in result.ledger.left_out if "replicate" in entry.kind)
    effects = result.replicates.drop(columns="guide").groupby("gene").mean()
    assert effects.loc["G0"].tolist() == pytest.approx([-1.5] * effects.shape[1], abs=0.4)
    assert effects.loc["G1"].tolist() == pytest.approx([3 * sign * (name == odd) for name in effects], abs=0.5)


@pytest.mark.parametrize("in_a_file", [False, True])
def test_columns_that_repeat_a_name(in_a_file, counts, quick, tmp_path):
    source = counts.set_axis(["guide", "gene", "T0", "T0", "end", "end"], axis=1)
    if in_a_file:
        source.to_csv(tmp_path / "counts.csv", index=False)
        source = tmp_path / "counts.csv"
    summed = counts[["guide", "gene"]].assign(T0=counts.iloc[:, 2:4].sum(axis=1), end=counts.iloc[:, 4:].sum(axis=1))
    for rule, wanted in (("replicates", quick(counts, "control*")), ("sum", quick(summed, "T0"))):
        found = quick(source, "T0", "end", repeated_names=rule)
        pd.testing.assert_frame_equal(found.genes.drop(columns="contrast"), wanted.genes.drop(columns="contrast"))
    with pytest.raises(InputError, match="two columns named"):
        quick(source, "T0", repeated_names="error")


@pytest.mark.parametrize(
    ("genes", "start", "shuffled"),
    [
        (range(300, 600), 0, False),
        (range(200, 320), 0, True),
        (range(540, 600), -1.5, False),
        (range(1, 600, 3), -1.2, False),
        (range(0, 600, 7), 2, True),
    ],
)
def test_a_sub_pool_that_nobody_declared_makes_no_hits(genes, start, shuffled, quick):
    case = Case()
    counts = (
        case.add("T0", case.change(genes, start)).add("A B", case.change(genes, 1) + case.change(LOST, -1.5)).counts
    )
    counts["guide"] = [f"s{at:04}" for at in counts.index]
    result = quick(counts.sample(frac=1, random_state=0) if shuffled else counts, "T0")
    assert_found(hits(result), LOST)
    assert len(hits(result, "enriched")) <= 2
    assert check(result, "Sub-pools").status == "warn"
    assert not quick(counts, "T0", subpools="declared").library.pool.any()


@pytest.mark.parametrize("by_effect", [False, True])
def test_hits_that_lie_together_are_no_sub_pool(by_effect, quick):
    case = Case()
    counts = case.add("T0").add("A B", case.change(range(150), -2.5) * case.rng.uniform(0.4, 1, 2400)).counts
    result = quick(counts.iloc[np.argsort(counts["A"] / counts["T0"])] if by_effect else counts, "T0")
    assert_found(hits(result), range(150))


def test_a_selection_that_leaves_most_guides_at_0_loses_no_hit(quick):
    case = Case(1000)
    counts = case.add("T0").add("A B", case.change(range(0, 1000, 50), 12)).counts
    assert (counts["A"] == 0).mean() > 0.8
    result = quick(counts, "T0")
    assert hits(result, "enriched") >= set(range(0, 1000, 50))
    assert len(hits(result, "enriched") | hits(result)) <= 22


def test_shallow_and_uneven_samples_fail_their_checks(quick):
    counts = Case().add("T0", noise=3).add("A B").counts
    result = quick(counts.assign(A=counts["A"] // 80), "T0")
    assert (check(result, "Sequencing depth").status, "Too few in A" in check(result, "Sequencing depth").detail) == (
        "fail",
        True,
    )
    assert "lost in T0" in check(result, "Library evenness").detail


@pytest.mark.parametrize(
    ("control", "effect", "status"),
    [("plasmid", -2, "pass"), ("day0", 0, "fail"), ("before", 0, "warn"), ("before", 2, "fail"), ("DMSO", 0, None)],
)
def test_essential_genes_must_drop_out_of_a_dropout_screen(control, effect, status, quick):
    case = Case()
    counts = case.add(control).add("A B", case.change(LOST, effect)).counts
    counts["gene"] = counts["gene"].replace({f"G{gene}": f"Rps{gene}" for gene in LOST})
    assert quick(counts, control).checks.set_index("name")["status"].get("Essential genes") == status


@pytest.mark.parametrize(("genes", "step"), [(range(540, 600), -0.7), (range(540, 600), 1), (range(400, 600), -2.3)])
def test_a_small_or_far_fallen_sub_pool_shows_by_hits_of_its_own(genes, step, quick):
    case, lost = Case(), range(3, 600, 15)
    result = quick(case.add("T0").add("A B", case.change(genes, step) + case.change(lost, -1.5)).counts, "T0")
    assert_found(hits(result), lost)
    assert len(hits(result, "enriched")) <= 2


@pytest.mark.parametrize(
    ("size", "genes", "step"), [(600, range(60), -1), (4000, range(2000, 2060), 0.7), (2700, range(1500, 2500), -2.3)]
)
def test_a_sub_pool_without_hits_of_its_own_makes_none(size, genes, step, quick):
    case = Case(size)
    result = quick(case.add("T0").add("A B", case.change(genes, step)).counts, "T0")
    assert len(hits(result) | hits(result, "enriched")) <= 1
    assert check(result, "Sub-pools").status == "warn"


def test_the_ribosome_in_a_table_by_name_is_no_sub_pool(quick):
    case = Case()
    counts = case.add("T0").add("A B", case.change(range(60), -1)).counts
    counts["gene"] = counts["gene"].replace({f"G{gene}": f"RPL{gene}" for gene in range(30)})
    assert_found(hits(quick(counts, "T0")), range(30, 60))


def test_a_sub_pool_may_hold_half_of_each_genes_guides(quick):
    case = Case()
    second_half = np.arange(2400) % 4 >= 2
    result = quick(case.add("T0").add("A B", case.change(LOST, -1.5) - 1.2 * second_half).counts, "T0")
    assert_found(hits(result), LOST)


@pytest.mark.parametrize(("genes", "least"), [(range(200), 0.5), (range(0, 600, 3), 0.6), (range(0, 600, 5), 1)])
def test_many_hits_of_one_size_are_no_sub_pool(genes, least, quick):
    case = Case()
    efficacy = case.rng.uniform(least, 1, 2400)
    assert_found(hits(quick(case.add("T0").add("A B", case.change(genes, -1.5) * efficacy).counts, "T0")), genes)


@pytest.mark.parametrize("cells", [0.1, 0.3, 0.6])
def test_chance_survivors_of_a_selection_neither_make_nor_hide_hits(cells, quick):
    resistant, true, false = set(range(0, 1000, 50)), 0, 0
    for seed in range(4):
        case = Case(1000, seed=seed).add("T0")
        alive = case.rng.poisson(case.abundance * (cells + case.change([*resistant], 90)))
        grown = alive * case.rng.lognormal(0, 0.7, 4000)
        called = hits(quick(case.counts.assign(A=case.rng.poisson(400 * grown / grown.mean())), "T0"), "enriched")
        true, false = true + len(called & resistant), false + len(called - resistant)
    assert (true >= 76, false <= 8) == (True, True)


def test_genes_that_differ_widely_make_no_sub_pool_by_chance(quick):
    case = Case(300, guides=10).add("T0")
    for sample in "ABCDEFGH":
        case.add(sample, case.rng.standard_t(3, 300)[case.gene] / 2)
    assert not quick(case.counts, "T0", separate=True).library.pool.any()
