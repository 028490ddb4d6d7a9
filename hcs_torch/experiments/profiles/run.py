"""From the files of ``profiles`` through its method to what is written."""

from functools import partial

from hcs_torch.cellular.inputs import measurements, treatment_layout
from hcs_torch.experiments.profiles.api import ProfilesConfig
from hcs_torch.experiments.profiles.method import analysis
from hcs_torch.experiments.profiles.report.sections import sections
from hcs_torch.experiments.profiles.report.summary import headline, summarise
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, Outcome, table_files


def analyse(config: ProfilesConfig, files: Files, ledger: Ledger) -> Outcome:
    """Read the wells, and profile them."""
    with ledger.stage("read"):
        layout = treatment_layout(config.layout, config, files, ledger)
        table = measurements(config.input, config, config.features, files, ledger, wells=True)
    result = analysis.analyse(table, layout, config, ledger)
    return Outcome(
        result=result,
        files=table_files(result.tables(), large=["profiles"]),
        summary=summarise(result, config),
        sections=partial(sections, result, config),
        figures=headline(result),
    )
