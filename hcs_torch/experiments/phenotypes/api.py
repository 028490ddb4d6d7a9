"""The experiment ``phenotypes``: single cells to penetrance, clusters and a phenotypic network."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.io.files import MODEL_SUFFIXES, TABLE_SUFFIXES
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.phenotypes.method.analysis import PhenotypesResult
    from hcs_torch.experiments.phenotypes.method.model import PhenotypeModel
    from hcs_torch.tables.cell_table import CellTable

CELL_FILES = (*TABLE_SUFFIXES, ".sqlite", ".sqlite3", ".db", ".h5ad")
DEMO_SCREEN = {
    "wells": 2,
    "control_wells": 12,
    "cells": 400,
    "features": 40,
    "replicates": 2,
    "bad_features": 4,
    "bad_wells": 1,
}
FOR_THE_REPORT = ("cell_map", "replicate_pairs")  # tables that are not written


@dataclass(frozen=True, kw_only=True)
class PhenotypesConfig(PhenotypesOptions, RunConfig):
    """Phenotypes: find the cells that differ from the controls, cluster them, and link treatments that look alike."""

    NAME: ClassVar[str] = "phenotypes"
    TITLE: ClassVar[str] = "Phenotypes"

    input: Any = option(
        None,
        "a row a cell: tables, AnnData, CellProfiler's exports or an images run (default: simulated)",
        files=CELL_FILES,
    )
    layout: Any = option(None, "each well's treatment, if the input does not say: tables or grids", files=True)
    quality_labels: Any = option(None, "cells marked good or bad, as in an earlier run's quality_sheet.csv", files=True)
    model: Any = option(None, "an earlier run's folder, whose model scores the input", files=MODEL_SUFFIXES)

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read the cells, or simulate some, and find their phenotypes."""
        with ledger.stage("import"):
            from hcs_torch.experiments.phenotypes.method.analysis import analyse
            from hcs_torch.experiments.phenotypes.read.quality_labels import read_quality_labels
            from hcs_torch.experiments.phenotypes.report.sections import sections
            from hcs_torch.experiments.phenotypes.report.summary import headline, summarise
            from hcs_torch.experiments.phenotypes.simulate import cell_screen
            from hcs_torch.io.cells.files import image_runs
            from hcs_torch.run.inputs import layout_of, table_of

        with ledger.stage("read"):
            given, truth = self, None
            if self.input is None:
                screen = cell_screen(**DEMO_SCREEN, seed=self.seed)
                cells, planted = screen.cells(self.seed)
                given, truth = replace(self, input=cells, layout=screen.layout), (screen, planted)
            model, options = self._saved_model(files)
            named = self.columns
            if "treatment" in named:  # to the layout's reader, the grid that names the wells is that of the genes
                named = {"gene": named["treatment"], **named}
            layout = layout_of(given.layout, files, named, ledger)
            read_labels = partial(read_quality_labels, decimal=self.decimal, ledger=ledger)
            labels = table_of("quality_labels", self.quality_labels, files, read_labels)
            table = given._read_cells(files, model, ledger)
        result = analyse(table, layout, labels, model, options, ledger)
        pictures = partial(_pictures, image_runs(files.get("input", ())))
        summary, report = summarise(result, options, truth), partial(sections, result, options, pictures)
        return Outcome(result, _files(result), summary, report, headline(result))

    def _saved_model(self, files: Files) -> tuple["PhenotypeModel | None", PhenotypesOptions]:
        """The model, if one is given, and the settings with the model's own in place of the defaults."""
        from hcs_torch.experiments.phenotypes.method.model import PhenotypeModel
        from hcs_torch.experiments.phenotypes.read.model import read_model
        from hcs_torch.ops.device import choose_device
        from hcs_torch.run.inputs import model_of

        if self.model is None:
            return None, self
        model = model_of(self.model, files, PhenotypeModel, read_model, "that computed penetrance")
        options = replace(self, **{key: model.settings[key] for key in self.FITTED if key in model.settings})
        if fixed := [key for key in self.changed(self.FITTED) if getattr(self, key) != getattr(options, key)]:
            raise InputError(f"the model has settled {some(fixed)}; drop that setting, or drop model to fit again")
        return model.to(choose_device(self.device)), options

    def _read_cells(self, files: Files, model: "PhenotypeModel | None", ledger: Ledger) -> "CellTable":
        from hcs_torch.io.cells.files import read_cells
        from hcs_torch.io.cells.pieces import anndata_pieces
        from hcs_torch.tables.cell_table import collect, row_pieces, text_rule
        from hcs_torch.tables.values import with_text_header

        is_text = text_rule(self.columns, model.control.features if model else self.features)
        if "input" in files:
            return read_cells(files["input"], self.columns, is_text, self.decimal, ledger)
        pieces = (
            anndata_pieces(self.input)
            if hasattr(self.input, "obs")
            else row_pieces(with_text_header(self.input, "input"))
        )
        return collect(pieces, is_text, "input", ledger)


def _pictures(folders: list[Any], cells: Any) -> list[str | None]:
    """A picture of each of ``cells`` that one of the ``images`` runs in ``folders`` has."""
    from hcs_torch.io.vignettes import read_vignettes

    found = [read_vignettes(folder, cells) for folder in folders]
    return [next(filter(None, own), None) for own in zip([None] * len(cells), *found, strict=True)]


def _files(result: "PhenotypesResult") -> dict[str, Any]:
    from hcs_torch.experiments.phenotypes.read.model import write_model
    from hcs_torch.io.graph import write_graphml
    from hcs_torch.io.model import MODEL_FILE

    tables = {name: table for name, table in result.tables().items() if name not in FOR_THE_REPORT}
    files = table_files(tables, large=["cells"])
    if len(result.nodes):
        files["network.graphml"] = partial(write_graphml, result.nodes, result.edges)
    if result.model:
        files[MODEL_FILE] = partial(write_model, result.model)
    return files


@with_settings(PhenotypesConfig)
def phenotypes(input: Any = None, layout: Any = None, **settings: Any) -> "PhenotypesResult":
    """Find single-cell phenotypes (Hussain et al. 2017), as ``hcs-torch experiment=phenotypes`` does.

    ``input`` is a path, a DataFrame with a row a cell, or AnnData. ``layout`` and ``quality_labels`` are paths or
    DataFrames, and ``model`` is a path or an earlier result. Nothing is written unless ``out`` is given. Without
    ``input``, a simulated screen is analysed.

    >>> result = phenotypes(clusters=9, starts=1)
    >>> int(result.genes["validated"].sum()), len(result.genes)
    (9, 12)
    """
    return result_of(PhenotypesConfig, {"input": input, "layout": layout, **settings})
