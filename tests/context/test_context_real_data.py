import networkx as nx
import pandas as pd
import pytest

import hcs_torch
from hcs_torch import context

NETWORK, REACTOME = "knowledge/irefindex14_costs.tsv.gz", "knowledge/ReactomePathways.gmt.gz"


@pytest.fixture(scope="module")
def network(data):
    return pd.read_csv(data / NETWORK, sep="\t", keep_default_na=False)


@pytest.mark.parametrize("scale", [0.25, 0.5, 1])
def test_the_tree_is_no_worse_than_pcst_fasts(data, network, scale):
    path = data / "knowledge/example_prizes.tsv"
    prizes = pd.read_csv(path, sep="\t").groupby("name")["prize"].max() * scale
    prizes = prizes[prizes.index.isin({*network["protein1"], *network["protein2"]})]

    def objective(edges):
        tree = nx.Graph(edges.iloc[:, 1:3].to_numpy().tolist())
        assert nx.is_tree(tree)
        return edges["cost"].sum() + prizes.drop(list(tree), errors="ignore").sum()

    result = context(path, networks=network, prize_scale=scale, hub_penalty=0, stability_runs=0)
    reference = pd.read_csv(data / "knowledge/pcst_fast_reference.tsv", sep="\t").query("prize_scale == @scale")
    assert result.trees.loc[0, "objective"] == pytest.approx(objective(result.steiner_edges))
    assert objective(result.steiner_edges) <= objective(reference)
    known = {(*sorted(row[:2]), row[2]) for row in network.to_numpy().tolist()}
    assert {(*sorted(row[1:3]), row[3]) for row in result.steiner_edges.to_numpy().tolist()} <= known


def test_the_essential_genes_of_hap1_make_ribosomes(data, tmp_path):
    hcs_torch.hitselect(
        data / "pooled/reads_hap1.txt.gz", control="HAP1_T0", treated="HAP1_T18*", out=tmp_path, report=False
    )
    enriched = context(tmp_path, data / REACTOME, ranking="enriched", min_set=300).enrichment.set_index("gene_set")
    inert = enriched.loc["Olfactory Signaling Pathway"]  # only lifted by the essential genes below it
    assert inert["rank_p"] < 0.001 < 0.05 < inert["rank_fdr"]
    result = context(tmp_path, data / REACTOME, data / NETWORK, top=300, ranking="depleted", stability_runs=0)
    assert result.term_clusters["name"][:2].str.contains("Translation|rRNA").all()
    assert len(result.steiner_edges) >= 20
    assert result.steiner_nodes["degree"].max() <= len(result.steiner_edges) / 4


def test_the_proteasome_leads_the_genes_that_stop_replication(data):
    screen = hcs_torch.plates(data / "arrayed/ddr/columbus", data / "arrayed/ddr/layout.csv")
    result = context(screen, data / REACTOME, ranking="*Nuclei Final Edu Pos - Mean per Well: low")
    terms = result.enrichment.set_index("gene_set")
    assert terms.loc["Cross-presentation of soluble exogenous antigens (endosomes)", "fdr"] < 0.05  # its subunits
