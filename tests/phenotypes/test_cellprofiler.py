import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from hcs_torch.io.cells.files import read_cells
from hcs_torch.io.files import find_files
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import is_label


@pytest.fixture
def export():
    """Two images. A cell's three areas share their last digits, and no compartment is in another's order."""
    image, number = np.repeat([1, 2], 4), np.tile([1, 2, 3, 4], 2)

    def table(numbers, base, **parents):
        area = {"AreaShape_Area": base + 10.0 * image + number}
        return pd.DataFrame({"ImageNumber": image, "ObjectNumber": numbers, **area, **parents})

    nuclei = pd.concat([table(6 - number, 100), table(1, 900)[::4]])  # and one nucleus without a cell
    return {
        "Image": pd.DataFrame(
            {"ImageNumber": [1, 2], "Count_Cells": 4, "Metadata_Plate": "007", "Metadata_Well": ["C6", "C7"]}
        ),
        "Cells": table(number, 200, Parent_Nuclei=6 - number),
        "Cytoplasm": table(number % 4 + 1, 300, Parent_Cells=number, Parent_Nuclei=6 - number)[::-1],
        "Nuclei": nuclei.sort_values(["ImageNumber", "ObjectNumber"]),
    }


def read(path, cells=8):
    ledger = Ledger()
    table = read_cells(find_files(path, "input")[0], {}, is_label, "auto", ledger)
    areas = {name: table.numbers[f"{name}_AreaShape_Area"] for name in ("Nuclei", "Cells", "Cytoplasm")}
    assert len(table) == cells
    np.testing.assert_array_equal(areas["Nuclei"] + 100, areas["Cells"])
    np.testing.assert_array_equal(areas["Cytoplasm"] - 100, areas["Cells"])
    wells, plates = (table.labels.filter(like=name).iloc[:, 0] for name in ("Well", "Plate"))
    assert (wells == np.where(areas["Cells"] < 220, "C6", "C7")).all()
    assert set(plates) == {"007"}
    return table, ledger


def write(tables, folder, prefix=""):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{prefix}{name}.csv", index=False)


def prefixed(name, table):
    table = table.rename(columns={"ObjectNumber": "Number_Object_Number"})
    return table.rename(columns=lambda column: column if column == "ImageNumber" else f"{name}_{column}")


def side_by_side(export):
    """As CellProfiler combines objects: by their numbers, though those do not relate them."""
    tables = [
        prefixed(name, table).set_axis(pd.MultiIndex.from_frame(table.iloc[:, :2]))
        for name, table in export.items()
        if name != "Image"
    ]
    return pd.concat([table.drop(columns="ImageNumber") for table in tables], axis=1).reset_index()


def test_spreadsheets_with_a_prefix_and_several_spots_a_cell(export, tmp_path):
    spots = pd.DataFrame({"ImageNumber": 1, "ObjectNumber": [1, 2, 3], "Size": [1, 3, 9], "Parent_Cells": [2, 2, 0]})
    write(
        export | {"Spots": spots, "Experiment": pd.DataFrame({"Key": ["Version"], "Value": [4]})}, tmp_path, "MyExpt_"
    )
    np.testing.assert_array_equal(read(tmp_path)[0].numbers["Spots_Size"][:3], [np.nan, 2, np.nan])


def test_spreadsheets_that_carry_their_metadata_and_have_no_image_table(export, tmp_path):
    images = export.pop("Image").drop(columns="Count_Cells")
    write({name: table.merge(images) for name, table in export.items()}, tmp_path)
    read(tmp_path)


def test_two_header_rows(export, tmp_path):
    table = side_by_side(export).drop(columns="ObjectNumber")
    owners, names = zip(*(name.split("_", 1) if "_" in name else ("Image", name) for name in table), strict=True)
    (tmp_path / "object.csv").write_text(",".join(owners) + "\n" + table.to_csv(index=False, header=list(names)))
    export["Image"].to_csv(tmp_path / "image.csv", index=False)
    read(tmp_path)


@pytest.mark.parametrize("combined", [False, True])
def test_a_database_with_nan_as_text(export, tmp_path, combined):
    export["Cells"]["Texture"] = pd.Series(["nan", None, *range(6)], dtype=object)
    tables = {name: prefixed(name, table) for name, table in export.items()}
    tables = {"Image": tables["Image"], "Object": side_by_side(export)} if combined else tables
    with closing(sqlite3.connect(tmp_path / "a #1.db")) as connection:
        for name, table in tables.items():
            table.to_sql(f"MyExpt_Per_{name}", connection, index=False)
    np.testing.assert_array_equal(read(tmp_path / "a #1.db")[0].numbers["Cells_Texture"][:4], [np.nan, np.nan, 0, 1])


def test_a_merged_database_whose_sites_share_image_numbers(export, tmp_path):
    with closing(sqlite3.connect(tmp_path / "plate.sqlite")) as connection:
        for name, table in export.items():
            own = table if name == "Image" else prefixed(name, table)
            own.assign(TableNumber=table["ImageNumber"] + 2**40, ImageNumber=1).to_sql(name, connection, index=False)
    read(tmp_path / "plate.sqlite")


def test_each_damaged_file_is_named_and_the_rest_is_read(export, tmp_path):
    for site in "abcde":
        write(
            {name: table[: 0 if site == "e" and name != "Image" else None] for name, table in export.items()},
            tmp_path / site,
        )
    (tmp_path / "b/Nuclei.csv").write_text("")
    export["Image"][:0].to_csv(tmp_path / "c/Image.csv", index=False)
    (tmp_path / "d/Cells.csv").write_text((tmp_path / "d/Cells.csv").read_text()[:-6])
    ledger = read(tmp_path, cells=15)[1]
    named = [item.split()[0] for entry in ledger.left_out if entry.kind == "file" for item in entry.items]
    assert named == [str(tmp_path / name) for name in ("b/Nuclei.csv", "c/Image.csv", "d/Cells.csv")]
