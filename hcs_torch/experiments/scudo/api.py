"""The experiment ``scudo``: expression profiles to signature maps and diagnoses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, Unpack

from hcs_torch.errors import InputError
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.io.files import MODEL_SUFFIXES, TABLE_SUFFIXES, names_files
from hcs_torch.options import option
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import NameList, PathName, Paths, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from hcs_torch.experiments.scudo.method.model import ScudoModel
    from hcs_torch.experiments.scudo.method.result import ScudoResult
    from hcs_torch.run.result import Result

MatrixSource: TypeAlias = "TableSource | pd.Series | AnnData | Result"
LabelSource: TypeAlias = "TableSource | pd.Series | Iterable[str | int] | Mapping[str, str | int | Iterable[str | int]]"

MATRICES = (*TABLE_SUFFIXES, ".gct", ".h5ad")
LABELS = (*TABLE_SUFFIXES, ".cls")


@dataclass(frozen=True, kw_only=True)
class ScudoConfig(ScudoOptions, RunConfig):
    """SCUDO: map samples by their own gene signatures, and diagnose new ones."""

    NAME: ClassVar[str] = "scudo"
    TITLE: ClassVar[str] = "SCUDO"
    DEMO: ClassVar[str] = "these are simulated patients"

    input: Any = option(
        None,
        "genes x samples: tables, GCT, a GEO series matrix, AnnData or a run's folder (default: simulated)",
        files=MATRICES,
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


class ScudoKeys(RunKeys, total=False):
    """The further keys of :func:`scudo`."""

    test_labels: "LabelSource | None"
    known: "LabelSource | None"
    disease_genes: Paths | Mapping[str, Iterable[str] | Mapping[str, int | str]] | None
    model: "PathName | ScudoResult | ScudoModel | None"
    layer: str | None
    test_samples: NameList | int | Iterable[int]
    alpha: float | Iterable[float]
    n_up: int | Iterable[int]
    n_down: int | Iterable[int]
    parametric: bool
    adjust: Literal["none", "bonferroni", "holm", "hochberg", "hommel", "bh", "fdr", "by"]
    centre: Literal["none", "train", "own"] | None
    grouped_centre: bool
    scale: Literal["auto", "log", "linear"]
    edge_fraction: float
    mode: Literal["auto", "learned", "similarity", "complete", "network"]
    level_groups: bool | None
    weighted: bool
    depth: int
    beta: float
    folds: int
    fold_by: str | None
    cv_samples: int | None
    evaluate: bool


@with_settings(ScudoConfig)
def scudo(
    input: "MatrixSource | None" = None,
    labels: "LabelSource | None" = None,
    test: "MatrixSource | None" = None,
    **settings: Unpack[ScudoKeys],
) -> "ScudoResult":
    """Run SCUDO (Lauria et al. 2015) on expression profiles, as ``hcs-torch experiment=scudo`` does.

    ``input`` and ``test`` are paths, DataFrames (genes x samples), AnnData or another experiment's result.
    ``labels`` is a path, a table, a Series or dict by sample, a list in the samples' order, or a dict of column ranges.
    ``model`` is a path or an earlier result.
    Nothing is written unless ``out`` is given. Without ``input``, simulated patients are analysed.

    >>> result = scudo()
    >>> result.evaluation["on"].tolist(), bool(result.evaluation["accuracy"].min() > 0.9)
    (['cross-validation', 'test'], True)
    """
    given: dict[str, Any] = {"input": input, "labels": labels, "test": test, **settings}
    given |= {key: _labels(key, given[key]) for key in ("labels", "test_labels", "known") if key in given}
    if "disease_genes" in given:
        given["disease_genes"] = _disease_genes(given["disease_genes"])
    return result_of(ScudoConfig, given)


def _labels(key: str, value: Any) -> Any:
    """A list of labels as an array, which the runner does not take for a list of files."""
    if isinstance(value, Mapping) and not value:
        raise InputError(f"{key} is empty; give a group for each sample, or column ranges")
    if not _lists_names(value):
        return value
    import numpy as np  # slow to load, and needed only now that there is work

    return np.array(list(value), dtype=object)


def _disease_genes(value: Any) -> Any:
    """A list of genes as one named set."""
    genes = list(value) if getattr(value, "ndim", 0) == 1 else value  # an Index, a Series or an array
    return {"disease": list(genes)} if _lists_names(genes) else genes


def _lists_names(value: Any) -> bool:
    """Whether ``value`` lists labels or genes, not files. Labels repeat, which tells them from folders."""
    return isinstance(value, list | tuple | set) and (len({*map(str, value)}) < len(value) or not names_files(value))
