"""The files and variables that the examples of the guide and the reference name, made small in the current folder."""

import sqlite3
from contextlib import closing

from hcs_torch.experiments.phenotypes.simulate import cell_screen
from tests.docs.saving import save


def make():
    screen = cell_screen(treatments=12, wells=2, control_wells=8, cells=300, features=8, phenotypes=3)
    cells, layout = screen.cells()[0], screen.layout[["plate", "well", "treatment"]].replace("mock", "DMSO")
    save(cells.merge(layout), "cells.csv")
    screen.cells(run=1)[0].merge(layout).to_parquet("later.parquet")
    save(layout.replace("DMSO", "WT"), "platemap.csv")
    cells["ImageNumber"] = cells.groupby(["plate", "well"]).ngroup() + 1
    fields = cells[["ImageNumber", "plate", "well"]].drop_duplicates()
    objects = cells[screen.features].add_prefix("Cells_").assign(ImageNumber=cells["ImageNumber"])
    with closing(sqlite3.connect("plate.sqlite")) as database:
        fields.set_axis(["ImageNumber", "Metadata_Plate", "Metadata_Well"], axis=1).to_sql(
            "Image", database, index=False
        )
        objects.assign(ObjectNumber=cells.groupby("ImageNumber").cumcount() + 1).to_sql("Cells", database, index=False)
    return {"cells": cells.drop(columns="ImageNumber"), "layout": layout}
