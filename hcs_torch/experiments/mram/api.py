"""The experiment ``mram``: an arrayed screen from plate exports to ranked hits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from hcs_torch.errors import InputError
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.io.files import names_files
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.mram.method.analysis import MramResult


FOR_THE_REPORT = ("reagents",)  # tables that are not written


@dataclass(frozen=True, kw_only=True)
class MramConfig(MramOptions, RunConfig):
    """M-RAM: rank the genes of an arrayed screen by their likeness to known ones."""

    NAME: ClassVar[str] = "mram"
    TITLE: ClassVar[str] = "M-RAM"

    layout: Any = option(None, "each well's gene, reagent and role: tables, grids or cellHTS2's files", files=True)
    training: Any = option(None, "known genes: a GMT or a gene list (default: stop at the scores)", files=True)
    readouts: Any = option(
        None, "a table or {GLOB:READOUT,...} that maps features to readouts (default: their channel)", files=True
    )

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read the screen, or simulate one, and run M-RAM on it."""
        with ledger.stage("import"):
            from hcs_torch.experiments.mram.method.analysis import analyse
            from hcs_torch.experiments.mram.report.sections import sections
            from hcs_torch.experiments.mram.report.summary import headline, summarise
            from hcs_torch.experiments.mram.simulate import arrayed_screen
            from hcs_torch.run.inputs import gene_sets_of, layout_of
        with ledger.stage("read"):
            truth = arrayed_screen(seed=self.seed) if self.input is None else None
            given = replace(self, input=truth.wells, layout=truth.layout) if truth else self
            layout = layout_of(given.layout, files, self.columns, ledger)
            training = gene_sets_of("training", self.training, files, ledger) or (truth.training if truth else None)
            if self.training_set and training is None:
                raise InputError("training_set is set but training is not; set training to a GMT file")
            readouts = self._readouts(files, ledger)
            wells = [given._wells(files, ledger)]
        # The wells are handed over, not shared, so that their memory is freed once they are normalised.
        result = analyse(wells.pop(), layout, training, readouts, self, ledger)
        tables = {name: table for name, table in result.tables().items() if name not in FOR_THE_REPORT}
        summary, report = summarise(result, truth), partial(sections, result, self)
        return Outcome(result, table_files(tables, large=["wells"]), summary, report, headline(result))

    def _wells(self, files: Files, ledger: Ledger) -> Any:
        from hcs_torch.io.image_runs import own_tables
        from hcs_torch.io.plates.wells import read_wells
        from hcs_torch.run.inputs import table_of

        read = partial(read_wells, named=self.columns, ledger=ledger, decimal=self.decimal)
        return table_of("input", self.input, files, lambda paths: read(own_tables(paths, "wells.csv")))

    def _readouts(self, files: Files, ledger: Ledger) -> dict[str, str] | None:
        from hcs_torch.io.reader.table import read_pairs

        pairs = read_pairs(files["readouts"], ("feature", "readout"), ledger) if "readouts" in files else self.readouts
        if pairs is None:
            return None
        if not isinstance(pairs, Mapping) or not pairs:
            raise InputError("readouts must be a file or a dict with at least one entry")
        return {str(pattern): str(readout) for pattern, readout in pairs.items()}


@with_settings(MramConfig)
def mram(input: Any = None, layout: Any = None, training: Any = None, **settings: Any) -> "MramResult":
    """Run M-RAM (Rameseder et al. 2015) on an arrayed screen, as ``hcs-torch experiment=mram`` does.

    ``input`` and ``layout`` are DataFrames or paths. ``training`` is a path, a table or list of genes, or a dict of
    such lists. Nothing is written unless ``out`` is given. Without ``input``, a simulated screen is analysed.

    >>> result = mram(evaluate=False)
    >>> result.weights.loc[0, ["training_set", "readout", "time"]].tolist()
    ['pathway', 'gH2AX', '6']
    """
    if isinstance(training, Iterable) and not isinstance(training, str | Mapping) and not hasattr(training, "columns"):
        training = list(training)
        if not names_files(training):
            training = {"training": training}
    return result_of(MramConfig, {"input": input, "layout": layout, "training": training, **settings})
