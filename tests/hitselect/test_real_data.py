import numpy as np
import pytest

from benchmarks.hitselect import accuracy
from benchmarks.hitselect.accuracy import ranked, table

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(("screen", "precision"), [("HAP1", 0.9932), ("A375", 0.9911)])
def test_essential_genes_and_replicates(screen, precision):
    counts = table(accuracy.SCREENS[screen])
    found = accuracy.dropout(counts)
    assert found["ap"] >= precision
    assert found["essential"] >= 0.78
    assert found["non_essential"] <= 0.005
    assert np.median([accuracy.replicate_hits(counts, seed) for seed in range(3)]) <= 10


def test_planted_effects_are_told_from_off_target_ones():
    true, off_target = accuracy.planted(table(accuracy.A375), seed=0)
    assert true >= 60
    assert off_target <= 3


def test_trail_needs_its_pathway():
    assert max(accuracy.trail_ranks(seed=0)) <= 5


def test_controls_that_cut_nowhere(data):
    named = {"control_genes": ["LacZ", "luciferase", "EGFP"]}
    inputs = ("depleted", data / accuracy.HAP1, "HAP1_T0")
    assert accuracy.essentials(ranked(*inputs, **named))["non_essential"] == 0
    assert accuracy.essentials(ranked(*inputs, **named, null_from="controls"))["non_essential"] > 0.05


@pytest.mark.parametrize("name", ["CRISPRn-RT112.csv", "shRNA.RT112.csv"])
def test_a_focused_library_with_control_genes(name, data):
    true, false = ((data / f"pooled/evers_{kind}essential-genes.txt").read_text().split() for kind in ("", "non-"))
    hit = ranked("depleted", data / "pooled" / name, "B*", "A*", control_genes=false[::2])["hit"]
    assert hit[true].sum() >= 42
    assert hit[false[1::2]].sum() <= 3


def test_paper_against_its_formulas_in_float64(data, device):
    wanted = table("pooled/reference/rt112_crispr.paper_formulas.tsv").set_index("gene")
    found = ranked("depleted", data / "pooled/CRISPRn-RT112.csv", "B*", "A*", variant="paper", device=device)
    np.testing.assert_allclose(
        found.assign(effect=-found["effect"]).loc[wanted.index, wanted.columns], wanted, rtol=0, atol=1e-8
    )


def against_the_application(counts, control, output, separator):
    wanted = table(f"pooled/reference/{output}", separator).set_index("gene")
    found = ranked("depleted", counts, control, variant="program", draws=1024).loc[wanted.index]
    assert found["active"].tolist() == wanted["#_active_guide-RNA"].tolist()
    np.testing.assert_allclose(-found["effect"], wanted["effect_size"], rtol=0, atol=5e-6)
    return found, wanted


def test_program_against_the_application_on_rt112(data):
    found, wanted = against_the_application(data / "pooled/CRISPRn-RT112.csv", "B*", "rt112_crispr.hitselect.csv", ",")
    assert found["rank"].tolist() == wanted["rank"].tolist()
    np.testing.assert_allclose(found["list_overlap"], wanted["fdr"], rtol=1e-6)


def test_program_against_the_application_on_a375(data):
    found, wanted = against_the_application(data / accuracy.A375, "pDNA", "a375.hitselect.tsv.gz", "\t")
    assert found["rank"].corr(wanted["rank"]) > 0.997
    assert (found["rank"][:1000] <= 1000).sum() >= 999
    assert set(found["active"][(found["rank"] - wanted["rank"]).abs() > 125]) == {1}
