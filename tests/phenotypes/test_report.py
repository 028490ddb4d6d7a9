import json
from pathlib import Path

import networkx as nx
import pytest

MARKUP = "=<img src=x onerror=alert(1)>&"


@pytest.mark.browser
def test_the_report_is_readable_and_a_card_has_the_evidence(result, read_report):
    report = read_report(result.folder)
    titles = set(report.page.locator("main h3").all_text_contents())
    assert {"Cells and the boundary round the controls", "Control wells compared", "Phenotypic network"} <= titles
    assert {"Penetrance by treatment", "Dendrogram", "Share of cells in each cluster"} <= titles
    source, target = result.edges.loc[0, ["source", "target"]]
    card = report.look_up(source)
    assert target in card
    assert result.wells.query("treatment == @source")["well"].iloc[0] in card
    assert result.treatment_features.query("treatment == @source")["feature"].iloc[0] in card
    assert "GENE01_2" in report.look_up("GENE01")
    report.page.keyboard.press("Escape")
    report.assert_readable(source, "GENE01")


@pytest.mark.browser
def test_names_stay_text(run, result, screen, drawn, read_report, tmp_path):
    layout = screen.layout.replace({"GENE01_1": MARKUP})[lambda wells: wells["gene"] < "GENE03"]
    run(drawn[0].replace({"P1-1": MARKUP}), layout.replace({"P1-1": MARKUP}), model=result, out=tmp_path)
    assert MARKUP in read_report(tmp_path).look_up(MARKUP)
    assert MARKUP in nx.read_graphml(tmp_path / "network.graphml")
    assert f'"\'{MARKUP}"' in (tmp_path / "edges.csv").read_text()


@pytest.mark.browser
def test_without_clusters_hits_are_still_shown_and_the_methods_claim_no_network(run, plate, read_report, tmp_path):
    run(plate, out=tmp_path)
    report = read_report(tmp_path)
    assert "size" in report.part("Features that differ most").inner_text()
    assert report.part("Cells and the boundary").locator(".contourlevel path").count()
    text = report.page.locator("main").inner_text()
    assert "Benjamini-Hochberg FDR below 0.05" in text
    assert "Hellinger" not in text


def test_a_run_that_stops_says_how_far_it_got(run, plate, tmp_path):
    run(plate[180:], out=tmp_path)
    assert "Cells were counted, but" in (tmp_path / "report.html").read_text()


def test_the_demo_passes_its_checks_and_says_what_it_found(command):
    status, said, _ = command("experiment=phenotypes", "report=false", "max_clusters=10", "starts=2", "out=demo")
    assert status == 0
    assert "18 of 18 active treatments (0 false), 21 of 21 edges (0 false), 5 of 5 unreliable" in said
    assert {check["status"] for check in json.loads(Path("demo/run.json").read_text())["checks"]} == {"pass"}
