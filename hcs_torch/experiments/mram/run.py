"""An M-RAM run: read the screen, correct its plates, score and rank."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from hcs_torch.arrayed.read import read_screen
from hcs_torch.arrayed.stage import Plates, correct_plates, note_doses
from hcs_torch.errors import InputError
from hcs_torch.experiments.mram.method.analysis import score_and_rank
from hcs_torch.experiments.mram.report.sections import sections
from hcs_torch.experiments.mram.report.summary import headline, summarise
from hcs_torch.io.reader.table import read_pairs
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import gene_sets_of

if TYPE_CHECKING:
    from hcs_torch.experiments.mram.api import MramConfig

FOR_THE_REPORT = ("reagents",)  # tables that are not written


def analyse(config: "MramConfig", files: Files, ledger: Ledger) -> Outcome:
    """Run M-RAM as ``config`` says."""
    with ledger.stage("read"):
        training = gene_sets_of("training", config.training, files, ledger)
        if config.training_set and training is None:
            raise InputError("training_set is set but training is not; set training to a GMT file")
        readouts = _readouts(config, files, ledger)
    plates = _plates(config, files, ledger)
    result = score_and_rank(plates, training, readouts, config, ledger)
    tables = {name: table for name, table in result.tables().items() if name not in FOR_THE_REPORT}
    summary, report = summarise(result), partial(sections, result, plates, config)
    return Outcome(result, table_files(tables, large=["wells"]), summary, report, headline(result))


def _plates(config: "MramConfig", files: Files, ledger: Ledger) -> Plates:
    """The corrected plates. The raw values, which are half of the peak memory, end with this function."""
    screen = read_screen(config.input, files, config, config.decimal, ledger)
    plates = correct_plates(screen, config, choose_device(config.device), ledger)
    note_doses(plates, ledger)
    return plates


def _readouts(config: "MramConfig", files: Files, ledger: Ledger) -> dict[str, str] | None:
    pairs = read_pairs(files["readouts"], ("feature", "readout"), ledger) if "readouts" in files else config.readouts
    if pairs is None:
        return None
    if not isinstance(pairs, Mapping) or not pairs:
        raise InputError("readouts must be a file or a dict with at least one entry")
    return {str(pattern): str(readout) for pattern, readout in pairs.items()}
