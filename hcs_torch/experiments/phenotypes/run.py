"""From the files of ``phenotypes`` through its method to what is written."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from hcs_torch.cellular.inputs import measurements, treatment_layout
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.phenotypes.api import PhenotypesConfig
from hcs_torch.experiments.phenotypes.method import analysis
from hcs_torch.experiments.phenotypes.method.model import PhenotypeModel
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.read.model import read_model, write_model
from hcs_torch.experiments.phenotypes.read.quality_labels import read_quality_labels
from hcs_torch.experiments.phenotypes.report.sections import sections
from hcs_torch.experiments.phenotypes.report.summary import headline, summarise
from hcs_torch.io.cells.files import image_runs
from hcs_torch.io.graph import write_graphml
from hcs_torch.io.model import MODEL_FILE
from hcs_torch.io.vignettes import read_vignettes
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import model_of, table_of

FOR_THE_REPORT = ("cell_map", "replicate_pairs", "control_cdfs", "example_cells")  # tables that are not written


def analyse(config: PhenotypesConfig, files: Files, ledger: Ledger) -> Outcome:
    """Read the cells, and find their phenotypes."""
    with ledger.stage("read"):
        model, options = _saved_model(config, files)
        layout = treatment_layout(config.layout, config, files, ledger)
        read_labels = partial(read_quality_labels, decimal=config.decimal, ledger=ledger)
        labels = table_of("quality_labels", config.quality_labels, files, read_labels)
        features = model.control.features if model else config.features
        table = measurements(config.input, config, features, files, ledger)
    result = analysis.analyse(table, layout, labels, model, options, ledger)
    return Outcome(
        result=result,
        files=_files(result),
        summary=summarise(result, options),
        sections=partial(sections, result, options, partial(_pictures, image_runs(files.get("input", ())))),
        figures=headline(result),
    )


def _saved_model(config: PhenotypesConfig, files: Files) -> tuple[PhenotypeModel | None, PhenotypesConfig]:
    """The model, if one is given, and the settings with the model's in place of the defaults."""
    if config.model is None:
        return None, config
    model = model_of(config.model, files, PhenotypeModel, read_model, "that computed penetrance")
    options = replace(config, **{key: model.settings[key] for key in config.FITTED if key in model.settings})
    if fixed := [key for key in config.changed(config.FITTED) if getattr(config, key) != getattr(options, key)]:
        raise InputError(f"the model has settled {some(fixed)}; drop that setting, or drop model to fit again")
    return model.to(choose_device(config.device)), options


def _pictures(folders: list[Path], cells: pd.DataFrame) -> list[str | None]:
    """A picture of each of ``cells`` that one of the ``images`` runs in ``folders`` has."""
    found = [read_vignettes(folder, cells) for folder in folders]
    return [next(filter(None, pictures), None) for pictures in zip([None] * len(cells), *found, strict=True)]


def _files(result: PhenotypesResult) -> dict[str, Any]:
    tables = {name: table for name, table in result.tables().items() if name not in FOR_THE_REPORT}
    files = table_files(tables, large=["cells"])
    if len(result.nodes):
        files["network.graphml"] = partial(write_graphml, result.nodes, result.edges)
    if result.model:
        files[MODEL_FILE] = partial(write_model, result.model)
    return files
