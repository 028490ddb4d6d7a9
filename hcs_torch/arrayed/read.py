"""Reading an arrayed screen from the files or tables that a run was given."""

from typing import Any

from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.arrayed.screen import Screen, arrange
from hcs_torch.io.image_runs import own_tables
from hcs_torch.io.plates.cellhts2 import split_folder
from hcs_torch.io.plates.wells import read_wells
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files
from hcs_torch.run.inputs import layout_of, measured, table_of


def read_screen(given: Any, files: Files, options: PlateOptions, decimal: str, ledger: Ledger) -> Screen:
    """The screen in ``files``, or else in the table ``given`` and ``options.layout``."""
    with ledger.stage("read"):
        if "input" in files:
            measurements, description = split_folder(own_tables(files["input"], "wells.csv"))
            files = {**files, "input": measurements or description}
            if description and options.layout is None:
                files["layout"] = description
        layout = layout_of(options.layout, files, options.columns, ledger)
        given = measured(given, "wells")
        table = table_of("input", given, files, lambda paths: read_wells(paths, options.columns, ledger, decimal))
    assert table is not None
    with ledger.stage("arrange"):
        return arrange(table, layout, options, ledger)
