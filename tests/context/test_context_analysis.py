import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.context import calibration
from hcs_torch import context, hitselect, mram
from hcs_torch.experiments.mram.simulate import arrayed_screen


def edges(*rows):
    return pd.DataFrame(
        [(row[0], row[1], float(row[2:] or 0.9)) for row in rows], columns=["source", "target", "confidence"]
    )


@pytest.fixture(scope="module")
def result(screen, device):
    return context(screen.genes, screen.gene_sets, screen.networks, top=80, device=device, stability_runs=5)


def test_the_planted_truth_is_found(result, screen):
    clusters = result.enrichment.set_index("gene_set")["cluster"]
    assert sorted(clusters[screen.pathways]) == [1, 2, 3]
    assert all(clusters[f"{name}, late steps"] == clusters[name] for name in screen.pathways)
    assert result.term_clusters["terms"][:3].tolist() == [3, 3, 3]
    nodes = result.steiner_nodes.set_index("gene")
    assert nodes.loc[screen.linkers, ["role", "stability"]].drop_duplicates().to_numpy().tolist() == [["linker", 1]]
    assert all("ranking" in table for table in result.tables().values())


def test_overlaps_are_tested_against_the_screened_genes(result, screen):
    hits, table = set(screen.genes["gene"][:80]), result.enrichment
    overlap, size = np.array(
        [(len(hits & {*screen.gene_sets[name]}), len(screen.gene_sets[name])) for name in table["gene_set"]]
    ).T
    np.testing.assert_allclose(table["p"], stats.hypergeom.sf(overlap - 1, 600, size, 80), rtol=1e-9)
    np.testing.assert_allclose(table["fdr"], stats.false_discovery_control(table["p"]))
    assert set(table["genes"][0].split("; ")) == hits & set(screen.gene_sets[table["gene_set"][0]])
    listed = context(sorted(hits), screen.gene_sets, background=screen.genes["gene"].tolist()).enrichment
    pd.testing.assert_series_equal(listed["p"], table["p"])
    assert listed["rank_p"].isna().all()


@pytest.mark.parametrize(
    ("flaw", "trait"),
    [
        ("sub_library", "sub-library"),
        ("duplicate_rows", "number of rows"),
        ("hub_genes", "number of gene sets"),
        ("essential_genes", "at the other end"),
    ],
)
def test_a_trait_that_sways_the_ranking_is_named_and_makes_no_term(flaw, trait, device):
    screen = calibration.simulate(1, planted=True)
    getattr(calibration, flaw)(screen)
    fair, plain = (context(*screen.inputs(), ranking="top", allow_for_bias=on, device=device) for on in (True, False))
    found = [set(run.enrichment.query("fdr <= 0.01 or rank_fdr <= 0.01")["gene_set"]) for run in (fair, plain)]
    assert {f"planted {number}" for number in range(4)} == found[0] < found[1]
    assert trait in fair.checks.set_index("name").loc["Bias", "detail"]
    gsea = (run.enrichment.set_index("gene_set")[["es", "nes", "rank_p"]].sort_index() for run in (fair, plain))
    pd.testing.assert_frame_equal(*gsea)


def test_a_complex_in_many_sets_is_not_its_own_bias(device):
    screen = calibration.simulate(1, planted=True)
    calibration.complex_in_many_sets(screen)
    result = context(*screen.inputs(), ranking="top", device=device)
    assert "number of gene sets" in result.checks.set_index("name").loc["Bias", "detail"]
    terms = result.enrichment.set_index("gene_set")
    assert terms.loc["planted 0", ["fdr", "rank_fdr"]].max() < 0.001
    assert terms.query("fdr <= 0.01 or rank_fdr <= 0.01").index.str.startswith("planted").mean() >= 0.95


def test_a_complex_that_is_only_as_high_as_its_number_of_sets_predicts_is_no_finding():
    screen = calibration.simulate(1, planted=False)
    calibration.complex_in_many_sets(screen)
    fair, plain = (context(*screen.inputs(), ranking="top", allow_for_bias=on) for on in (True, False))
    found = [len(run.enrichment.query("fdr <= 0.05 or rank_fdr <= 0.05")) for run in (fair, plain)]
    assert found[0] == 0 < found[1]
    status, detail = fair.checks.set_index("name").loc["Bias"]
    assert status == "warn"
    assert f"{found[1]} of {found[1]} in" in detail


def test_a_constant_score_has_no_hits_and_fails():
    table, sets = calibration.simulate(0, planted=True).inputs()
    result = context(table.assign(score=1.0), sets)
    assert result.hits.empty
    assert result.enrichment["rank_p"].isna().all()
    assert result.checks.set_index("name").loc["Hits", "status"] == "fail"


@pytest.mark.parametrize(("twos", "ones", "hits"), [(0, 30, 30), (0, 200, 200), (50, 20, 70), (50, 200, 50)])
def test_genes_that_tie_are_all_hits_or_none(twos, ones, hits):
    score = np.repeat([2, 1, 0], [twos, ones, 600 - twos - ones])
    table = pd.DataFrame({"gene": [f"G{number}" for number in range(600)], "score": score})
    result = context(table, {"set": table["gene"][:20]}, best="high")
    assert set(result.hits["gene"]) == set(table["gene"][:hits])


def test_ties_that_another_program_ranked_by_name_are_shuffled():
    table = pd.DataFrame({"gene": [f"G{number:03}" for number in range(400)], "score": 1.0, "rank": range(1, 401)})
    family = {"family": table["gene"][:30]}
    assert context(table, family).enrichment.loc[0, ["p", "rank_p"]].min() > 0.01
    by_merit = table.assign(gene=np.random.default_rng(0).permutation(table["gene"]))
    assert context(by_merit, family).hits["gene"].tolist() == by_merit["gene"][:40].tolist()


def test_ties_do_not_follow_the_alphabet_or_the_rows(screen):
    tied = pd.DataFrame({"gene": sorted(screen.genes["gene"]), "p": 1.0})
    first, second = (context(rows, {"family": tied["gene"][:40]}) for rows in (tied, tied[::-1]))
    assert first.enrichment.loc[0, ["p", "rank_p"]].min() > 0.01
    assert first.hits["gene"].tolist() == second.hits["gene"].tolist()
    assert "600 genes tie" in " ".join(first.ledger.notes)


def test_the_hub_penalty_keeps_the_hub_from_taking_over(result, screen):
    free = context(screen.genes, networks=screen.networks, top=80, hub_penalty=0, stability_runs=0)
    shares = [(run.steiner_edges == screen.hub).any(axis=1).mean() for run in (free, result)]
    assert shares[0] > 0.25 > 2 * shares[1]


def test_one_networks_centrality_is_networkxs(screen):
    graph = nx.relabel_nodes(nx.karate_club_graph(), "G{}".format)
    table = context(list(graph), networks=nx.to_pandas_edgelist(graph), stability_runs=0).centrality
    expected = nx.eigenvector_centrality_numpy(graph, weight="weight")
    np.testing.assert_allclose(table["centrality"], table["gene"].map(expected), atol=1e-9)


def test_the_scale_of_one_of_several_networks_does_not_matter(result, screen):
    scaled = screen.networks | {"genetic": screen.networks["genetic"].eval("confidence = confidence ** 3")}
    table = context(screen.genes, networks=scaled, top=80, stability_runs=0).centrality
    np.testing.assert_allclose(table["centrality"], result.centrality["centrality"], atol=1e-8)


def test_seeds_are_forced_in_and_limit_the_network():
    network = edges("AB", "BC", "CD0.01", "DS0.01", "XY")
    result = context(list("ABC"), networks=network, seed_genes=["s", "D", "Y", "Q"], hub_penalty=0)
    assert dict(result.steiner_nodes[["gene", "role"]].to_numpy()) == dict.fromkeys("ABC", "hit") | dict.fromkeys(
        "DS", "seed"
    )
    assert [entry.items for entry in result.ledger.left_out] == [["Q"], ["Y in input"]]
    near = context(list("ABC"), networks=network, seed_genes="S", seed_distance=2)
    assert set(near.steiner_nodes["gene"]) <= set("CDS")
    assert set(context(list("ABCDS"), networks=network, min_confidence=0.5).steiner_nodes["gene"]) == set("ABC")


def test_aliases_match_old_symbols_and_the_rest_is_listed():
    aliases = pd.DataFrame({"symbol": ["CDK1", "MRE11", "ATM", "ATR"], "alias": ["CDC2|P34", "MRE11A", "ATR|X1", "X1"]})
    sets = {"repair": ["CDK1", "MRE11", "ATR"], "other": ["ATM", "A", "B"]}
    result = context(["Cdc2", "MRE11A", "ATR", "X1"], sets, aliases=aliases)
    assert result.enrichment["genes"].tolist() == ["Cdc2; MRE11A; ATR", ""]
    assert result.unmatched["gene"].tolist() == ["X1"]


def test_rankings_are_analysed_apart_and_compared(result, screen):
    other = screen.genes.assign(rank=np.roll(screen.genes["rank"], 60), score=np.nan)
    both = context({"input": screen.genes, "b": other}, screen.gene_sets, screen.networks, top=80, stability_runs=5)
    for name in ("enrichment", "steiner_nodes", "centrality"):
        alone = result.of("input")[name]
        pd.testing.assert_frame_equal(both.of("input")[name][alone.columns], alone)
    assert both.comparison.loc[0, ["other", "shared", "only_here"]].tolist() == ["b", 20, 60]
    assert both.comparison.loc[0, "p"] == pytest.approx(stats.hypergeom.sf(19, 600, 80, 80))
    assert both.of("b")["hits"]["particular"].sum() == 60


def test_expression_annotates_and_changes_nothing(result, screen):
    genes = screen.genes["gene"]
    expression = pd.DataFrame({"pvalue": 0.5, "log2FoldChange": np.arange(600.0)}, index=genes.str.lower().tolist())
    joined = context(screen.genes, networks=screen.networks, top=80, expression=expression, stability_runs=5)
    assert joined.hits["fold_change"].tolist() == list(range(80))
    pd.testing.assert_frame_equal(
        joined.steiner_nodes.drop(columns=["fold_change", "expression_p"]), result.steiner_nodes
    )


def test_a_phenotypic_network_is_laid_over_the_known_one():
    seen = pd.DataFrame({"source": list("BAC"), "target": list("ACZ"), "distance": [0.1, 0.15, 0.05]})
    table = context(seen, networks=edges("AB", "BC", "CD"), stability_runs=0).overlay
    found = {"".join(sorted(row.source + row.target)): (row.status, row.both_in_network) for row in table.itertuples()}
    assert found == {"AB": ("shared", True), "AC": ("new", True), "CZ": ("new", False), "BC": ("known", True)}


def test_mram_gives_a_ranking_at_each_end(tmp_path):
    ranked = mram(evaluate=False, out=tmp_path / "mram", report=False, draws=100, training_set="pathway").genes
    (tmp_path / "mram" / "notes.txt").write_text("a file of the user's")
    sets = {"trained": ranked["gene"][ranked["in_training_set"]].tolist(), "last": ranked["gene"][-10:].tolist()}
    result = context(tmp_path / "mram", sets, top=20, training_genes=True)
    assert result.term_clusters[["ranking", "name"]].to_numpy().tolist() == [
        ["pathway: top", "trained"],
        ["pathway: bottom", "last"],
    ]
    assert "no discovery" in result.ledger.notes[0]
    # Version 0.1.0 gave no left-out ranks.
    for given, setting in ((tmp_path / "mram", False), (ranked.drop(columns="left_out_rank"), None)):
        new = context(given, sets, top=20, training_genes=setting).of("pathway: top")
        assert new["hits"]["gene"].tolist() == ranked["gene"][~ranked["in_training_set"]][:20].tolist()
    assert (context(tmp_path / "mram", sets, top=10_000).enrichment["p"] == 1).all()
    new = ranked["gene"][~ranked["in_training_set"]].tolist()
    listed = context(tmp_path / "mram" / "hits.csv", sets, background=ranked["gene"])
    assert listed.of("pathway: top")["hits"]["gene"].tolist() == new[:20]
    assert listed.of("pathway: bottom")["hits"]["gene"].tolist() == new[::-1][:20]
    assert listed.term_clusters["name"].tolist() == ["last"]
    assert "have an FDR above 50%" in listed.checks["detail"][0]


def test_a_hitselect_result_and_its_folder_give_the_same_rankings(tmp_path):
    screen = hitselect(out=tmp_path, report=False)
    depleted = screen.genes.query("direction == 'depleted'")["gene"].drop_duplicates()[:15].tolist()
    direct, saved = (context(given, {"lost": depleted}, ranking="depleted") for given in (screen, tmp_path))
    pd.testing.assert_frame_equal(direct.enrichment, saved.enrichment)
    assert direct.enrichment.loc[0, "ranking"].endswith(": depleted")
    assert direct.enrichment.loc[0, "overlap"] == 15


def test_a_phenotypes_run_joins_genes_and_not_their_reagents(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 1, "experiment": "phenotypes"}')
    (tmp_path / "edges.csv").write_text(
        "source,target,distance,source_gene,target_gene\nA_1,B_1,0.1,A,B\nA_2,B_1,0.05,A,B\nA_1,A_2,0.01,A,A\n"
    )
    (tmp_path / "wells.csv").write_text(
        "treatment,gene,role\nA_1,A,sample\nB_1,B,sample\nC_1,C,sample\nmock,,control\n"
    )
    result = context(tmp_path, networks=edges("AB"), stability_runs=0)
    assert result.overlay[["source", "target", "status", "distance"]].to_numpy().tolist() == [
        ["A", "B", "shared", 0.05]
    ]
    assert result.rankings.loc[0, ["hits", "background"]].tolist() == [2, 3]


def test_a_gpu_gives_the_cpus_tables(screen, device):
    settings = {"top": 80, "best": "both", "stability_runs": 0}
    ours, expected = (
        context(screen.genes, screen.gene_sets, screen.networks, device=own, **settings) for own in (device, "cpu")
    )
    for name, table in expected.tables().items():
        keys = [key for key in ("ranking", "gene_set", "gene") if key in table]
        pair = (own.sort_values(keys, kind="stable", ignore_index=True) for own in (ours.tables()[name], table))
        pd.testing.assert_frame_equal(*pair, atol=1e-8, obj=name)


def test_row_order_gene_names_and_blocks_change_nothing(screen):
    def shuffled(table):
        return table.sample(frac=1, random_state=0).replace("^GENE", "GENE-", regex=True)

    sets = {name: [gene.replace("GENE", "GENE-") for gene in genes[::-1]] for name, genes in screen.gene_sets.items()}
    networks = {name: shuffled(edges) for name, edges in screen.networks.items()}
    expected = context(screen.genes, screen.gene_sets, screen.networks, stability_runs=3)
    result = context(shuffled(screen.genes), sets, networks, stability_runs=3, block_mb=1)
    for name in ("hits", "enrichment", "centrality", "trees", "steiner_nodes"):
        renamed = getattr(result, name).replace("GENE-", "GENE", regex=True)
        pd.testing.assert_frame_equal(renamed, getattr(expected, name), check_dtype=False, atol=1e-9, obj=name)


def test_a_training_set_is_enriched_only_if_the_screen_sees_it():
    screen = arrayed_screen(genes=300, features=40, times=1, replicates=1, known=12, effect=3)
    ranked = mram(screen.wells, screen.layout, screen.training, lambdas=0.003)

    def fdr(**settings):
        terms = context(ranked, screen.training, ranking="top", **settings).enrichment.set_index(
            ["ranking", "gene_set"]
        )
        return [terms.loc[(f"{name}: top", name), "fdr"] for name in ("pathway", "unrelated")]

    assert max(fdr(training_genes=True, top=30)) < 1e-3
    assert fdr(training_genes=True)[1] == 1  # a set that the screen cannot see has no hits
    pathway, unrelated = fdr()
    assert pathway < 1e-3 < 0.05 < unrelated


def test_a_screened_linker_keeps_its_rank():
    nodes = context(list("ACXB"), networks=edges("AB", "BC"), top=2, stability_runs=0).steiner_nodes
    assert nodes.set_index("gene")["rank"].to_dict() == {"A": 1, "C": 2, "B": 4}


def test_more_noise_makes_the_tree_less_stable(screen):
    calm, noisy = (
        context(screen.genes, networks=screen.networks, stability_runs=5, noise=noise).steiner_nodes["stability"].mean()
        for noise in (0, 1)
    )
    assert noisy < calm == 1
