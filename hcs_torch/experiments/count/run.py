"""From FASTQ files to the tables and the report."""

from functools import partial

from hcs_torch.experiments.count.api import CountConfig
from hcs_torch.experiments.count.method.analysis import count_guides
from hcs_torch.experiments.count.read.library import library_of, read_library
from hcs_torch.experiments.count.read.samples import find_lanes, read_sample_table
from hcs_torch.experiments.count.report.sections import report
from hcs_torch.experiments.count.report.summary import headline, summarise
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import table_of
from hcs_torch.tables.values import with_text_header


def analyse(config: CountConfig, files: Files, ledger: Ledger) -> Outcome:
    """Read the library, group the files into samples, and count."""
    with ledger.stage("read"):
        if "library" in files:
            tables = read_library(files["library"], config.columns, ledger)
        else:
            tables = {"library": with_text_header(config.library, "library")}
        library = library_of(tables, config.columns, ledger)
        samples = table_of("samples", config.samples, files, lambda paths: read_sample_table(paths, ledger))
        lanes = find_lanes(files["input"], samples, library.is_paired, ledger)
    result = count_guides(lanes, library, config, ledger)
    return Outcome(
        result=result,
        files=table_files(result.tables()),
        summary=summarise(result),
        sections=partial(report, result, config),
        figures=headline(result),
    )
