from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest

from hcs_torch import scudo
from hcs_torch.experiments.scudo.report import map as scudo_map

pytestmark = pytest.mark.browser

HOSTILE = "=<img src=x onerror=alert(1)></script><b>a&b"


def test_every_figure_of_the_demo_draws_and_a_map_saves(open_report, tmp_path):
    scudo(out=tmp_path)
    page = open_report(tmp_path)
    assert page.locator(".plot").count() == 18
    assert page.locator(".plot:not(:has(.trace, .hm))").count() == 0
    assert "Planted truth found" in page.locator(".answer").inner_text()
    assert "Cross-validated: " in page.locator("figure", has_text="Training set, by").first.inner_text()
    with page.expect_download() as download:
        page.locator(".plot .modebar-btn").first.click(force=True)
    assert download.value.suggested_filename.endswith(".svg")


def test_reports_of_a_crowded_map_and_of_one_sample(open_report, tmp_path, cohort, quick, monkeypatch):
    monkeypatch.setattr(scudo_map, "MOST_EDGES", 60)
    scudo(cohort.train, out=tmp_path / "map")
    assert "109 edges; each sample's shortest are drawn" in open_report(tmp_path / "map").inner_text("body")
    scudo(cohort.test[["P31"]], model=scudo(cohort.train, cohort.labels, **quick), out=tmp_path / "one")
    assert f"Predicted: P31: {cohort.labels['group'][30]}." in open_report(tmp_path / "one").inner_text(".answer")


def test_users_text_stays_text(open_report, tmp_path, cohort):
    names = {"P01": HOSTILE, "P02": "sample", "P03": "side", "P31": f"{HOSTILE}%{{x}}", "healthy": HOSTILE}
    train, test = (part.rename(columns=names).add_prefix(HOSTILE, axis=0) for part in (cohort.train, cohort.test))
    scudo(train, cohort.labels.replace(names), test, out=tmp_path)
    page = open_report(tmp_path)
    assert page.locator("body img, body b").count() == 0
    assert page.locator("td", has_text=f"{HOSTILE}%{{x}}").count() == 1
    assert f"'{HOSTILE}" in pd.read_csv(tmp_path / "predictions.csv")["predicted"].tolist()
    assert nx.read_graphml(tmp_path / "map.graphml").nodes[HOSTILE]["name"] == HOSTILE
    picture = ElementTree.parse(tmp_path / "map.svg")
    assert (len(picture.findall("{*}circle")), picture.find(".//{*}title").text) == (33, HOSTILE)
