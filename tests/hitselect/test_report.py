import pandas as pd
import pytest

from benchmarks.hitselect.simulate import simulate_pairs
from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import pooled_screen

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)></script><b>a&b"


def test_a_genome_has_a_card_for_every_gene_within_12_mb(read_report, tmp_path):
    screen = pooled_screen(genes=20_000, hits=0.1, replicates=3)
    genes = hitselect(screen.counts, design=screen.design, out=tmp_path).genes
    assert (tmp_path / "report.html").stat().st_size < 12e6
    report = read_report(tmp_path)
    dullest = genes.groupby("gene")["rank"].min().idxmax()
    card = report.look_up(dullest)
    assert all(name in card for name in (f"{dullest}_1", f"{dullest}_4", "drug1_1", "drug1_3", "log2 fold change"))
    report.assert_readable(genes["gene"][0], "control_1")
    lists = report.rows("Lists")
    assert [row[1] for row in lists[:3]] == ["HiTSelect", "RIGER", "RSA"]
    assert int(lists[0][3]) == (genes.query("direction == 'enriched'")["fdr"] <= 0.05).sum() < 1000


def test_several_contrasts_and_users_text_stays_text(read_report, tmp_path, screen):
    hit = screen.hits("enriched")[0]
    counts = screen.counts.replace({"gene": {hit: f"={HOSTILE}"}}).rename(columns={"drug1_1": f"{HOSTILE} %{{x}}"})
    design = pd.DataFrame({"contrast": [HOSTILE, "gene"], "treated": ["<img*", "drug2*"]})
    hitselect(counts, "control*", design=design, control_genes="non-*", out=tmp_path)
    report = read_report(tmp_path)
    assert f"={HOSTILE}" in [row[0] for row in report.rows("Genes")]
    assert f"{hit}_1" in report.look_up(f"={HOSTILE}")
    assert report.page.locator("body img, body figure b").count() == 0
    report.page.keyboard.press("Escape")
    report.choose("Contrast", "gene")
    assert report.rows("Genes")[0][0] in (*screen.hits("enriched", "drug2"), *screen.hits("depleted", "drug2"))
    assert "drug2_2" in report.look_up("GENE001")
    effects = pd.read_csv(tmp_path / "effects.csv")
    assert list(effects) == ["gene", HOSTILE, "gene_"]
    assert f"'={HOSTILE}" in effects["gene"].tolist()


def test_a_genes_card_lists_its_partners(read_report, tmp_path):
    best = hitselect(simulate_pairs(0)[0], "control", control_genes="nt", out=tmp_path).pairs.iloc[0]
    report = read_report(tmp_path)
    assert report.rows("Pairs")[0][0] == f"{best.gene_a} + {best.gene_b}"
    assert best.gene_a in report.look_up(best.gene_b)
    report.assert_readable(best.gene_b)
