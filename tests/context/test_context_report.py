from pathlib import Path

import networkx as nx
import pandas as pd

from hcs_torch import context

HOSTILE = "=<img src=x onerror=alert(1)>&"


def test_the_demo_writes_the_public_tables_and_cytoscapes_files(command, read_report):
    status, said, _ = command("experiment=context", "out=out", "stability_runs=2")
    assert status == 0
    assert "3 of 3 pathways" in said
    assert "9 of 9 unscreened linkers; the tree avoids the hub" in said
    for name, columns in {
        "enrichment": {"gene_set", "overlap", "p", "fdr"},
        "centrality": {"gene", "centrality"},
        "steiner_edges": {"source", "target", "cost"},
    }.items():
        assert {"ranking", *columns} <= set(pd.read_csv(f"out/{name}.csv"))
    tree = nx.read_graphml("out/steiner_1_screen.graphml")
    assert nx.is_tree(tree)
    assert tree.nodes["LINKER1"]["role"] == "linker"
    assert len(Path("out/steiner_1_screen.sif").read_text().splitlines()) == len(tree.edges)
    report = read_report("out")
    hit = pd.read_csv("out/enrichment.csv")["genes"][0].split("; ")[0]
    pathway = pd.read_csv("out/enrichment.csv")["gene_set"][0]
    report.part("Clusters of pathways").locator(".plot").click(position={"x": 80, "y": 120})
    assert pathway in report.card()
    report.page.mouse.move(0, 0)
    assert hit in report.look_up(pathway)
    assert all(word in report.look_up(hit) for word in (pathway, "LINKER"))
    report.page.keyboard.press("Escape")
    report.assert_readable(hit, pathway, "LINKER1")


def test_names_stay_text_in_every_figure_and_file(screen, tmp_path, read_report):
    gene = screen.genes["gene"][0]
    seen = pd.DataFrame({"source": HOSTILE, "target": screen.genes["gene"][1:6], "distance": 0.1})
    rankings = {HOSTILE: screen.genes.replace(gene, HOSTILE), "seen": seen}
    sets = {HOSTILE + name: members for name, members in screen.gene_sets.items()}
    networks = {name: table.replace(gene, HOSTILE) for name, table in screen.networks.items()}
    context(rankings, sets, networks, out=tmp_path, stability_runs=0)
    report = read_report(tmp_path)
    report.choose("Ranking", "seen")
    page = report.page
    assert set(page.locator("main .choice > label > select").evaluate_all("all => all.map(m => m.value)")) == {"seen"}
    assert page.locator("img").count() == 0
    assert page.get_by_text("Phenotypic and known edges").count() == 1
    assert HOSTILE in nx.read_graphml(next(tmp_path.glob("steiner_1_*.graphml")))
    assert f"'{HOSTILE}" in set(pd.read_csv(tmp_path / "hits.csv")["gene"])


def test_a_run_that_finds_nothing_still_has_a_report(screen, tmp_path, read_report):
    hits = {"a": ["GENE001", "GENE002"], "b": ["GENE003", "unknown"]}
    result = context(
        hits,
        {"all": screen.genes["gene"][:499].tolist(), "few": hits["a"]},
        screen.networks,
        prize_scale=0,
        out=tmp_path,
    )
    assert result.steiner_edges.empty
    assert read_report(tmp_path).page.get_by_text("raise prize_scale").count()
