import pandas as pd
import pytest

from hcs_torch import llda

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)></script><b>a&b"


def test_every_name_has_a_card_and_users_text_stays_text(read_report, tmp_path, truth, fit):
    gene = f"={HOSTILE}"
    scores = truth.scores.rename(index={truth.effects.idxmax().iloc[0]: gene}, columns={"drug02_rep1": "<b>%{x}"})
    scores.loc["GENE001", "drug03_rep1"] = 20  # a wild score, to be set aside
    result = fit(scores, {HOSTILE: [gene], **truth.annotations}, topics=[2, 3, 4], out=tmp_path)
    report = read_report(tmp_path)
    assert report.page.locator("body img, body b").count() == 0
    assert "minimum description length from 2 to 4" in report.page.locator("body").inner_text()
    assert "<b>%{x}" in report.look_up(gene)
    assert result.experiments.set_index("experiment")["nearest"]["<b>%{x}"] in report.look_up("<b>%{x}")
    assert result.topics["genes"][1] in report.look_up("Topic 2")
    report.assert_readable(gene, "drug03_rep1", "solvent", "Topic 1", "sterol synthesis", "GENE001")
    assert f"'{gene}" in pd.read_csv(tmp_path / "topic_genes.csv")["gene"].tolist()


def test_the_report_of_a_placed_compound(read_report, tmp_path, truth, fit):
    llda(truth.scores[["drug03_rep1"]], model=fit(truth.scores), out=tmp_path)
    report = read_report(tmp_path)
    assert "unexplained" in report.page.locator(".answer").inner_text()
    report.assert_readable("drug03_rep1", "Topic 1")


def test_the_report_of_drugs_that_share_nothing(read_report, tmp_path, truth):
    llda(truth.scores[["drug01_rep2", "solvent"]], out=tmp_path)
    report = read_report(tmp_path)
    text = report.page.locator("body").inner_text()
    assert ("No shared mechanism was found" in text, "variational EM" in text) == (True, False)
    assert truth.effects.idxmax().iloc[0] in report.look_up("drug01_rep2")
