import pandas as pd
import pytest

from hcs_torch import images, phenotypes


@pytest.mark.browser
def test_phenotypes_finds_the_planted_genes_and_shows_their_cells(tmp_path, read_report):
    images(out=tmp_path / "cells", progress=False, report=False)
    phenotypes(tmp_path / "cells", out=tmp_path / "found", progress=False)
    penetrance = pd.read_csv(tmp_path / "found/wells.csv").groupby("treatment")["penetrance"].mean()
    assert set(penetrance.nlargest(6).index) == {f"GENE{n:02}" for n in (1, 2, 4, 7, 8, 10)}, penetrance
    assert read_report(tmp_path / "found").page.locator("main img[src^='data:image/png']").count() > 10
