"""From the files of ``scudo`` through its method to what is written."""

from dataclasses import replace
from functools import partial
from typing import Any

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.scudo.api import ScudoConfig
from hcs_torch.experiments.scudo.method import analysis
from hcs_torch.experiments.scudo.method.cohorts import arrange
from hcs_torch.experiments.scudo.method.model import ScudoModel
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.experiments.scudo.read.inputs import read_inputs
from hcs_torch.experiments.scudo.read.model import read_model, write_model
from hcs_torch.experiments.scudo.report.map import write_picture
from hcs_torch.experiments.scudo.report.sections import sections
from hcs_torch.experiments.scudo.report.summary import headline, summarise
from hcs_torch.io.graph import write_graphml
from hcs_torch.io.model import MODEL_FILE
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import model_of

MOST_GRAPH_EDGES = 500_000  # about what Cytoscape still opens


def analyse(config: ScudoConfig, files: Files, ledger: Ledger) -> Outcome:
    """Read the profiles, and run SCUDO on them."""
    with ledger.stage("read"):
        model, options = (None, config) if config.model is None else _saved_model(config, files)
        inputs = read_inputs(vars(config), files, config, ledger)
    with ledger.stage("arrange"):
        train, test = arrange(inputs, options, ledger, model.compared_genes if model else None)
    disease_genes = inputs.disease_genes
    del inputs  # a cohort's matrix takes a gigabyte
    result = analysis.analyse(train, test, model, disease_genes, options, ledger)
    return Outcome(
        result=result,
        files=_files(result),
        summary=summarise(result, options),
        sections=partial(sections, result, options),
        figures=headline(result),
    )


def _saved_model(config: ScudoConfig, files: Files) -> tuple[ScudoModel, ScudoOptions]:
    """The model, and the settings with the model's in place of the defaults."""
    model = model_of(config.model, files, ScudoModel, read_model, "with labels")
    _refuse_other_training(config, model)
    trained = {key: value for key, value in model.options.items() if key not in config.changed(config.CLASSIFYING)}
    return model.to(choose_device(config.device)), replace(config, model=None, alpha=(), n_up=(), n_down=(), **trained)


def _refuse_other_training(config: ScudoConfig, model: ScudoModel) -> None:
    """A saved model cannot follow settings that would have trained it otherwise."""
    setting = model.setting._asdict()
    fixed = [
        f"{key}={setting[key]}" for key in config.changed(tuple(setting)) if setting[key] not in getattr(config, key)
    ]
    if model.panels and config.alpha:
        fixed = ["marker genes"]
    keys = config.changed(config.FITTING) + (["mode"] if config.mode == "learned" else [])
    fixed += [f"{key}={model.options[key]}" for key in keys if getattr(config, key) != model.options[key]]
    if fixed:
        raise InputError(f"the model has its own {some(fixed)}; drop that setting, or drop model to train again")


def _files(result: ScudoResult) -> dict[str, Any]:
    files = table_files(result.tables())
    for prefix, part in result.maps().items():
        edges = part.edges
        if len(edges) > MOST_GRAPH_EDGES:
            edges = part.backbone.drop(columns="rank")
            result.ledger.note(
                f"{prefix}map.graphml keeps each sample's shortest edges, {len(edges):,} in all; "
                f"{prefix}edges.csv has all {len(part.edges):,}."
            )
        files[f"{prefix}map.graphml"] = partial(write_graphml, part.samples, edges)
        files[f"{prefix}map.svg"] = partial(write_picture, result, part)
    if result.model and result.train:
        files[MODEL_FILE] = partial(write_model, result.model)
    return files
