"""Sample sheets, design matrices, initial samples, amplicons, many contrasts, gene pairs and off-targets."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.hitselect.simulate import Screen, copies, simulate, simulate_pairs
from hcs_torch import InputError, hitselect
from hcs_torch.experiments.count.api import count
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.experiments.hitselect.read.design import plan
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.ledger import Ledger
from tests.hitselect.cases import Case, assert_found, check, hits

LOST, OTHERS = range(0, 600, 20), range(5, 600, 30)


def planned(text, **settings):
    header, *rows = (line.split() for line in text.split("/"))
    sheet = pd.DataFrame(rows, columns=header).replace("_", "")
    found = plan(sheet.iloc[:, 0].tolist(), sheet, HitselectOptions(**settings), Ledger())
    return {one.name: " ".join("".join(group) for group in one.groups) for one in found}


LINES = "sample condition cell_line day / a start L1 0 / b start L2 0 / c end L1 14 / d end L2 21"
DAYS = "sample condition day / a T0 0 / b DMSO 7 / c drug 7 / d DMSO 14 / e drug 14"


@pytest.mark.parametrize(
    ("sheet", "settings", "wanted"),
    [
        (LINES, {"control": "start"}, {"end L1": "a c", "end L2": "b d"}),
        (LINES, {"control": "start", "split_by": "none"}, {"end": "ab cd"}),
        (LINES, {"control": "start", "split_by": "day"}, {"end day 14": "ab c", "end day 21": "ab d"}),
        (
            DAYS,
            {"control": "T0"},
            {"DMSO day 7": "a b", "drug day 7": "a c", "DMSO day 14": "a d", "drug day 14": "a e"},
        ),
        (DAYS, {"control": "DMSO", "initial": "T0"}, {"drug day 7": "b c a", "drug day 14": "d e a"}),
        ("sample condition line / a pDNA _ / b end X / c end Y", {"control": "pDNA"}, {"end X": "a b", "end Y": "a c"}),
        (
            "sample condition donor / a C 1 / b T 1 / c C 2 / d T 2",
            {"control": "C"},
            {"T donor 1": "a b", "T donor 2": "c d"},
        ),
        (
            "sample condition Replicate batch lane file / a C 1 x 1 f / b T 1 x 2 g / c C 2 y 1 h / d T 2 y 2 i",
            {"control": "C"},
            {"T": "ac bd"},
        ),
        ("sample condition copy note2 / a C A p / b T A q / c C B r / d T B s", {"control": "C"}, {"T": "ac bd"}),
        (
            "sample condition model / a C wt / b T wt / c C ko / d T ko",
            {"control": "C"},
            {"T wt": "a b", "T ko": "c d"},
        ),
        ("sample line pdna_batch / a _ 1 / b _ 2 / c X 1 / d Y 2", {"control": ["a", "b"]}, {"X": "a c", "Y": "b d"}),
        (
            "sample condition day / a C 7 / b T 7.0 / c t 7 / d c 9 / e T 9",
            {"control": "C"},
            {"T day 7": "a bc", "T day 9": "d e"},
        ),
        ("sample condition / a 0 / b 1", {"control": "0"}, {"1": "a b"}),
        ("Samples baseline treatment / a 1 0 / b 1 1", {}, {"treatment": "a b"}),
        (
            "Samples baseline control treatment / a 1 0 0 / b 1 1 0 / c 1 0 1",
            {},
            {"control": "a b", "treatment": "a c"},
        ),
        ("id base grown drug / a 1 0 0 / b 1 1 0 / c 1 1 1 / d 1 1 1", {}, {"grown": "a b", "drug": "b cd"}),
    ],
)
def test_the_contrasts_of_a_sheet_or_a_matrix(sheet, settings, wanted):
    assert planned(sheet, **settings) == wanted


def test_a_matrix_that_is_not_of_full_rank_names_the_column():
    with pytest.raises(InputError, match="cannot tell 'twin'"):
        planned("Samples baseline drug twin / a 1 0 0 / b 1 1 1")


def test_a_matrix_takes_a_donors_own_effects_out(quick):
    case = Case()
    drug, donor = case.change(LOST, -1.5), case.change(OTHERS, 2)
    case.add("a").add("b", drug).add("c", donor).add("d e", drug + donor)
    design = pd.DataFrame({"Samples": [*"abcde"], "baseline": 1, "drug": [0, 1, 0, 1, 1], "donor": [0, 0, 1, 1, 1]})
    result = quick(case.counts, design=design)
    assert_found(hits(result, contrast="drug") | hits(result, "enriched", "drug"), LOST)
    assert_found(hits(result, "enriched", "donor"), OTHERS)
    assert result.effects["drug"][list(LOST)].mean() == pytest.approx(-1.5, abs=0.1)
    with pytest.raises(InputError, match="variant=paper cannot use a design matrix"):
        quick(case.counts, design=design, variant="paper")


def test_semicolons_in_sample_names_and_lists_of_genes(quick):
    case = Case()
    counts = case.add("pDNA").add("HB;19_A HB;19_B", case.change(LOST, -2)).counts
    counts["gene"] = counts["gene"].replace({"G0": "G0,G1000", "G20": "G20; G1020", "G1": "TP53|7157"})
    result = quick(counts, design=pd.DataFrame({"control": ["pDNA"], "treated": ["HB;19_A,HB;19_B"]}))
    assert result.contrasts[0].treated == ["HB;19_A", "HB;19_B"]
    assert hits(result) >= {0, 1000, 20, 1020}
    assert "TP53|7157" in result.effects["gene"].tolist()


def test_a_drug_that_only_slows_growth_makes_no_resistance_genes(quick, device):
    case = Case(1000)
    loss = case.change(range(0, 1000, 10), -1) * case.rng.uniform(1, 3, 1000)[case.gene]
    case.add("T0").add("DMSO1 DMSO2", loss).add("drug1 drug2", loss / 2 + case.change(OTHERS, 1.5))
    assert len(hits(quick(case.counts, "DMSO*", "drug*"), "enriched")) > 80
    result = quick(case.counts, "DMSO*", initial="T0", device=device)
    assert_found(hits(result, "enriched") | hits(result), OTHERS)
    assert float(result.source.scores.growth) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("name", "genes"), [("NonTargeting", 300), ("whatever", 1200)])
def test_the_cost_of_cutting_makes_no_hits(name, genes, quick):
    case = Case(genes + 50)
    counts = case.add("T0").add("A B", case.change(range(genes), -0.5) + case.change(LOST[:10], -2)).counts
    counts.loc[case.gene >= genes, "gene"] = name
    assert_found(hits(quick(counts, "T0", control_genes=name)), LOST[:10])


AMPLIFIED = Screen(genes=1000, amplified=0.1, hits=0)


@pytest.mark.parametrize("by", ["gene", "guide", "absolute copies", "relative copies"])
def test_amplicons_are_corrected_and_their_driver_stays(by, quick, device):
    counts, gains = simulate(AMPLIFIED, seed=0)[0], copies(AMPLIFIED)[:-1]
    driver = int(gains.argmax()) + 10
    counts.loc[counts["gene"] == driver, ["treated0", "treated1"]] //= 8
    places = counts[["gene", "guide"]].assign(Chr="chr1", Start=counts.index * 20_000)
    tables = {
        "gene": {"positions": places.drop(columns="guide").drop_duplicates("gene")},
        "guide": {"positions": places.drop(columns="gene")},
        "absolute copies": {"copy_number": pd.DataFrame({"gene": range(1000), "line": 3 * gains})},
        "relative copies": {"copy_number": pd.DataFrame({"gene": range(1000), "treated": gains, "other": 1.0})},
    }
    assert (quick(counts, "control*").effects.iloc[gains > 1, 1].median()) < -0.5
    result = quick(counts, "control*", device=device, **tables[by])
    called = result.genes.query("fdr <= 0.05")["gene"].tolist()
    assert str(driver) in called
    assert len(called) <= 3
    assert result.effects.iloc[gains > 1, 1].median() == pytest.approx(0, abs=0.05)
    assert result.genes.set_index("gene")["copy_number_shift"][str(driver)].max() < -0.5


def test_tables_of_loci_that_do_not_fit(counts, quick):
    genes = counts["gene"].unique()
    far = pd.DataFrame({"gene": genes, "chromosome": 1, "position": np.arange(150) * 5e6})
    assert check(quick(counts, "control*", positions=far), "Gene positions").status == "fail"
    for settings, message in (
        ({"positions": far.drop(columns="position")}, "it needs gene or guide"),
        ({"positions": far.assign(gene="other")}, "names no gene or guide"),
        ({"copy_number": pd.DataFrame({"gene": genes, "A549": 2, "HeLa": 3})}, "is named as a contrast"),
        ({"copy_number": pd.DataFrame({"gene": genes, "line": np.linspace(-1, 1, 150)})}, "logarithms"),
    ):
        with pytest.raises(InputError, match=message):
            quick(counts, "control*", **settings)


def test_many_lines_inform_each_other_and_keep_what_is_their_own(quick, device):
    case = Case()
    common = -case.rng.uniform(0.5, 2, 600) * (case.rng.random(600) < 0.3)
    truth = np.outer(common, np.linspace(0.6, 1.4, 8))
    private = (np.flatnonzero(common == 0)[:8], np.arange(8))
    truth[private] = -1.5
    case.add("T0")
    for line in range(8):
        case.add(f"L{line}", truth[case.gene, line], noise=0.3)
    shared, alone = (quick(case.counts, "T0", separate=True, share=share, device=device) for share in (True, False))
    pd.testing.assert_frame_equal(shared.genes, alone.genes, check_exact=True)
    errors = [np.square(result.effects.iloc[:, 1:].to_numpy() - truth).mean() for result in (shared, alone)]
    assert errors[0] < 0.7 * errors[1]
    assert shared.effects.iloc[:, 1:].to_numpy()[private].mean() < -1.3


def test_a_panel_of_unrelated_drugs_is_not_blurred(quick):
    screen = pooled_screen(genes=500, contrasts=8)
    shared, alone = (quick(screen.counts, design=screen.design, share=share) for share in (True, False))
    pd.testing.assert_frame_equal(shared.effects, alone.effects, check_exact=True)


def test_gene_pairs(quick, device):
    counts, lethal = simulate_pairs(seed=1)
    result = quick(counts, "control", control_genes="nt", device=device)
    pairs = result.pairs
    assert list(pairs)[:6] == ["contrast", "gene_a", "gene_b", "interaction", "p", "fdr"]
    assert len(pairs) == 120
    assert (pairs["gene_a"] < pairs["gene_b"]).all()
    called = set(
        pairs.query("fdr <= 0.05 and interaction < 0")[["gene_a", "gene_b"]].itertuples(index=False, name=None)
    )
    assert (len(called & lethal) >= 7, len(called - lethal) <= 1) == (True, True)
    assert sorted(result.effects["gene"]) == [f"G{gene:02}" for gene in range(16)]
    swapped = counts.rename(columns={"gene1": "Gene B", "gene2": "Gene A"})
    pd.testing.assert_frame_equal(quick(swapped, "control").pairs, pairs, rtol=1e-3)
    with pytest.raises(InputError, match="name those partners in control_genes"):
        quick(counts.query("gene1 != 'nt' and gene2 != 'nt' and gene1 != gene2"), "control")


@pytest.mark.parametrize("strand", ["guide", "passenger"])
def test_a_transcript_that_hairpins_silence_by_their_seeds(strand, quick):
    case, flip = Case(1500), str.maketrans("ACGT", "TGCA")
    hairpins, transcripts = (
        ["".join(row) for row in case.rng.choice([*"ACGT"], shape)] for shape in ((6000, 19), (50, 400))
    )
    silencing = np.array([hairpin[1:8].translate(flip)[::-1] in transcripts[7] for hairpin in hairpins])
    written = hairpins if strand == "guide" else [hairpin.translate(flip)[::-1] for hairpin in hairpins]
    counts = case.add("T0").add("A B", -2.0 * silencing).counts.assign(sequence=written)
    named = {f"NM{at}": sequence for at, sequence in enumerate(transcripts)}
    found = quick(counts, "T0", transcripts=named, strand=strand).offtargets.query("fdr <= 0.01")
    assert found[["transcript", "direction"]].to_numpy().tolist() == [["NM7", "depleted"]]
    with pytest.raises(InputError, match="no hairpin sequences"):
        quick(counts.drop(columns="sequence"), "T0", transcripts=named)


def test_counted_reads_are_an_input_and_raw_ones_are_pointed_to_count(tmp_path, quick):
    counted = count(out=tmp_path / "counted", report=False)
    from_folder = hitselect(tmp_path / "counted", "T0*", out=tmp_path / "hits", report=False)
    pd.testing.assert_frame_equal(from_folder.effects, quick(counted, "T0*").effects)
    offers = json.loads((tmp_path / "hits/run.json").read_text())["offers"]
    assert [(offer["kind"], offer["table"]) for offer in offers] == [("ranking", "genes"), ("matrix", "effects")]
    (reads := tmp_path / "reads").mkdir()
    (reads / "a.fastq.gz").write_bytes(b"")
    for source in (reads, reads / "a.fastq.gz"):
        with pytest.raises(InputError, match="experiment=count"):
            quick(source, "T0")


@pytest.mark.parametrize("normalize", ["median", "depth", "controls"])
def test_normalize_sets_the_zero_of_the_effects(normalize, quick):
    case = Case()
    counts = case.add("T0").add("A B", case.change(range(0, 600, 10), 2.4) + case.change(range(1, 600, 50), 0.5)).counts
    controls = [f"G{gene}" for gene in range(1, 600, 50)]
    result = quick(counts, "T0", normalize=normalize, control_genes=controls, null_from="all")
    wanted = {"median": 0, "depth": -0.7, "controls": -0.5}[normalize]
    assert result.guides["effect"].median() == pytest.approx(wanted, abs=0.12)
    np.testing.assert_allclose(result.genes["log2_fold_change"] * np.log(2), result.genes["effect"], rtol=1e-5)


def test_the_noise_of_a_shared_vehicle_is_no_common_profile(quick):
    case = Case().add("vehicle", noise=0.4).add("A B C D E F")
    shared, alone = (quick(case.counts, "vehicle", separate=True, share=share) for share in (True, False))
    pd.testing.assert_frame_equal(shared.effects, alone.effects, check_exact=True)


def test_lettered_models_split_a_sheet_and_sequencers_do_not(quick):
    counts = Case(100).add("T0 a1 a2 b1 b2").counts
    sheet = pd.DataFrame({"sample": counts.columns[2:], "condition": ["start", *["end"] * 4], "model": ["", *"AABB"]})
    result = quick(counts, "start", design=sheet.assign(sequencer=["Nova", "Nova", "Next", "Nova", "Next"]))
    assert [contrast.treated for contrast in result.contrasts] == [["a1", "a2"], ["b1", "b2"]]


def test_the_pareto_score_keeps_a_ranking_of_its_own(counts, quick):
    for _, genes in quick(counts, "control*").genes.groupby("direction"):
        assert sorted(genes["pareto_rank"]) == list(range(1, 151))
        assert genes.sort_values("pareto_rank")["score"].is_monotonic_decreasing
