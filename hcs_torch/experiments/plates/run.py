"""A run of ``plates``: read the screen, correct its plates, and call hits."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from hcs_torch.arrayed.read import read_screen
from hcs_torch.arrayed.stage import Plates, correct_plates, note_doses
from hcs_torch.errors import InputError
from hcs_torch.experiments.plates.method.analysis import call_hits
from hcs_torch.experiments.plates.report.sections import sections
from hcs_torch.experiments.plates.report.summary import headline, summarise
from hcs_torch.io.fasta import read_fasta
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.config import Files, Outcome, table_files

if TYPE_CHECKING:
    from hcs_torch.experiments.plates.api import PlatesConfig


def analyse(config: "PlatesConfig", files: Files, ledger: Ledger) -> Outcome:
    """Call hits as ``config`` says."""
    transcripts = read_fasta(files["transcripts"], ledger) if "transcripts" in files else config.transcripts
    if transcripts is not None and not (isinstance(transcripts, Mapping) and transcripts):
        raise InputError("transcripts must be a FASTA file, or a dict of sequences by name")
    plates = _plates(config, files, ledger)
    result, library = call_hits(plates, transcripts, config, ledger)
    return Outcome(
        result=result,
        files=table_files(result.tables(), large=["wells"]),
        summary=summarise(result, config.fdr),
        sections=partial(sections, result, plates, library, config),
        figures=headline(result),
    )


def _plates(config: "PlatesConfig", files: Files, ledger: Ledger) -> Plates:
    """The corrected plates. The raw values, which are much of the peak memory, end with this function."""
    screen = read_screen(config.input, files, config, config.decimal, ledger)
    plates = correct_plates(screen, config, choose_device(config.device), ledger, unskew=True)
    note_doses(plates, ledger)
    return plates
