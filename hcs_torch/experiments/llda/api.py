"""The experiment ``llda``: a compendium of drug screens, from scores to mechanisms and their genes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from hcs_torch.errors import InputError
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.io.files import MODEL_SUFFIXES
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.llda.method.analysis import LldaResult
    from hcs_torch.experiments.llda.method.labels import Annotations
    from hcs_torch.io.matrix import Matrix

FITTING_KEYS = ("annotations", "topics", "label_weight", "scale")  # a saved model has settled them


@dataclass(frozen=True, kw_only=True)
class LldaConfig(LldaOptions, RunConfig):
    """Labeled LDA: find the mechanisms that drug screens share, and the genes behind each."""

    NAME: ClassVar[str] = "llda"
    TITLE: ClassVar[str] = "Labeled LDA"

    annotations: Any = option(
        None, "gene functions: a gene-to-category table or a GMT (default: plain LDA)", files=True
    )
    replicates: Any = option(None, "a table of each experiment's treatment (default: by their names)", files=True)
    model: Any = option(None, "an earlier run's folder or model: place the input in its topics", files=MODEL_SUFFIXES)

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in FITTING_KEYS if self.model is not None else ():
            value, default = getattr(self, key), getattr(LldaConfig, key)
            if value is not None and (default is None or value != default):
                raise InputError(f"{key} cannot be set with model, which has its own; unset one of them")

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read the scores, or simulate them; then fit topics, or place the experiments in a saved model."""
        with ledger.stage("import"):
            from hcs_torch.experiments.llda.method.analysis import analyse
            from hcs_torch.experiments.llda.method.model import LldaModel
            from hcs_torch.experiments.llda.read.model import read_model, write_model
            from hcs_torch.experiments.llda.report.sections import sections
            from hcs_torch.experiments.llda.report.summary import headline, summarise
            from hcs_torch.experiments.llda.simulate import compendium
            from hcs_torch.io.matrix import as_matrix
            from hcs_torch.io.model import MODEL_FILE
            from hcs_torch.run.inputs import model_of
        with ledger.stage("read"):
            truth = compendium(seed=self.seed) if self.input is None else None
            if truth:
                matrix, sensitive = as_matrix(truth.scores, "input", ledger), "high"
            else:
                matrix, sensitive = self._scores(files, ledger)
            annotations = self._annotations(files, matrix, ledger) or ([truth.annotations] if truth else [])
            options = self
            if self.sensitive == "auto" and not self.control:
                options = replace(self, sensitive=sensitive)  # type: ignore[arg-type]
            replicates = self._replicates(files, ledger)
            model = None if self.model is None else model_of(self.model, files, LldaModel, read_model, "of llda")
        result = analyse(matrix, annotations, replicates, model, options, ledger)
        outputs = table_files(result.tables())
        if not result.placed:
            outputs[MODEL_FILE] = partial(write_model, result.model)
        summary, report = summarise(result, truth), partial(sections, result, self)
        return Outcome(result, outputs, summary, report, headline(result))

    def _scores(self, files: Files, ledger: Ledger) -> tuple["Matrix", str]:
        """The matrix, and its sensitive end if its source tells."""
        from hcs_torch.experiments.llda.read.scores import read_scores
        from hcs_torch.io.matrix import as_matrix

        gene = self.columns.get("gene")
        if "input" in files:
            matrix, effects = read_scores(files["input"], gene, self.decimal, ledger)
        else:
            effects = type(self.input).__name__ == "HitselectResult"
            matrix = as_matrix(self.input.effects if effects else self.input, "input", ledger, gene)
        return matrix, "low" if effects else "auto"

    def _annotations(self, files: Files, matrix: "Matrix", ledger: Ledger) -> list["Annotations"]:
        from hcs_torch.experiments.llda.read.scores import read_annotations
        from hcs_torch.tables.values import with_text_header

        if "annotations" in files:
            genes = [*matrix.values.index, *matrix.values.columns, *matrix.annotations.to_numpy().ravel()]
            return [*read_annotations(files["annotations"], ledger, genes)]
        if self.annotations is None:
            return []
        if isinstance(self.annotations, Mapping):
            return [self.annotations]
        return [with_text_header(self.annotations, "annotations")]

    def _replicates(self, files: Files, ledger: Ledger) -> dict[str, str] | None:
        from hcs_torch.experiments.llda.read.scores import read_replicates
        from hcs_torch.tables.values import cell_text, with_text_header

        if self.replicates is None:
            return None
        if isinstance(self.replicates, Mapping):
            return {cell_text(name): cell_text(group) for name, group in self.replicates.items()}
        source = files["replicates"] if "replicates" in files else with_text_header(self.replicates, "replicates")
        return read_replicates(source, self.columns, ledger)


@with_settings(LldaConfig)
def llda(input: Any = None, annotations: Any = None, **settings: Any) -> "LldaResult":
    """Fit Labeled LDA (Flaherty et al. 2005) to drug screens, as ``hcs-torch experiment=llda`` does.

    ``input`` is a path or a DataFrame with a row per gene and a column per experiment. ``annotations`` is a path, a
    gene-to-category DataFrame or a dict of genes by function. With ``model``, an earlier result or its folder, the
    experiments are placed in its topics. Nothing is written unless ``out`` is given. Without ``input``, a simulated
    compendium is analysed.

    >>> result = llda(topics=[5, 6, 7])
    >>> len(result.topics), result.replicates.query("disagrees")["experiment"].tolist()
    (6, ['drug01_rep1'])
    """
    return result_of(LldaConfig, {"input": input, "annotations": annotations, **settings})
