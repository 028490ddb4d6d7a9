"""The experiment ``llda``: a compendium of drug screens, from scores to mechanisms and their genes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from hcs_torch.errors import InputError
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.io.files import MODEL_SUFFIXES
from hcs_torch.options import option
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import GeneSource, NameList, PathName, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.llda.method.analysis import LldaResult
    from hcs_torch.experiments.llda.method.model import LldaModel
    from hcs_torch.run.result import Result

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


class LldaKeys(RunKeys, total=False):
    """The keys of :func:`llda`."""

    replicates: "TableSource | Mapping[str, str] | None"
    model: "PathName | LldaResult | LldaModel | None"
    exclude: NameList
    control: NameList
    scores: Literal["auto", "defect", "signed", "ratio", "log_p", "counts"]
    sensitive: Literal["auto", "high", "low"]
    cutoff: float | None
    scale: Literal["total", "paper", "none"]
    remove_background: bool
    topics: int | str | Iterable[int]
    label_weight: float
    restarts: int
    start: Literal["tree", "seeded", "random"]
    iterations: int
    tolerance: float
    top_genes: int
    neighbours: int


@with_settings(LldaConfig)
def llda(
    input: "TableSource | Result | None" = None, annotations: "GeneSource | None" = None, **settings: Unpack[LldaKeys]
) -> "LldaResult":
    """Fit Labeled LDA (Flaherty et al. 2005) to drug screens, as ``hcs-torch experiment=llda`` does.

    ``input`` is a path or a DataFrame with a row per gene and a column per experiment, or a result that offers one.
    ``annotations`` is a path, a gene-to-category DataFrame or a dict of genes by function. With ``model``, an earlier
    result or its folder, the experiments are placed in its topics. Nothing is written unless ``out`` is given. Without
    ``input``, a simulated compendium is analysed.

    >>> result = llda()
    >>> len(result.topics), result.replicates.query("disagrees")["experiment"].tolist()
    (6, ['drug01_rep1'])
    """
    return result_of(LldaConfig, {"input": input, "annotations": annotations, **settings})
