import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError
from hcs_torch.io.cells.files import read_cells
from hcs_torch.io.reader import text
from hcs_torch.ledger import Ledger
from hcs_torch.tables import cell_table


def same(found, clean):
    assert found.features == clean.features
    np.testing.assert_allclose(found.wells["penetrance"], clean.wells["penetrance"])


def test_every_format_gives_the_same_result(run, plate, tmp_path, monkeypatch):
    clean = run(plate)
    monkeypatch.setattr(cell_table, "PIECE_CELLS", 500)
    monkeypatch.setattr(text, "BLOCK_BYTES", 3000)
    plate.to_csv(tmp_path / "a.csv.gz")
    plate.to_csv(tmp_path / "b.txt", sep=";", decimal=",", index=False, encoding="utf-16")
    plate.to_excel(tmp_path / "c.xlsx", index=False)
    plate.to_parquet(tmp_path / "d.parquet")
    plate.to_parquet(tmp_path / "e", partition_cols=["plate", "well"])
    with closing(sqlite3.connect(tmp_path / "f.db")) as connection:
        plate.to_sql("cells", connection, index=False)
    (tmp_path / "g").mkdir()
    for well, own in plate.drop(columns="plate").groupby("well"):
        own.rename(columns={"well": "Metadata_Well"} if well == "C02" else {}).to_csv(
            tmp_path / f"g/{well}.csv", index=False
        )
    plate.groupby("well").mean(numeric_only=True).to_csv(tmp_path / "g/means.csv")
    for path in tmp_path.iterdir():
        same(run(path), clean)


@pytest.mark.filterwarnings("ignore:::anndata")
def test_anndata(run, plate, tmp_path):
    anndata = pytest.importorskip("anndata")
    about = (
        plate.iloc[:, :3]
        .astype(object)
        .set_axis(pd.Index(map(str, plate.index), dtype=object))
        .assign(umap=np.arange(360.0))
    )
    data = anndata.AnnData(plate.iloc[:, 3:].to_numpy(), about, pd.DataFrame(index=plate.columns[3:].astype(object)))
    same(run(data), run(plate))
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(tmp_path / "cells.h5ad")
    same(run(tmp_path / "cells.h5ad"), run(plate))


def test_positions_numbers_and_doses_are_no_features(run, plate):
    names = [
        *("ImageNumber", "ObjectNumber", "Cells_Parent_Nuclei", "Cells_Children_Cytoplasm_Count", "x", "centroid-0"),
        *("Nuclei_Location_Center_X", "Cells_AreaShape_Center_Y", "Cells_AreaShape_BoundingBoxMinimum_X", "bbox-2"),
        *("Cells_AreaShape_Orientation", "Cells_Neighbors_FirstClosestObjectNumber_5", "Position X [µm]"),
        *("Metadata_Series", "Unnamed: 0", "Nuclei_Number_Object_Number"),
    ]
    extra = pd.DataFrame(np.random.default_rng(0).integers(1, 3, (len(plate), len(names))), columns=names)
    same(run(plate.join(extra).assign(seeded=plate.index // 60, dose_uM=5.0, mitotic=plate.index % 2 == 0)), run(plate))


def test_a_feature_without_spread_is_dropped_not_blown_up(run, plate, left_out):
    flat = np.where(plate["treatment"] == "DMSO", 0.1, 0.1 + 1e-7 * (plate.index % 2))
    found = run(plate.assign(flat=flat))
    assert left_out(found, "the same in all cells of a plate") == ["flat"]
    same(found, run(plate))


def test_missing_values_cost_the_feature_or_the_cell(run, plate, tmp_path, left_out):
    plate = plate.assign(patchy=np.where(plate.index % 5, plate["size 0"], np.nan)).astype({"size 2": object})
    plate.loc[3, "size 1"], plate.loc[70, "size 2"] = np.inf, "OVER"
    plate.to_csv(tmp_path / "cells.csv", index=False)
    found = run(tmp_path / "cells.csv")
    assert left_out(found, "missing in too many") == ["patchy"]
    assert left_out(found, "a value is missing") == ["P1 C01 4", "P1 C02 11"]
    assert found.wells["cells"].tolist()[:3] == [59, 59, 60]
    plate.loc[70, "size 2"] = "<0.5"
    with pytest.raises(InputError, match=r"'size 2' has '<0\.5'"):
        run(plate)


def test_layouts_as_tables_and_grids(run, plate, tmp_path):
    clean, cells = run(plate), plate.drop(columns="treatment")
    layout = pd.DataFrame(
        {"well_position": [f"C{at}" for at in range(1, 7)], "gene": "NF1", "genotype": ["WT"] * 3 + ["Null"] * 3}
    )
    found = run(cells, layout, control="wt")
    same(found, clean)
    assert found.treatments["treatment"].tolist() == ["Null", "WT"]
    (tmp_path / "grid.csv").write_text(",1,2,3,4,5,6\nA,,,,,,\nB,,,,,,\nC,mock,mock,mock,x,x,x\n")
    same(run(cells, tmp_path / "grid.csv"), clean)
    same(run(cells, control=["C01", "C02", "C03"]), clean)
    with pytest.raises(InputError, match=r"gives well C01 two treatments"):
        run(cells, pd.concat([layout, layout[:1].assign(genotype="Null")]), control="WT")


def test_only_true_replicates_share_a_treatment(run, plate):
    well = plate.index // 60

    def names(settings=None, **columns):
        own = plate.assign(**{name: np.array(values)[well] for name, values in columns.items()})
        return sorted(run(own, **settings or {}).treatments["treatment"])

    assert names(Concentration=[0, 0, 0.1, 1, 10, 10]) == ["DMSO", "drug 1", "drug 10"]
    assert names(treatment=["NT"] * 3 + ["STX5"] * 3, siRNA=[1, 1, 1, 1, 2, 2]) == ["NT", "STX5 1", "STX5 2"]
    crossed = {"treatment": ["DMSO", "DMSO", "drug"] * 2, "gene": ["NT"] * 3 + ["STX5"] * 3}
    assert names({"control": "NT DMSO"}, **crossed) == ["NT DMSO", "NT drug", "STX5 DMSO", "STX5 drug"]
    with pytest.raises(InputError, match="several conditions"):
        names({"control": "NT"}, **crossed)
    pooled = run(plate.assign(medium=np.where(well % 2, "rich", "poor")))
    assert any("differ in medium" in note for note in pooled.ledger.notes)


@pytest.mark.parametrize("column", ["Replicate", "Timepoint", "file"])
def test_wells_that_recur_are_not_pooled(run, plate, column):
    brighter = plate.assign(**{name: 2 * plate[name] for name in plate.columns[3:]})
    found = run(pd.concat([plate.assign(**{column: "1"}), brighter.assign(**{column: "2"})]))
    assert found.wells["cells"].tolist() == [60] * 12
    np.testing.assert_allclose(found.wells["penetrance"][3:6], found.wells["penetrance"][9:], atol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plate: plate.assign(well="C01"), "holds cells of several treatments"),
        (lambda plate: plate.drop_duplicates("well"), "one row a well"),
        (lambda plate: plate.iloc[:, :3], "no column of measurements"),
        (lambda plate: plate.iloc[:0], "holds no cells"),
    ],
)
def test_bad_input_gets_one_line(command, plate, change, message):
    change(plate).to_csv("cells.csv", index=False)
    status, _, error = command("experiment=phenotypes", "input=cells.csv")
    assert (status, error.count("\n")) == (2, 1)
    assert message in error


def test_reading_takes_less_memory_than_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1 << 18)
    rows = [",".join(map(str, row)) for row in np.random.default_rng(0).random((100, 40)).round(9)]
    path, ledger = tmp_path / "cells.csv", Ledger()
    header = "well," + ",".join(f"f{at}" for at in range(40))
    path.write_text("\n".join([header, *(f"A01,{row}" for row in rows * 1200)])[:-100])
    tracemalloc.start()
    table = read_cells([path], {}, cell_table.is_label, "auto", ledger)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * path.stat().st_size
    assert len(table) == 119_999
    assert "ends in the middle of a row" in ledger.left_out[0].reason


def test_cells_that_the_border_cuts_are_counted_but_not_scored(run, plate):
    cut = plate.iloc[::5].copy()
    cut[run(plate).features] *= 0.5
    found = run(pd.concat([plate.assign(on_border=False), cut.assign(on_border=True)], ignore_index=True))
    same(found, run(plate))
    assert found.wells["cells_read"].sum() == len(plate) + len(cut)
    assert found.treatments.query("role == 'control'")["cell_ratio"].tolist() == pytest.approx([1])


def test_negatives_in_brackets_are_refused_and_not_dropped(run, plate):
    name = run(plate).features[0]
    centred = plate[name] - plate[name].quantile(0.6)
    with pytest.raises(InputError, match="which is no number"):
        run(plate.assign(**{name: centred.map(lambda value: f"({-value})" if value < 0 else str(value))}))
