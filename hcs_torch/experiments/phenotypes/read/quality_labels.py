"""Tables in which a user has marked cells as good or bad."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.experiments.phenotypes.method.quality import LABEL_NAMES, SPLIT_NAMES
from hcs_torch.io.plates.wells import stack
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import is_label
from hcs_torch.tables.columns import plain

KNOWN = {*LABEL_NAMES, *SPLIT_NAMES, "plate", "well", "cell"}


def read_quality_labels(paths: Sequence[Path], decimal: str, ledger: Ledger) -> pd.DataFrame:
    """Every sheet of ``paths``, as one table."""

    def is_text(name: str) -> bool:
        return is_label(name) or plain(name) in KNOWN

    sheets = (sheet for path in paths for sheet in read_sheets(path, ledger))
    tables = [read_table(sheet, ledger, is_text=is_text, known=KNOWN, decimal=decimal) for sheet in sheets]
    return stack([table.frame for table in tables], {})
