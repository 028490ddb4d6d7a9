import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from benchmarks.phenotypes.checks import signature_retrieval, unseen_penetrance


@pytest.fixture
def cells(data):
    if not (data / "cells").is_dir():
        pytest.skip("HCS_DATA has no single-cell tables")
    return data / "cells"


@pytest.mark.parametrize("experiment", ["03", "05", "06"])
def test_unseen_untreated_microglia(cells, experiment):
    table = pd.read_csv(cells / f"microglia_if/Data_Exp{experiment}_IF_HC.csv.gz")
    assert 0.03 <= unseen_penetrance(table, "Well", "Category", "Untreated") <= 0.07


def test_signatures_find_replicate_wells(cells):
    assert signature_retrieval(cells / "microglia_if/Data_Exp05_IF_HC.csv.gz") >= 0.78


def test_well_segmented_cells(run, cells):
    hill = cells / "segmentation_quality/hill2007_cells.csv.gz"
    quality = run(hill, quality_labels=hill).quality.iloc[0]
    assert (quality["trained_on"], quality["held_out"]) == (1009, 1010)
    assert quality["average_precision"] >= 0.8


def test_each_cell_of_the_database_has_its_nucleus(run, cells):
    folder = cells / "cellprofiler_raw/nf1"
    found = run(folder, folder / "platemap_NF1_plate1.csv", control="WT")
    with closing(sqlite3.connect(f"{(folder / 'all_cellprofiler.sqlite').as_uri()}?mode=ro", uri=True)) as connection:
        query = """select Cells_AreaShape_Area, Nuclei_AreaShape_Area from Per_Cytoplasm y
            join Per_Cells c on c.ImageNumber = y.ImageNumber and Cells_Number_Object_Number = Cytoplasm_Parent_Cells
            join Per_Nuclei n on n.ImageNumber = y.ImageNumber
                and Nuclei_Number_Object_Number = Cytoplasm_Parent_Nuclei"""
        expected = sorted(connection.execute(query))
    np.testing.assert_array_equal(
        sorted(found.cells[["Cells_AreaShape_Area", "Nuclei_AreaShape_Area"]].to_numpy().tolist()), expected
    )
    assert "69 control cells are far too few" in found.stopped


def test_the_spreadsheet_exports(run, cells, left_out):
    sites = run(cells / "cellprofiler_raw/per_site_csv")
    assert sites.wells.set_index("well")["cells_read"].to_dict() == {"A01": 10, "B01": 10}
    named = " ".join(left_out(sites, "damaged"))
    assert all(name in named for name in ("E17-4/Cells.csv", "E17-4/Nuclei.csv", "J21-2/Cells.csv", "N23-5/Image.csv"))
    assert len(run(cells / "cellprofiler_raw/two_row_header").cells) == 20


@pytest.mark.parametrize("seed", range(3))
def test_few_outside_cells_still_form_two_clusters(run, data, seed):
    result = run(data / "cells/microglia_if/Data_Exp05_IF_HC.csv.gz", seed=seed, progress=False)
    assert len(result.clusters) >= 2
