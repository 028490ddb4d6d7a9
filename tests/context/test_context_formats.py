import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from hcs_torch import InputError, context
from hcs_torch.experiments.context.method.motifs import RESIDUES
from hcs_torch.experiments.context.read.motifs import read_matrices
from hcs_torch.ledger import Ledger
from tests.context.test_context_inputs import SETS, _in_an_empty_folder, write  # noqa: F401

NAMES = [*"ABCD", *(f"G{at}" for at in range(96))]
EFFECT, FDR = np.linspace(-2, 2, 100), np.r_[[0.001] * 3, [0.9] * 97]


def hits_of(result):
    return {name: "".join(result.of(name)["hits"]["gene"]) for name in result.rankings["ranking"]}


def test_a_rankings_fdr_decides_its_hits_and_the_rank_test_sees_every_gene():
    table = pd.DataFrame({"gene": NAMES, "log2FoldChange": EFFECT, "fdr": FDR})
    assert hits_of(context(table, SETS)) == {"input: top": "", "input: bottom": "ABC"}
    assert hits_of(context(table, SETS, best="high")) == {"input": ""}
    edges = pd.DataFrame({"source": ["A"], "target": ["B"]})
    result = context(table.assign(fdr=0.9), SETS, edges, out="out")
    assert result.hits.empty and result.steiner_nodes.empty
    assert result.checks.set_index("name").loc["Hits", "status"] == "warn"
    terms = result.enrichment.set_index("ranking")
    assert terms.loc["input: bottom", "rank_fdr"] < 1e-4 and terms.loc["input: top", "rank_fdr"] == 1
    assert terms["es"].tolist() == pytest.approx([-1, 1])


def test_mageck_mle_gives_a_ranking_for_each_condition_and_direction():
    columns = {"a|beta": EFFECT, "a|wald-fdr": 0.0, "a|fdr": FDR, "b|beta": -EFFECT, "b|fdr": FDR}
    pd.DataFrame({"Gene": NAMES, "sgRNA": 4, **columns}).to_csv("mle.txt", sep="\t", index=False)
    expected = {"a: enriched": "", "a: depleted": "ABC", "b: enriched": "ABC", "b: depleted": ""}
    assert hits_of(context("mle.txt", SETS)) == {f"mle: {name}": hits for name, hits in expected.items()}


def test_biogrids_score_is_no_confidence_and_its_zip_is_read():
    header = "#BioGRID Interaction ID~Official Symbol Interactor A~Official Symbol Interactor B~Score"
    with zipfile.ZipFile("BIOGRID.tab3.zip", "w") as archive:
        archive.write(write("BIOGRID.tab3.txt", f"{header}/1~A~B~0.000001/2~B~C~35.2/3~C~D~-/4~-~D~-"))
    edges = context(list("ABCD"), networks="BIOGRID.tab3.zip", min_confidence=0.7, stability_runs=0).hit_edges
    assert (edges["source"] + edges["target"]).tolist() == ["AB", "BC", "CD"]
    assert edges["confidence"].isna().all()


def test_a_gmx_is_as_its_gmt():
    gmx, gmt = write("s.gmx", "X~Y/na~na/A~D/B~E/C~F"), write("s.gmt", "X~na~A~B~C/Y~na~D~E~F")
    pd.testing.assert_frame_equal(context(["A", "B"], gmx).enrichment, context(["A", "B"], gmt).enrichment)
    assert hits_of(context(gmx, gmt)) == {"X": "ABC", "Y": "DEF"}


@pytest.mark.parametrize(
    "names",
    [
        "#string_protein_id~preferred_name~protein_size/9606.P1~MRE11A~9/9606.P2~ATM~9",
        "#string_protein_id~alias~source/9606.P1~4361~KEGG/9606.P1~MRE11A~Ensembl_HGNC_symbol/9606.P2~ATM~UniProt_GN_Name",
    ],
)
def test_an_outdated_name_of_string_reaches_todays_symbol(names):
    aliases = [write("string.txt", names), write("hgnc.txt", "hgnc_id~symbol~prev_symbol/1~MRE11~MRE11A/2~ATM~")]
    links = write("links.txt", "protein1 protein2 combined_score/9606.P1 9606.P2 900")
    edges = context(["MRE11", "ATM"], networks=links, aliases=aliases, stability_runs=0).hit_edges
    assert edges[["source", "target"]].to_numpy().tolist() == [["MRE11", "ATM"]]


def test_any_run_is_read_by_its_offers():
    Path("run").mkdir()
    offer = {"kind": "ranking", "table": "found", "item": "target", "by": ["assay"], "rank": "place", "hit": "active"}
    Path("run/run.json").write_text(json.dumps({"format_version": 1, "experiment": "other", "offers": [offer]}))
    write("run/found.csv", "assay,target,place,active/x,B,2,False/x,A,1,True/x,C,3,False/y,C,1,True/y,A,2,False")
    assert hits_of(context("run", SETS, min_set=1)) == hits_of(context("run/found.csv", SETS, min_set=1))
    assert hits_of(context("run", SETS, min_set=1)) == {"x": "A", "y": "C"}


def test_a_ranking_of_one_side_is_tested_against_the_whole_screen():
    Path("run").mkdir()
    offer = {"kind": "ranking", "table": "scores", "by": ["direction"], "side": "direction", "fdr": "fdr"}
    Path("run/run.json").write_text(json.dumps({"format_version": 1, "experiment": "other", "offers": [offer]}))
    sides = {"direction": ["low"] * 50 + ["high"] * 50, "rank": np.r_[1:51, 50:0:-1]}
    table = pd.DataFrame({"gene": NAMES, **sides, "fdr": [*FDR[:-1], 0.01]})
    table.to_csv("run/scores.csv", index=False)
    result = context("run", SETS)
    assert hits_of(result) == {"run: low": "ABC", "run: high": "G95"}
    assert result.rankings["background"].tolist() == [100, 100]
    assert result.enrichment["es"].tolist() == pytest.approx([1, -1])
    assert context("run", SETS, top=70).rankings["hits"].tolist() == [50, 50]
    table.query("fdr < 0.05").to_csv("run/hits.csv", index=False)
    assert context("run/hits.csv", SETS).rankings["background"].isna().all()


def test_the_checks_pass_on_the_demo_and_find_strange_names_and_random_hits(screen):
    assert set(context(stability_runs=0).checks["status"]) == {"pass"}
    listed = [*sorted(screen.genes["gene"])[:12], *(f"ENSG{at}" for at in range(200))]
    checks = context(listed, screen.gene_sets, screen.networks, stability_runs=0).checks.set_index("name")["status"]
    assert checks.to_dict() == {
        "Hits": "pass",
        "Names matched": "fail",
        "Background": "warn",
        "Bias": "pass",
        "Hits interact": "warn",
    }


@pytest.mark.parametrize(("residues", "percent"), [("ST", 5), ("Y", 100)])
def test_motif_sites_are_a_plain_loops(residues, percent, device):
    rng = np.random.default_rng(0)
    proteins = {gene: "".join(rng.choice([*RESIDUES, "X"], 90)) for gene in NAMES[:20]}
    fasta = "/".join(
        f">sp|P{gene}|X_HUMAN a protein GN={gene} PE=1/{text[:60]}/{text[60:]}" for gene, text in proteins.items()
    )
    matrix = pd.DataFrame(rng.normal(size=(5, 21)).round(4), [-3, -2, -1, 1, 2], [*RESIDUES, "s"])
    Path("motifs").mkdir()
    matrix.to_csv("motifs/ATM.tsv", sep="\t")
    matrix.T.to_csv("motifs/ATR.csv", sep=";", decimal=",")
    scores = {
        (gene, at + 1): sum(row.get(text[at + step], 0) for step, row in matrix.iterrows() if 0 <= at + step < 90)
        for gene, text in proteins.items()
        for at in range(90)
        if text[at] in residues
    }
    best = dict(sorted(scores.items(), key=lambda site: -site[1])[: -(-len(scores) * percent // 100)])
    settings = {"motif_residues": residues, "motif_percentile": percent, "device": device, "stability_runs": 0}
    result = context(NAMES[:20], motifs="motifs", proteins=write("p.fasta", fasta), out="out", **settings)
    assert result.motif_edges["source"].unique().tolist() == ["ATM", "ATR"]
    for _, sites in result.motif_edges.groupby("source"):
        assert sites.set_index(["target", "position"])["score"].to_dict() == pytest.approx(best, abs=1e-4)
    assert set(result.steiner_edges["evidence"]) == {"motif"}


@pytest.mark.parametrize(
    ("matrix", "fasta", "message"),
    [
        ("{}/-1,{}/1,{}", "ASQ", "is no FASTA"),
        ("{}/1,{}/2,{}", ">A/ASQ", "from the site"),
        ("a,b/1,2", ">A/ASQ", "no motif"),
    ],
)
def test_bad_motifs_name_their_cause(matrix, fasta, message):
    text = matrix.format(",".join(["", *RESIDUES]), *[",".join("1" * 20)] * 2)
    with pytest.raises(InputError, match=message):
        context(["A"], motifs=write("K.csv", text), proteins=write("p.fasta", fasta))


def test_atms_motif_finds_its_known_sites(data):
    known = pd.read_csv(data / "knowledge/known_sites.tsv.gz", sep="\t")
    Path("p.fasta").write_text("".join(f">W{at}\n{window}\n" for at, window in enumerate(known["window"])))
    given = {"motifs": data / "knowledge/motifs", "proteins": "p.fasta", "motif_percentile": 5, "stability_runs": 0}
    sites = context(["ATM"], **given).motif_edges.query("source == 'ATM' and position == 8")
    found = known.index[known["kinase"] == "ATM"].map("W{}".format).isin(sites["target"]).mean()
    assert found == pytest.approx(200 / 282)  # as a plain loop over every serine and threonine finds


@pytest.mark.parametrize(
    ("column", "scale", "settings"),
    [
        ("fold_change", np.exp2, {"ranking": "bottom"}),
        ("score", lambda z: 100 + 15 * z, {"best": "low"}),
        ("score", ndtr, {"best": "low"}),
        ("score", lambda z: np.where(z < -3, -z, 0), {"best": "high"}),
        ("fdr", lambda z: np.minimum(50 * ndtr(z), 1), {}),
    ],
    ids=["ratio", "survival", "probability", "mostly zero", "mostly one"],
)
def test_the_rank_test_keeps_its_power_where_the_size_of_a_score_is_no_weight(column, scale, settings):
    genes, z = [f"G{at}" for at in range(1000)], np.random.default_rng(0).normal(size=1000)
    z[:15] -= 4
    sets = {"planted": genes[:30], "other": genes[30:60]}
    terms = context(pd.DataFrame({"gene": genes, column: scale(z)}), sets, **settings).enrichment
    assert terms["gene_set"].tolist() == ["planted", "other"]
    assert terms["rank_fdr"][0] < 1e-5 and terms["rank_fdr"][1] > 0.05


def test_an_fdr_in_percent_is_read_as_its_header_says():
    table = pd.DataFrame({"gene": NAMES, "log2FoldChange": EFFECT, "q-value(%)": 100 * FDR})
    assert hits_of(context(table, SETS)) == {"input: top": "", "input: bottom": "ABC"}


@pytest.mark.parametrize(
    "fasta", [">A/MKRSAARS", ">A/;a comment/1 MKRS/5 AARS*", ">ENSP1.1 pep gene:ENSG1 gene_symbol:A/mkrsaars"]
)
def test_a_fasta_as_it_comes_gives_the_same_sites_and_a_motif_may_end_at_its_site(fasta):
    matrix = pd.DataFrame(0.0, [-2, -1], [*RESIDUES]).assign(R=[0, 2.0], K=[1.0, 0])
    matrix.to_csv("KINASE.csv")
    given = {"motifs": "KINASE.csv", "proteins": write("p.fasta", fasta), "motif_percentile": 100, "stability_runs": 0}
    sites = context(["A"], **given).motif_edges
    assert sites[["target", "position", "score"]].to_numpy().tolist() == [["A", 4, 3], ["A", 8, 2]]


def test_a_good_network_does_not_hide_one_with_other_names():
    good = pd.DataFrame({"source": NAMES[:-1], "target": NAMES[1:]})
    other = pd.DataFrame({"source": "A", "target": [f"ENSP{at}" for at in range(50)]})
    checks = context(NAMES, networks={"good": good, "other": other}, stability_runs=0).checks.set_index("name")
    assert checks.loc["Names matched", "status"] == "fail" and "network other" in checks.loc["Names matched", "detail"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda matrix: matrix.to_csv(sep="\t", index_label=False),  # as R does
        lambda matrix: matrix.T.to_csv(sep="\t", index_label=False),
        lambda matrix: matrix.assign(s=np.nan).to_csv(),
        lambda matrix: matrix.assign(note="checked").to_csv(),
        lambda matrix: matrix.rename(columns=str.swapcase).to_csv(),
        lambda matrix: matrix.reset_index(names="position").iloc[:, ::-1].to_csv(index=False),
        lambda matrix: matrix.to_string(),
    ],
)
def test_a_matrix_keeps_each_value_under_its_residue(saved):
    matrix = pd.DataFrame(np.arange(63).reshape(3, 21) + 0.5, [-1, 1, 2], [*RESIDUES, "s"])
    Path("K.txt").write_text(saved(matrix))
    (read,) = read_matrices([Path("K.txt")], Ledger()).values()
    pd.testing.assert_frame_equal(read[[*RESIDUES]], matrix[[*RESIDUES]])
