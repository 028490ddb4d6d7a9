"""A run of Labeled LDA: read the scores; then fit topics, or place the scores in a saved model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from hcs_torch.errors import InputError
from hcs_torch.experiments.llda.method import analysis
from hcs_torch.experiments.llda.method.labels import Annotations
from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.experiments.llda.read.model import read_model, write_model
from hcs_torch.experiments.llda.read.scores import matrix_offer, read_annotations, read_replicates, read_scores
from hcs_torch.experiments.llda.report.sections import sections
from hcs_torch.experiments.llda.report.summary import headline, summarise
from hcs_torch.io.matrix import Matrix, as_matrix
from hcs_torch.io.model import MODEL_FILE
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import model_of
from hcs_torch.run.result import Result
from hcs_torch.tables.values import cell_text, with_text_header

if TYPE_CHECKING:
    from hcs_torch.experiments.llda.api import LldaConfig


def analyse(config: "LldaConfig", files: Files, ledger: Ledger) -> Outcome:
    """Run Labeled LDA as ``config`` says."""
    with ledger.stage("read"):
        matrix, sensitive = _scores(config, files, ledger)
        annotations = _annotations(config, files, matrix, ledger)
        if sensitive and config.sensitive == "auto" and not config.control:
            config = replace(config, sensitive=sensitive)
        replicates = _replicates(config, files, ledger)
        model = None if config.model is None else model_of(config.model, files, LldaModel, read_model, "of llda")
    result = analysis.analyse(matrix, annotations, replicates, model, config, ledger)
    outputs = table_files(result.tables())
    if not result.placed:
        outputs[MODEL_FILE] = partial(write_model, result.model)
    return Outcome(
        result=result,
        files=outputs,
        summary=summarise(result),
        sections=partial(sections, result, config),
        figures=headline(result),
    )


def _scores(config: "LldaConfig", files: Files, ledger: Ledger) -> tuple[Matrix, Literal["low", "high"] | None]:
    """The matrix, and its sensitive end if its source tells."""
    gene = config.columns.get("gene")
    if "input" in files:
        return read_scores(files["input"], gene, config.decimal, ledger)
    if not isinstance(config.input, Result):
        return as_matrix(config.input, "input", ledger, gene), None
    offer = matrix_offer(config.input.offers())
    if offer is None:
        raise InputError("input is a result that has no table of genes by experiments; give such a table")
    return as_matrix(getattr(config.input, offer.table), "input", ledger, gene), offer.sensitive


def _annotations(config: "LldaConfig", files: Files, matrix: Matrix, ledger: Ledger) -> list[Annotations]:
    if "annotations" in files:
        genes = [*matrix.values.index, *matrix.values.columns, *matrix.annotations.to_numpy().ravel()]
        return [*read_annotations(files["annotations"], ledger, genes)]
    if config.annotations is None:
        return []
    if isinstance(config.annotations, Mapping):
        return [config.annotations]
    return [with_text_header(config.annotations, "annotations")]


def _replicates(config: "LldaConfig", files: Files, ledger: Ledger) -> dict[str, str] | None:
    if config.replicates is None:
        return None
    if isinstance(config.replicates, Mapping):
        return {cell_text(name): cell_text(group) for name, group in config.replicates.items()}
    source = files["replicates"] if "replicates" in files else with_text_header(config.replicates, "replicates")
    return read_replicates(source, config.columns, ledger)
