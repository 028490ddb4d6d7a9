from pathlib import Path

import pandas as pd
import pytest

from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import pooled_screen

pytestmark = pytest.mark.browser

HOSTILE = "<img src=x onerror=alert(1)></script><b>a&b"


def saved(page):
    with page.expect_download() as download:
        page.click(".save")
    return Path(download.value.path()).read_text().splitlines()


def drag(page, corners):
    """Move the mouse through ``corners``, in the units of the volcano plot."""
    plot = page.locator(".plot.linked").nth(1)
    plot.scroll_into_view_if_needed()
    to_pixels = """(plot, corners) => { const { xaxis, yaxis } = plot._fullLayout, box = plot.getBoundingClientRect();
        const at = (axis, value) => axis._offset + axis.l2p(value);
        return corners.map(([x, y]) => [box.x + at(xaxis, x), box.y + at(yaxis, y)]); }"""
    first, *rest = plot.evaluate(to_pixels, corners)
    page.mouse.move(*first)
    page.mouse.down()
    for corner in rest:
        page.mouse.move(*corner, steps=3)
    page.mouse.up()


def test_choosing_among_20000_genes(open_report, tmp_path):
    screen = pooled_screen(genes=20_000, hits=0.1, replicates=1)
    genes = hitselect(screen.counts, design=screen.design, out=tmp_path, baselines=False).genes
    page, depleted = open_report(tmp_path), genes.query("direction == 'depleted'")
    assert page.locator(".browser tbody tr").count() == 100
    assert page.locator(".plot.linked .point").count() < 6000

    page.select_option(".browser select", "depleted")
    page.fill("[type=number][data-column=fdr]", "0.05")
    assert saved(page) == depleted.query("fdr <= 0.05")["gene"].tolist()
    page.fill("[type=number][data-column=rank]", "7")
    assert saved(page) == depleted["gene"][:7].tolist()
    page.locator(".browser td input").nth(2).check()
    assert saved(page) == [depleted["gene"].iloc[2]]

    page.click(".clear")
    page.fill("[type=search]", "gene1234")
    page.click("th[data-column=gene]")
    assert saved(page) == [f"GENE1234{digit}" for digit in range(10)]

    def within(slack):  # the mouse is good to a pixel
        return set(
            depleted["gene"][depleted["effect"].between(-1 - slack, -0.3 + slack) & (depleted["p"] < 10 ** (slack - 1))]
        )

    for mode, corners in (("select", [(-1, 1), (-0.3, 9)]), ("lasso", [(-1, 1), (-0.3, 1), (-0.3, 9), (-1, 9)])):
        page.click(".clear")
        page.evaluate("mode => Plotly.relayout(document.querySelectorAll('.plot.linked')[1], { dragmode: mode })", mode)
        drag(page, corners)
        page.wait_for_selector(".status:not(:text-matches('^20,000'))")
        assert set() < within(-0.05) <= set(saved(page)) <= within(0.05)


def test_every_figure_draws_and_users_text_stays_text(open_report, tmp_path, screen):
    hit = screen.hits("enriched")[0]
    counts = screen.counts.replace({"gene": {hit: f"={HOSTILE}"}}).rename(columns={"drug1_1": f"{HOSTILE} %{{x}}"})
    design = pd.DataFrame({"contrast": [HOSTILE, "gene"], "treated": ["<img*", "drug2*"]})
    hitselect(counts, "control*", design=design, control_genes="non-*", out=tmp_path, draws=1024)
    page = open_report(tmp_path)
    assert page.locator(".plot").count() == 9
    assert page.locator(".plot:not(:has(.trace, .hm))").count() == 0
    assert page.locator("body img, body b").count() == 0
    assert page.locator(".browser:visible td", has_text=f"={HOSTILE}").count() == 1
    effects = pd.read_csv(tmp_path / "effects.csv")
    assert list(effects) == ["gene", HOSTILE, "gene_"]
    assert f"'={HOSTILE}" in effects["gene"].tolist()
