"""The experiment ``doses``: a compound screen from plates to dose-response curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Unpack

from hcs_torch.arrayed.options import PlateKeys
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.doses.method.analysis import DosesResult
    from hcs_torch.run.result import Result


@dataclass(frozen=True, kw_only=True)
class DosesConfig(DosesOptions, RunConfig):
    """Fit a dose-response curve to every treatment, feature and condition."""

    NAME: ClassVar[str] = "doses"
    TITLE: ClassVar[str] = "Dose-response"


class DosesKeys(PlateKeys, total=False):
    """The further keys of :func:`doses`."""

    fdr: float
    ic50_at: float | None


@with_settings(DosesConfig)
def doses(
    input: "TableSource | Result | None" = None, layout: "TableSource | None" = None, **settings: Unpack[DosesKeys]
) -> "DosesResult":
    """Fit every dose-response curve of a screen, as ``hcs-torch experiment=doses`` does.

    ``input`` and ``layout`` are DataFrames or paths. With ``normalize="none"``, ``input`` may be a plain table of
    treatment, dose and response. Nothing is written unless ``out`` is given. Without ``input``, a simulated screen
    is analysed.

    >>> doses().curves.loc[0, ["treatment", "active"]].tolist()
    ['compound 01', np.True_]
    """
    return result_of(DosesConfig, {"input": input, "layout": layout, **settings})
