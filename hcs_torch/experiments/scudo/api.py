"""The experiment ``scudo``: expression profiles to signature maps and diagnoses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.io.files import MODEL_SUFFIXES, TABLE_SUFFIXES, names_files
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.scudo.method.analysis import ScudoResult
    from hcs_torch.experiments.scudo.method.cohorts import Inputs
    from hcs_torch.experiments.scudo.method.model import ScudoModel
    from hcs_torch.experiments.scudo.read.expression import Expression

MATRICES = (*TABLE_SUFFIXES, ".gct", ".h5ad")
LABELS = (*TABLE_SUFFIXES, ".cls")
MOST_GRAPH_EDGES = 500_000  # about what Cytoscape still opens


@dataclass(frozen=True, kw_only=True)
class ScudoConfig(ScudoOptions, RunConfig):
    """SCUDO: map samples by their own gene signatures, and diagnose new ones."""

    NAME: ClassVar[str] = "scudo"
    TITLE: ClassVar[str] = "SCUDO"
    DEMO: ClassVar[str] = "these are simulated patients"

    input: Any = option(
        None, "genes x samples: tables, GCT, a GEO series matrix or AnnData (default: simulated)", files=MATRICES
    )
    labels: Any = option(
        None, "the samples' groups: a table, a CLS file or {GROUP:1-20,...} (default: a map alone)", files=LABELS
    )
    test: Any = option(None, "samples to classify and map, in the same formats as input", files=MATRICES)
    test_labels: Any = option(None, "the test samples' groups, for scoring only, if labels lacks them", files=LABELS)
    known: Any = option(None, "a few samples of known group, which name the clusters", files=LABELS)
    disease_genes: Any = option(None, "a gene list or GMT, whose genes name the clusters by a vote", files=True)
    model: Any = option(None, "an earlier run's folder, whose model classifies the input", files=MODEL_SUFFIXES)
    layer: str | None = option(None, "the layer of an AnnData file (default: X)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            return
        if self.input is None and self.test is not None:  # with a model, either key may name the new samples
            object.__setattr__(self, "input", self.test)
            object.__setattr__(self, "test", None)
        if self.input is None or self.test is not None:
            raise InputError("model classifies one matrix; set input to the new samples, and leave test out")

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read the profiles, or simulate some, and run SCUDO on them."""
        with ledger.stage("import"):
            from hcs_torch.experiments.scudo.method.analysis import analyse
            from hcs_torch.experiments.scudo.method.cohorts import arrange
            from hcs_torch.experiments.scudo.report.sections import sections
            from hcs_torch.experiments.scudo.report.summary import headline, summarise
            from hcs_torch.experiments.scudo.simulate import patients

        with ledger.stage("read"):
            truth = patients(seed=self.seed) if self.input is None else None
            given = self
            if truth:
                demo = {"test": truth.test, "labels": truth.labels, "disease_genes": truth.planted}
                given = replace(self, input=truth.train, **{k: v for k, v in demo.items() if getattr(self, k) is None})
            model, options = self._saved_model(files)
            inputs = given._read(files, ledger)
        with ledger.stage("arrange"):
            train, test = arrange(inputs, options, ledger, model.genes if model else None)
        disease_genes = inputs.disease_genes
        del inputs  # a cohort's matrix takes a gigabyte
        result = analyse(train, test, model, disease_genes, options, ledger)
        summary, report = summarise(result, options, truth), partial(sections, result, options)
        return Outcome(result, _files(result), summary, report, headline(result))

    def _saved_model(self, files: Files) -> tuple["ScudoModel | None", ScudoOptions]:
        """The model, if one is given, and the settings with the model's own in place of the defaults."""
        from hcs_torch.experiments.scudo.method.model import ScudoModel
        from hcs_torch.experiments.scudo.read.model import read_model
        from hcs_torch.ops.device import choose_device
        from hcs_torch.run.inputs import model_of

        if self.model is None:
            return None, self
        model = model_of(self.model, files, ScudoModel, read_model, "with labels")
        fixed = [
            f"{key}={value}"
            for key, value in model.setting._asdict().items()
            if getattr(self, key) and value not in getattr(self, key)
        ]
        fixed += [
            f"{key}={model.options[key]}"
            for key in self.changed(self.FITTING)
            if getattr(self, key) != model.options[key]
        ]
        if fixed:
            raise InputError(f"the model has its own {some(fixed)}; drop that setting, or drop model to train again")
        own = {key: value for key, value in model.options.items() if key not in self.changed(self.CLASSIFYING)}
        return model.to(choose_device(self.device)), replace(self, model=None, **own)

    def _read(self, files: Files, ledger: Ledger) -> "Inputs":
        import pandas as pd
        import pyarrow as pa

        from hcs_torch.experiments.scudo.method.cohorts import Inputs
        from hcs_torch.experiments.scudo.read.labels import read_disease_genes, read_labels, with_directions
        from hcs_torch.tables.dates import unclear_dates

        matrices = [self._matrix(key, files, ledger) for key in ("input", "test") if getattr(self, key) is not None]
        pa.default_memory_pool().release_unused()
        samples = {name for matrix in matrices for name in matrix.values.columns}
        labels = {
            key: read_labels(files[key], samples, ledger) if key in files else getattr(self, key)
            for key in ("labels", "test_labels", "known")
        }
        if labels["labels"] is None and "group" in self.columns:
            if not matrices[0].samples.shape[1]:
                raise InputError("columns.group is set, but the input says nothing about its samples; set labels")
            about = pd.concat([matrix.samples for matrix in matrices])
            about = about[~about.index.duplicated()].rename_axis(None)
            labels["labels"] = about.reset_index(names="sample name in the file")
        genes = self.disease_genes
        if "disease_genes" in files:
            genes = read_disease_genes(files["disease_genes"], ledger)
        elif isinstance(genes, Mapping | None):
            genes = with_directions(genes or {})
        else:
            raise InputError("disease_genes must be a file, a list of genes or a dict of such lists")
        unsure = unclear_dates((gene for own in genes.values() for gene in own), "disease_genes", ledger)
        genes = {name: {gene: own[gene] for gene in own if gene not in unsure} for name, own in genes.items()}
        aliases: dict[str, list[str]] = {}
        for matrix in matrices if genes else ():
            for _, column in matrix.genes.items():
                for gene, symbol in column.items():
                    aliases.setdefault(str(symbol), []).append(gene)
        test = matrices[1].values if len(matrices) > 1 else None
        return Inputs(matrices[0].values, test, **labels, disease_genes=genes, aliases=aliases)

    def _matrix(self, key: str, files: Files, ledger: Ledger) -> "Expression":
        from hcs_torch.experiments.scudo.read.expression import as_expression, read_expression

        if key in files:
            return read_expression(files[key], ledger, self.columns.get("gene"), self.decimal, self.layer)
        return as_expression(getattr(self, key), key, ledger, self.columns.get("gene"), self.layer)


def _files(result: "ScudoResult") -> dict[str, Any]:
    from hcs_torch.experiments.scudo.read.model import write_model
    from hcs_torch.experiments.scudo.report.map import write_picture
    from hcs_torch.io.graph import write_graphml
    from hcs_torch.io.model import MODEL_FILE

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


@with_settings(ScudoConfig)
def scudo(input: Any = None, labels: Any = None, test: Any = None, **settings: Any) -> "ScudoResult":
    """Run SCUDO (Lauria et al. 2015) on expression profiles, as ``hcs-torch experiment=scudo`` does.

    ``input`` and ``test`` are paths, DataFrames (genes x samples) or AnnData. ``labels`` is a path, a table, a Series
    or dict by sample, a list in the samples' order, or a dict of column ranges. ``model`` is a path or an earlier
    result. Nothing is written unless ``out`` is given. Without ``input``, simulated patients are analysed.

    >>> result = scudo(alpha=0.001, n_up=25)
    >>> result.evaluation["on"].tolist(), bool(result.evaluation["accuracy"].min() > 0.9)
    (['cross-validation', 'test'], True)
    """
    settings = {"input": input, "labels": labels, "test": test, **settings}
    for key in ("labels", "test_labels", "known", "disease_genes"):
        value: Any = settings.get(key)
        if key == "disease_genes" and getattr(value, "ndim", 0) == 1:  # an Index, a Series or an array
            value = list(value)
        # Labels repeat, which tells them from folders that happen to have their names.
        if isinstance(value, list | tuple | set) and (len({*map(str, value)}) < len(value) or not names_files(value)):
            import numpy as np

            settings[key] = {"disease": list(value)} if key == "disease_genes" else np.array(list(value), dtype=object)
        elif key != "disease_genes" and isinstance(value, Mapping) and not value:
            raise InputError(f"{key} is empty; give a group for each sample, or column ranges")
    return result_of(ScudoConfig, settings)
