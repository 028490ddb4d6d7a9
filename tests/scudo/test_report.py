from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest

from hcs_torch import scudo
from hcs_torch.experiments.scudo.report import map as scudo_map

pytestmark = pytest.mark.browser

HOSTILE = "=<img src=x onerror=alert(1)></script><b>a&b"


def test_the_demo_is_readable_and_has_a_card_for_each_sample_and_gene(read_report, tmp_path):
    result = scudo(out=tmp_path)
    report, gene = read_report(tmp_path), result.features["gene"].iloc[-1]
    assert "Planted truth found" in report.page.inner_text(".answer")
    assert "Cross-validated: " in report.part("Training samples, by").inner_text()
    assert report.rows("New samples")[0][0] == result.predictions.set_index("sample")["confidence"].idxmin()
    call, card = result.predictions.iloc[0], report.look_up("P091")
    nearest = result.test_distances.set_index("sample")["P091"].drop("P091").idxmin()
    assert all(text in card for text in (call["predicted"], call["status"], nearest, result.test_signatures["P091"][0]))
    assert "healthy" in report.look_up(gene)
    report.assert_readable("P001", "P091", gene)
    assert "kernel ridge regression" in report.page.inner_text("main")


def test_reports_of_a_crowded_map_and_of_one_sample(read_report, tmp_path, cohort, quick, monkeypatch):
    monkeypatch.setattr(scudo_map, "MOST_EDGES", 60)
    scudo(cohort.train, out=tmp_path / "map")
    report = read_report(tmp_path / "map")
    text = report.page.inner_text("main")
    assert "109 edges; each sample's shortest are drawn" in text
    assert "onfidence" not in text
    report.assert_readable("P01", "GENE001")
    scudo(cohort.test[["P31"]], model=scudo(cohort.train, cohort.labels, **quick), out=tmp_path / "one")
    text = read_report(tmp_path / "one").page.inner_text("body")
    assert f"Predicted: P31: {cohort.labels['group'][30]} (" in text
    assert ("Kruskal-Wallis" in text, "ridge" in text, "Louvain" in text) == (True, False, False)


def test_users_text_stays_text(read_report, tmp_path, cohort):
    names = {"P01": HOSTILE, "P02": "sample", "P03": "side", "P31": f"{HOSTILE}%{{x}}", "healthy": HOSTILE}
    train, test = (part.rename(columns=names).add_prefix(HOSTILE, axis=0) for part in (cohort.train, cohort.test))
    scudo(train, cohort.labels.replace(names), test, out=tmp_path)
    report = read_report(tmp_path)
    assert HOSTILE in report.look_up(f"{HOSTILE}%{{x}}")
    assert report.page.locator("body img, body b").count() == 0
    assert f"'{HOSTILE}" in pd.read_csv(tmp_path / "predictions.csv")["predicted"].tolist()
    assert nx.read_graphml(tmp_path / "map.graphml").nodes[HOSTILE]["name"] == HOSTILE
    picture = ElementTree.parse(tmp_path / "map.svg")
    assert (len(picture.findall("{*}circle")), picture.find(".//{*}title").text) == (33, HOSTILE)
