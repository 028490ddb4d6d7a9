from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from hcs_torch import InputError, context
from hcs_torch.run.offers import RELEASED

SETS = {"set": list("ABCD")}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(text.replace("/", "\n").replace("~", "\t") + "\n")
    return name


@pytest.mark.parametrize(
    ("text", "hits"),
    [
        ("gene,rank/C,3/A,1/B,2", {"x": "A"}),
        ("My screen//Symbol;Score/C;0,5/A;2,5/B;1,0", {"x": "A"}),
        ("gene,score/A,1e-9/B,0.01/C,0.9", {"x": "A"}),
        ("gene,score,p/B,0.01,0.2/A,1e-9,0.001/C,0.9,0.8", {"x": "A"}),
        ("gene,pvalue/B,0.2/A,0/C,NA", {"x": "A"}),
        ("# GSEA/A~2.5/B~0/C~-1", {"x: top": "A", "x: bottom": "C"}),
        ('"",baseMean,log2FoldChange,padj/A,1,2,0.01/B,9,0,1/C,3,-2,0.05', {"x: top": "A", "x: bottom": "C"}),
        ("Hugo,essentiality/B,1/A,3/C,2", {"x": "A"}),
        ("gene,direction,logFC/A,up,2/B,up,1/C,down,-2", {"x: top": "A", "x: bottom": "C"}),
        ("gene,cell line,rank/A,HeLa,1/B,HeLa,2/A,U2OS,2/B,U2OS,1", {"HeLa": "A", "U2OS": "B"}),
        ("gene,score/B,1/A,3/C,2/Total,6", {"x": "A"}),
        ("A~Inf/B~2/C~1", {"x": "A"}),
        ("gene,hit/B,0/A,1/C,0", {"x": "A"}),
        ("id~num~neg|rank~pos|rank/A~4~1~3/B~4~2~2/C~4~3~1", {"x: depleted": "A", "x: enriched": "C"}),
        ("A/B//NA/A", {"x": "ABNA"}),
        ("gene/A/B", {"x": "AB"}),
        ("A, B, C", {"x": "ABC"}),
        ("gene,RSA p-value/B,0.3/A,0.0001/C,0.9", {"x": "A"}),
        ("gene,log10_p/B,-3/A,-10/C,-0.1", {"x": "A"}),
        ("gene,-log10(p)/C,0.1/B,3/A,10", {"x": "A"}),
        ("gene,pvalue/B,3/A,10/C,0.1", {"x": "A"}),
        ("gene,RSA rank/B,2/A,1/C,3", {"x": "A"}),
        ("gene,chr/A,1/B,5/C,2", {"x": "ABC"}),
        ("gene,p_val,avg_log2FC,p_val_adj/A,0.001,2,0.01/B,1,0,1/C,0.01,-1,0.04", {"x: top": "A", "x: bottom": "C"}),
        ("gene,logFC/A,3/B,2/C,1", {"x: top": "A"}),
        ("gene,FC,FDR/A,4,0.01/B,2,0.01/C,1.5,0.04/D,0.2,0.01", {"x: top": "ABC", "x: bottom": "D"}),
    ],
)
def test_tables_and_lists_give_their_hits(text, hits):
    found = context(write("x.txt", text), SETS, min_set=1).hits
    assert found.groupby("ranking", sort=False)["gene"].sum().to_dict() == hits


STRING = (
    "protein1 protein2 experimental textmining combined_score/"
    "9606.P1 9606.P2 621 585 836/9606.P2 9606.P1 621 585 836/9606.P2 9606.P3 0 900 900"
)
INFO = "#string_protein_id~preferred_name~protein_size~annotation/9606.P1~A~9~a kinase; big/9606.P2~B~9~x/9606.P3~C~9~y"
WEB = "#node1~node2~node1_string_id~node2_string_id~homology~coexpression~database_annotated~combined_score"
MANIA = "Preferred_Name~Name~Source/E1~A~Gene Name/E1~11~Entrez Gene ID/E1~X~Synonym/E2~B~Gene Name/E3~C~Gene Name"


@pytest.mark.parametrize(
    ("name", "text", "settings", "costs"),
    [
        ("n.tsv", "protein1~protein2~cost/A~B~0.2/B~A~0.3/B~C~0.4/C~C~0.1", {}, {"AB": 0.2, "BC": 0.4}),
        ("n.csv", "from;to;confidence/a;b;0,8/b;c;0,6", {}, {"AB": 0.2, "BC": 0.4}),
        ("n.txt", "A B 0.8/B C 0.6", {}, {"AB": 0.2, "BC": 0.4}),
        ("n.csv", "gene1,gene2,score/A,B,800/B,C,600/Total,,1400", {}, {"AB": 0.2, "BC": 0.4}),
        ("n.txt", "A~B/B~C", {}, {"AB": 0.5, "BC": 0.5}),
        ("n.csv", "left,right,trust/A,B,0.8/B,C,0.6", {"columns": {"confidence": "trust"}}, {"AB": 0.2, "BC": 0.4}),
        ("n.sif", "B pp A C/D/A pd C", {"evidence": "pp"}, {"AB": 0.5, "BC": 0.5}),
        ("n.sif", "B~binds to~A", {"evidence": "binds to"}, {"AB": 0.5}),
        ("n.txt", "A pp B/B pp C", {}, {"AB": 0.5, "BC": 0.5}),
        ("n.csv", "kinase,substrate,source,score/A,B,x,0.8/B,C,y,0.3", {"min_confidence": 0.5}, {"AB": 0.2}),
        ("n.txt", STRING, {"aliases": INFO}, {"AB": 0.164, "BC": 0.1}),
        ("n.txt", STRING, {"aliases": INFO, "evidence": "experiments"}, {"AB": 0.379}),
        ("n.txt", STRING, {"aliases": INFO, "evidence": ["exp*", "textmining"]}, {"AB": 0.164, "BC": 0.1}),
        ("n.tsv", f"{WEB}/A~B~P1~P2~0~0~0.9~0.9/B~C~P2~P3~0~0.6~0~0.6", {}, {"AB": 0.1, "BC": 0.4}),
        ("n.txt", "Gene_A~Gene_B~Weight/E1~E2~0.002/E2~E3~1.0E-4", {"aliases": MANIA}, {"AB": 0.25, "BC": 0.75}),
        (
            "n.txt",
            "Gene 1~Gene 2~Weight~Network group~Network/A~B~0.02~Physical Interactions~X/B~C~0.01~Co-expression~Y",
            {"evidence": "physical*"},
            {"AB": 0.25},
        ),
        ("n.txt", "X~B", {"aliases": MANIA}, {"AB": 0.5}),
        ("n.txt", "Gene 1~Gene 2~Weight~Type~Source/A~B~0.02~Path~X/B~C~0.01~Path~Y", {}, {"AB": 0.25, "BC": 0.75}),
        ("n.txt", "# Organism: x/Entity 1~Entity 2~Weight~Network group~Networks/A~B~0.02~Path~X", {}, {"AB": 0.5}),
        ("n.txt", "A B 1/B C 1", {}, {"AB": 0.5, "BC": 0.5}),
        ("n.csv", "from,to,database,experimental,type/A,B,x,yes,pp/B,C,y,no,pd", {"evidence": "pp"}, {"AB": 0.5}),
        ("n.txt", "P1~B", {"aliases": "P1~A/P2~C"}, {"AB": 0.5}),
    ],
)
def test_networks_give_their_edges(name, text, settings, costs):
    settings = settings | ({"aliases": write("aliases.txt", settings["aliases"])} if "aliases" in settings else {})
    edges = context(list("ABC"), networks=write(name, text), hub_penalty=0, stability_runs=0, **settings).steiner_edges
    assert dict(zip(edges["source"] + edges["target"], edges["cost"], strict=True)) == pytest.approx(costs, abs=1e-3)


def test_seeds_may_be_a_prior_network():
    network = write("n.txt", "A B 0.9/B C 0.1/C D 0.1")
    nodes = context(["A"], networks=network, seed_genes=write("prior.sif", "C pp D"), stability_runs=0).steiner_nodes
    assert set(nodes["gene"][nodes["role"] == "seed"]) == {"C", "D"}


def test_sets_of_two_files_may_share_a_name():
    sets = [write("a.gmt", "cycle~~A~B~C"), write("b.gmt", "cycle~~A~B~D")]
    assert set(context(["A"], sets).enrichment["gene_set"]) == {"cycle", "cycle (b.gmt)"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"networks": "X~Y/Y~Z"}, "network networks shares no name .*: it has X, Y, Z, and the input has A"),
        ({"gene_sets": "s~~X~Y~Z"}, "gene_sets.txt shares no name .*: it has X, Y, Z, and the input has A"),
        ({"gene_sets": None}, "nothing to set the hits against"),
        ({"input": "gene,score/A,1/A,2/B,3/B,1"}, "has several rows for A, B"),
        ({"input": "gene,u,v/A,1,2/B,3,4"}, "has no rank or score column"),
        ({"input": "gene,score/A,1/B,high"}, "has 'high' in column 'score'"),
        ({"input": "name,prize/A,-1"}, "negative or infinite prize"),
        ({"networks": "a,b,cost/A,B,-1"}, "negative or infinite cost"),
        ({"networks": "A,B,about 1/B,C,0.5/C,D,0.5"}, "has 'about 1' in column 'weight'"),
        ({"networks": "A/B/C"}, "is no list of edges"),
        ({"networks": "A B 0.1", "min_confidence": 0.5}, "no edge between two genes is left"),
        ({"networks": "A B 0.1", "evidence": "genetic"}, "evidence=genetic matches no kind of edge"),
        ({"networks": "A B 0.1", "seed_genes": "Q"}, "no seed gene .Q. has an edge"),
        ({"seed_genes": "missing.txt"}, "no such file"),
        ({"min_confidence": 700}, "STRING's 700 is 0.7"),
        ({"seed_distance": 1}, "seed_genes is not"),
        ({"ranking": "depleted"}, "ranking=depleted matches no ranking"),
        ({"hit_fdr": 0.05}, "has no FDR column"),
        ({"expression": "gene,tpm/A,1"}, "has no fold change"),
        ({"columns": {"score": "z"}}, "has no such column"),
        ({"min_set": 9}, "no gene set has 9 to 500 screened genes"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    given = {"input": "A/B", "gene_sets": "s~~A~B~C"} | settings
    files = ("input", "gene_sets", "networks", "expression")
    with pytest.raises(InputError, match=message):
        context(
            **{key: write(f"{key}.txt", value) if key in files and value else value for key, value in given.items()}
        )


def test_a_series_of_scores_and_a_cut_by_fdr():
    assert context(pd.Series({"A": 3.0, "B": 1.0, "C": 2.0}), SETS, top=2).hits["gene"].tolist() == ["A", "C"]
    table = pd.DataFrame({"gene": list("ABCDE"), "lfc": [3, 2, 1, 0.5, -1], "fdr": [0.01, 0.01, 1, 1, 0.01]})
    assert context(table, SETS, hit_fdr=0.05).hits.groupby("ranking")["gene"].sum().to_dict() == {
        "input: top": "AB",
        "input: bottom": "E",
    }


@pytest.mark.parametrize("settings", [{}, {"hit_fdr": 0.05}, {"top": 5}, {"background": list("ABCDEFGHIJ")}])
def test_a_table_of_hits_alone_is_parted_by_sign_and_is_not_its_own_background(settings):
    table = pd.DataFrame({"gene": list("ABCDE"), "lfc": [3, 2, 1, 0.5, -1], "fdr": 0.01})
    result = context(table, SETS, min_set=1, **settings)
    assert result.hits.groupby("ranking")["gene"].sum().to_dict() == {"input: top": "ABCD", "input: bottom": "E"}
    assert result.rankings["background"].isna().all() == ("background" not in settings)


def test_top_goes_before_a_tables_own_marks():
    table = pd.DataFrame({"gene": list("ABC"), "score": [2, 3, 1], "hit": [True, True, False]})
    assert context(table, SETS, top=1).hits["gene"].tolist() == ["B"]


def test_a_series_of_marks_and_a_ranking_of_entrez_numbers():
    assert context(pd.Series({"A": False, "B": True, "C": False}), SETS).hits["gene"].tolist() == ["B"]
    assert context(write("x.rnk", "12~2.1/11~3.5/13~1"), {"set": [11, 12, 13]}).hits["gene"].tolist() == ["11"]


def test_a_phenotypes_result_gives_its_network_though_it_has_a_table_of_genes():
    tables = {
        "genes": pd.DataFrame({"gene": list("ABC"), "hit": True}),
        "wells": pd.DataFrame({"treatment": list("ABC")}),
        "edges": pd.DataFrame({"source": ["A"], "target": ["B"], "distance": [0.1]}),
    }
    result = context(
        SimpleNamespace(tables=lambda: tables, offers=lambda: RELEASED["phenotypes"]),
        networks=write("n.txt", "A~B/B~C"),
        stability_runs=0,
    )
    assert result.overlay["status"].tolist() == ["shared"]
