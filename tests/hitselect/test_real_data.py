import numpy as np
import pytest

from benchmarks.hitselect import accuracy, designs
from benchmarks.hitselect.accuracy import ranked, table

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("screen", "precision", "called"), [("HAP1", 0.9932, 0.9), ("A375", 0.9911, 0.88), ("HT-29", 0.98, 0.84)]
)
def test_essential_genes_and_replicates(screen, precision, called):
    counts = table(accuracy.SCREENS[screen])
    found = accuracy.dropout(counts)
    assert found["ap"] >= precision
    assert found["essential"] >= called
    assert found["non_essential"] <= 0.01
    assert sum(accuracy.replicate_hits(counts, [*counts.columns[3:5]])) <= 5


def test_a_table_that_is_sorted_by_sequence_has_no_sub_pools(quick):
    assert not quick(table(accuracy.A375), "pDNA").library.pool.any()


def test_a_noisy_screen_and_its_drug(data):
    found = accuracy.essentials(ranked("depleted", data / designs.SHALEM, "plasmid", "D14_*"))
    assert (found["essential"] >= 0.22, found["non_essential"] <= 0.01) == (True, True)
    early = designs.vemurafenib(7, initial="plasmid")
    assert (early["needed"] <= 33, early["called"]) == (True, 6)


@pytest.mark.parametrize(("name", "fewest"), [("CRISPRn-RT112.csv", 44), ("shRNA.RT112.csv", 38)])
def test_a_library_that_is_half_hits(name, fewest):
    found = designs.rt112(name)
    assert (found["essential"] >= fewest, found["non_essential"]) == (True, 0)


def test_the_amplicon_of_ht29(data):
    found = designs.ht29_amplicons(positions=data / "pooled/gene_positions.tsv.gz")
    assert (abs(found["shift"]) <= 0.05, found["myc"]) == (True, True)


def test_44_lines(data):
    result = designs.avana(copy_number=data / "pooled/avana_copy_number.tsv.gz")
    found = designs.avana_quality(result)
    assert (found["essential"] >= 0.58, found["non_essential"] <= 0.01) == (True, True)
    assert (found["nnmd"] <= -8.3, found["ap"] >= 0.978) == (True, True)
    assert abs(designs.avana_shift(result.effects.set_index("gene"))) <= 0.05
    planted = designs.avana_planted(seed=0)
    assert (planted["ap"] >= 0.6, planted["kept"] >= 0.8) == (True, True)


def test_expected_gene_pairs():
    lines, replicates = map(designs.najm, designs.najm_designs())
    assert (lines["expected"].sum() >= 15, len(replicates) <= 2) == (True, True)


def test_planted_effects_are_told_from_off_target_ones():
    true, off_target = accuracy.planted(table(accuracy.A375), seed=0)
    assert true >= 60
    assert off_target <= 3


def test_trail_needs_its_pathway():
    assert max(accuracy.trail_ranks()) <= 5


def test_controls_that_cut_nowhere(data):
    named = {"control_genes": ["LacZ", "luciferase", "EGFP"]}
    inputs = ("depleted", data / accuracy.HAP1, "HAP1_T0")
    genes, against_controls = (ranked(*inputs, **named, null_from=null) for null in ("auto", "controls"))
    assert accuracy.essentials(genes)["non_essential"] == 0
    assert against_controls["effect"].median() < -0.15 < -0.1 < genes["effect"].median()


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
