"""A dose-response run: read the screen, correct its plates, and fit."""

from functools import partial

from hcs_torch.arrayed.read import read_screen
from hcs_torch.experiments.doses.api import DosesConfig
from hcs_torch.experiments.doses.method.analysis import fit_screen
from hcs_torch.experiments.doses.method.plates import titrations_on_plates
from hcs_torch.experiments.doses.method.titrations import Titrations
from hcs_torch.experiments.doses.read.plain import read_plain_table
from hcs_torch.experiments.doses.report.sections import report
from hcs_torch.experiments.doses.report.summary import headline, summarise
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, Outcome, table_files


def analyse(config: DosesConfig, files: Files, ledger: Ledger) -> Outcome:
    """Fit the curves as ``config`` says."""
    result = fit_screen(_titrations(config, files, ledger), config, ledger)
    return Outcome(
        result=result,
        files=table_files(result.tables(), large=["wells"]),
        summary=summarise(result, config),
        sections=partial(report, result, config),
        figures=headline(result),
    )


def _titrations(config: DosesConfig, files: Files, ledger: Ledger) -> Titrations:
    with ledger.stage("read"):
        plain = read_plain_table(files.get("input", config.input), config, config.decimal, ledger)
    if plain:
        return plain
    return titrations_on_plates(read_screen(config.input, files, config, config.decimal, ledger), config, ledger)
