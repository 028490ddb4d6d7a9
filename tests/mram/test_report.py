import pandas as pd
import pytest

from hcs_torch import mram
from hcs_torch.experiments.mram.report.cards import running_sums

HOSTILE = "<img src=x onerror=alert(1)></script><b>a&b"


@pytest.mark.parametrize(("weighting", "peak"), [("rank", 2 / 7), ("unit", 11 / 21)])
def test_the_running_sum_peaks_at_the_driger_score(weighting, peak):
    reagents = pd.DataFrame({"gene": "G", "feature": "f", "reagent": list("abc"), "reagent_rank": [8.0, 1, 3]})
    walk = running_sums(reagents.assign(value=1.0, length=10), weighting).query("start == 'highest'")
    assert walk["running_sum"].max() == pytest.approx(peak)
    assert walk["place"].tolist() == [0, 1, 1, 3, 3, 8, 8, 10]


@pytest.mark.browser
def test_new_hits_lead_and_every_gene_has_a_card(read_report, tmp_path, screen):
    result = mram(screen.wells, screen.layout, screen.training, out=tmp_path)
    assert set(result.checks["status"]) == {"pass"}
    report = read_report(tmp_path)
    assert any(gene in str(report.rows("New genes most like the set")[0]) for gene in screen.hidden)
    card = report.look_up("GENE07")
    assert "Running sum" in card
    assert "GENE07_3" in card
    report.assert_readable(screen.hidden[0])


@pytest.mark.browser
@pytest.mark.parametrize("training", [None, ["GENE01", "GENE02", "GENE03", "GENE04"]])
def test_a_report_without_a_ranking(read_report, tmp_path, screen, training):
    mram(screen.wells, screen.layout, training, lambdas=9, rank_with="optimal", out=tmp_path)
    assert "GENE07_3" in read_report(tmp_path).look_up("GENE07")


@pytest.mark.browser
def test_users_text_stays_text(read_report, tmp_path, screen):
    names = {"P1-1": HOSTILE, screen.hidden[0]: f"={HOSTILE}"}
    wells = screen.wells.replace({"plate": names}).rename(columns={screen.moved[0]: f"{HOSTILE} %{{x}}"})
    training = {HOSTILE: screen.training["pathway"]}
    mram(wells, screen.layout.replace(names), training, readouts={"*": HOSTILE}, out=tmp_path)
    report = read_report(tmp_path)
    assert f"={HOSTILE}" in report.look_up(f"={HOSTILE}")
    assert report.page.locator("img[src=x]").count() == 0
    assert f"'={HOSTILE}" in pd.read_csv(tmp_path / "genes.csv")["gene"].tolist()
