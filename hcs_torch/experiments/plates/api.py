"""The experiment ``plates``: an arrayed screen from plate exports to hits with an FDR."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Unpack

from hcs_torch.arrayed.options import PlateKeys
from hcs_torch.experiments.plates.options import PlatesOptions
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import Paths, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.plates.method.analysis import PlatesResult
    from hcs_torch.run.result import Result


@dataclass(frozen=True, kw_only=True)
class PlatesConfig(PlatesOptions, RunConfig):
    """Plates: check and correct the plates of an arrayed screen, and call its hits with an FDR."""

    NAME: ClassVar[str] = "plates"
    TITLE: ClassVar[str] = "Plates"


class PlatesKeys(PlateKeys, total=False):
    """The keys of :func:`plates`."""

    fdr: float
    strand: Literal["auto", "guide", "passenger"]
    transcripts: Paths | Mapping[str, str] | None


@with_settings(PlatesConfig)
def plates(
    input: "TableSource | Result | None" = None, layout: "TableSource | None" = None, **settings: Unpack[PlatesKeys]
) -> "PlatesResult":
    """Call the hits of an arrayed screen of genes or compounds, as ``hcs-torch experiment=plates`` does.

    ``input`` and ``layout`` are DataFrames or paths. Nothing is written unless ``out`` is given. Without ``input``, a
    simulated screen is analysed.

    >>> hits = plates().hits
    >>> len(hits), sorted(set(hits["feature"]))
    (30, ['reporter', 'viability'])
    """
    return result_of(PlatesConfig, {"input": input, "layout": layout, **settings})
