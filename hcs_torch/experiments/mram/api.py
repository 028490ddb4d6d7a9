"""The experiment ``mram``: an arrayed screen from plate exports to ranked hits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from hcs_torch.arrayed.options import PlateKeys
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.io.files import names_files
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import GeneSource, NameList, Paths, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.mram.method.analysis import MramResult
    from hcs_torch.run.result import Result


@dataclass(frozen=True, kw_only=True)
class MramConfig(MramOptions, RunConfig):
    """M-RAM: rank the genes of an arrayed screen by their likeness to known ones."""

    NAME: ClassVar[str] = "mram"
    TITLE: ClassVar[str] = "M-RAM"


class MramKeys(PlateKeys, total=False):
    """The keys of :func:`mram`."""

    readouts: Paths | Mapping[str, str] | None
    group: Literal["gene", "plate"]
    weighting: Literal["rank", "unit", "score", "smooth"]
    draws: int
    training_set: NameList
    min_genes: int
    negatives: Literal["library", "controls"]
    class_weight: Literal["none", "double", "balanced"]
    folds: int
    lambdas: Iterable[float]
    patience: int | None
    rank_with: Literal["discriminant", "optimal", "selective"]
    evaluate: bool
    hits: int


@with_settings(MramConfig)
def mram(
    input: "TableSource | Result | None" = None,
    layout: "TableSource | None" = None,
    training: "GeneSource | None" = None,
    **settings: Unpack[MramKeys],
) -> "MramResult":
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
