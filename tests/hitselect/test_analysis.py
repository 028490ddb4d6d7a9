import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

from benchmarks.hitselect.simulate import Screen, simulate
from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import CONTROL_GENE, pooled_screen


def hits(result, direction):
    return set(result.genes.query("direction == @direction and fdr <= 0.05")["gene"])


def test_the_command_writes_what_the_function_returns(command, screen):
    screen.counts.to_csv("counts.csv", index=False)
    screen.design.to_csv("design.csv", index=False)
    Path("known.txt").write_text("\n".join(screen.hits("depleted")))
    keys = ("input=counts.csv", "design=design.csv", "control_genes=Non-T*", "true_genes=known.txt", "out=out")
    status, said, _ = command("experiment=hitselect", *keys)
    assert (status, "(depleted in drug1): HiTSelect" in said) == (0, True)
    result = hitselect(
        screen.counts, design=screen.design, control_genes=CONTROL_GENE, true_genes=screen.hits("depleted")
    )
    assert len(result.tables()) == 10
    for name, table in result.tables().items():
        pd.testing.assert_frame_equal(pd.read_csv(f"out/{name}.csv"), table, check_dtype=False)
    assert set(result.genes) >= {"contrast", "direction", "gene", "rank", "score", "effect", "se", "active", "p", "fdr"}
    assert list(result.effects) == ["gene", "drug1", "drug2"]
    record = json.loads(Path("out/run.json").read_text())
    assert [Path(entry["path"]).name for entry in record["inputs"]] == ["counts.csv", "design.csv", "known.txt"]


def test_the_demo_finds_what_was_planted(command):
    said = command("experiment=hitselect", "report=false")[1]
    enriched, _, depleted, _, false = map(int, filter(str.isdigit, said.split("found:")[1].split("\n")[0].split()))
    assert min(enriched, depleted) >= 40
    assert false <= 8


@pytest.mark.parametrize("ranking", ["stochastic", "deterministic"])
@pytest.mark.parametrize("variant", ["robust", "paper", "program"])
def test_every_variant_ranks_and_tests(variant, ranking, screen, counts, device):
    result = hitselect(counts, "control*", variant=variant, ranking=ranking, device=device, draws=2048)
    for direction, genes in result.genes.groupby("direction"):
        assert genes["rank"].tolist() == sorted(genes["riger_rank"]) == sorted(genes["rsa_rank"]) == [*range(1, 151)]
        assert (genes["p"] if variant == "robust" else -genes["score"]).is_monotonic_increasing
        together = false_discovery_control(result.genes["p"]).min() * (variant == "robust")
        np.testing.assert_allclose(genes["fdr"], np.maximum(false_discovery_control(genes["p"]), together))
        true = genes[genes["gene"].isin(screen.hits(direction))]
        assert true[["rank", "riger_rank", "rsa_rank"]].median().max() <= 10
        assert (true["effect"] > 0).all() if direction == "enriched" else (true["effect"] < 0).all()
    assert ("list_overlap" in result.genes) == (variant != "robust")
    assert result.effects.set_index("gene").iloc[:, 0].corr(screen.effects["drug1"]) > 0.8


@pytest.mark.parametrize("variant", ["robust", "program"])
def test_a_batch_equals_its_contrasts_alone_whatever_the_blocks(variant, screen, quick):
    design = pd.DataFrame({"control": ["control_1", "control_*"], "treated": ["drug1_*", "drug2_2"]})
    together = quick(screen.counts, design=design, variant=variant).genes
    alone = [quick(screen.counts, *row, variant=variant).genes for row in design.to_numpy()]
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True), rtol=1e-4)
    small = quick(screen.counts, design=design, variant=variant, block_mb=0.1).genes
    pd.testing.assert_frame_equal(together, small, rtol=1e-4)


def test_a_seed_gives_the_same_hits_on_every_device(device):
    screen = pooled_screen(genes=2500, guides=(1, 6))
    first, again, cpu = (hitselect(screen.counts, design=screen.design, device=one) for one in (device, device, "cpu"))
    pd.testing.assert_frame_equal(first.genes, again.genes, check_exact=True)
    assert [hits(first, way) == hits(cpu, way) != set() for way in ("enriched", "depleted")] == [True, True]


@pytest.mark.parametrize("named", [[], ["0", "1", "2", "3", "4", "5", "6", "7"]])
def test_row_order_and_gene_names_have_no_say(named, quick):
    counts = simulate(Screen(genes=400, guides=(1, 3, 6), reads=(20, 8), replicates=1, drift=0.2), seed=0)[0]
    shuffled = counts.sample(frac=1, random_state=0).assign(gene=lambda rows: "x" + rows["gene"].astype(str))
    one = quick(counts, "control0", control_genes=named).genes
    other = quick(shuffled, "control0", control_genes=[f"x{name}" for name in named]).genes
    found = [
        genes.assign(gene=genes["gene"].str.lstrip("x")).set_index(["direction", "gene"]) for genes in (one, other)
    ]
    pd.testing.assert_frame_equal(*(genes.sort_index()[["score", "effect", "p"]] for genes in found), rtol=1e-4)


def test_controls_far_scarcer_than_the_genes_are_no_null(screen, quick):
    counts = screen.counts.iloc[:, :6].copy()
    counts.iloc[600:, 2:] //= 50
    result = quick(counts, "control*", control_genes=CONTROL_GENE)
    assert any("far fewer reads" in note for note in result.ledger.notes)
    assert hits(result, "depleted") <= set(screen.hits("depleted"))


@pytest.mark.parametrize(("guides", "share"), [(4, 0.1), (30, 0.1), (10, 0.3)])
def test_hits_of_one_direction_make_no_hits_of_the_other(guides, share, quick):
    screen = pooled_screen(genes=2000, guides=guides, hits=share, enriched=0, effect=2.5)
    result = quick(screen.counts, design=screen.design, draws=8192)
    neutral = result.genes[~result.genes["gene"].isin(screen.hits("depleted"))].query("direction == 'enriched'")
    assert (neutral["p"] < 0.05).mean() == pytest.approx(0.05, abs=0.015)
    assert len(hits(result, "depleted")) > 0.7 * share * 2000


def test_a_lone_hit_in_a_genome_is_called(quick):
    counts = pooled_screen(genes=20_000, hits=0, replicates=1).counts
    counts.loc[:3, "drug1_1"] *= 20
    assert quick(counts, "control_1", draws=16_384).genes.query("fdr < 0.01")["gene"].tolist() == ["GENE00001"]


def test_one_strong_guide_makes_no_hit(quick):
    counts = pooled_screen(genes=2000, hits=0, off_target=0).counts
    counts.loc[:199:4, ["drug1_1", "drug1_2"]] *= 50
    assert len(hits(quick(counts, "control*"), "enriched")) <= 2


@pytest.mark.parametrize("variant", ["robust", "paper", "program"])
@pytest.mark.parametrize("key", ["control_genes", "control_guides"])
def test_controls_set_the_scale_and_the_null_and_are_no_hits(key, variant, screen, quick):
    counts = screen.counts.iloc[:, :6].copy()
    counts.loc[40:599, ["drug1_1", "drug1_2"]] //= 6  # nearly every gene matters
    result = quick(counts, "control*", variant=variant, **{key: "non-targeting*"})
    assert len(hits(result, "depleted")) > 100
    assert result.effects.iloc[:, 1].median() == pytest.approx(-np.log(6), abs=0.25)
    assert CONTROL_GENE not in {*result.genes["gene"], *result.effects["gene"]}
    assert result.controls["gene"].tolist() == [CONTROL_GENE] * 2


def test_control_guides_leave_their_gene(counts, quick):
    result = quick(counts, "control*", control_guides=["GENE001_1", "unknown"])
    assert result.genes.query("gene == 'GENE001'")["guides"].tolist() == [3, 3]
    assert any("too few" in note for note in result.ledger.notes)
    assert result.ledger.left_out[0].items == ["unknown"]


def test_the_cost_of_cutting_is_no_hit_in_a_large_library(quick):
    counts = pooled_screen(genes=5000, hits=0, controls=300).counts
    counts.loc[20_000:, ["drug1_1", "drug1_2"]] *= 2
    assert len(hits(quick(counts, "control*", control_genes=CONTROL_GENE), "depleted")) <= 1
    assert len(hits(quick(counts, "control*", control_genes=CONTROL_GENE, null_from="controls"), "depleted")) > 1000


def test_control_genes_that_differ_widen_the_null(quick):
    counts = pooled_screen(genes=600, guides=8, hits=0, off_target=0).counts
    counts[["drug1_1", "drug1_2"]] *= np.random.default_rng(0).lognormal(0, 0.2, (600, 1)).repeat(8, 0)
    genes = quick(counts, "control*", control_genes=counts["gene"][:800]).genes
    assert (genes["p"] < 0.01).mean() < 0.02


def test_every_control_replicate_counts(counts, quick):
    result = quick(counts, "control*")
    assert result.weights.query("role == 'control'")["weight"].tolist() == pytest.approx([0.5, 0.5], abs=0.15)
    scaled = counts[["control_1", "control_2"]] / counts[["control_1", "control_2"]].sum()
    assert np.corrcoef(result.guides["control"], scaled.mean(axis=1))[0, 1] > 0.99


def test_one_control_for_many_treatments(screen, quick):
    result = quick(screen.counts, "control_1", "drug?_1", separate=True)
    assert list(result.effects) == ["gene", "drug1_1", "drug2_1"]
    assert result.ledger.left_out[0].items == ["control_2", "drug1_2", "drug2_2"]


@pytest.mark.parametrize("variant", ["robust", "paper", "program"])
@pytest.mark.parametrize("rows", [[0, 4], [0, 1, 4, 5, 8], slice(0, None, 4)])
@pytest.mark.parametrize("flat", [False, True])
def test_tiny_flat_and_one_guide_tables_give_finite_results(flat, rows, variant, counts):
    table = counts.iloc[rows].assign(**dict.fromkeys(counts.columns[2:] if flat else (), 7))
    genes = hitselect(table, "control_1", "drug1_1", variant=variant, draws=1024).genes
    assert np.isfinite(genes[["score", "effect", "p", "fdr"]]).all(axis=None)
    assert len(genes) == 2 * table["gene"].nunique()
    assert genes["fdr"].min() > 0.05


def test_guides_without_reads_are_left_out_and_change_nothing(counts, quick):
    unread = counts.assign(guide="b" + counts["guide"], gene=counts["gene"].str.replace("GENE00", "OTHER"))
    unread.iloc[:, 2:] = 0
    result = quick(pd.concat([counts, unread]), "control*")
    pd.testing.assert_frame_equal(result.genes, quick(counts, "control*").genes, rtol=1e-3)
    assert [(entry.kind, len(entry.items)) for entry in result.ledger.left_out] == [("guide", 600), ("gene", 9)]


def test_a_selection_that_few_cells_survive(quick):
    counts, rng = pooled_screen(genes=1000, hits=0).counts, np.random.default_rng(0)
    for sample in ("drug1_1", "drug1_2"):
        counts[sample] *= rng.poisson(np.where(counts.index < 40, 30, 0.1))
    result = quick(counts, "control*")
    assert {f"GENE{number:04}" for number in range(1, 11)} <= hits(result, "enriched")
    assert len(hits(result, "enriched") | hits(result, "depleted")) <= 12
    assert any("Most guides have no read in drug1_1" in note for note in result.ledger.notes)


def test_sample_quality(counts, quick):
    counts.loc[:59, "drug1_1"] = 0
    result, logs = quick(counts, "control*"), np.log1p(counts.iloc[:, 2:])
    own = logs["drug1_1"].to_numpy()
    wanted = [counts["drug1_1"].sum(), 600, 0.1, np.abs(own - own[:, None]).mean() / (2 * own.mean())]
    assert result.samples.iloc[2, 1:].tolist() == pytest.approx([*wanted, logs["drug1_1"].corr(logs["drug1_2"])])
    np.testing.assert_allclose(result.correlations.iloc[:, 1:], logs.corr())


def test_validation_and_overlap_follow_from_the_gene_table(screen, counts):
    result = hitselect(counts, "control*", true_genes=screen.hits("enriched"), top=0.1, draws=1024)
    genes = result.genes.query("direction == 'enriched'")
    ours, rsa, true = genes["rank"] <= 15, genes["rsa_rank"] <= 15, genes["gene"].isin(screen.hits("enriched"))
    row = result.validation.set_index(["direction", "method"]).loc["enriched", "rsa"]
    assert row["single_guide"] == pytest.approx((genes["active"][rsa] <= 1).mean())
    assert row["mcc"] == pytest.approx(np.corrcoef(rsa, true)[0, 1])
    assert result.overlap.query("methods == 'hitselect & rsa'")["shared"].iloc[0] == (ours & rsa).sum()
