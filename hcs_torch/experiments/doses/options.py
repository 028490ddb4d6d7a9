"""The settings of dose-response fitting."""

from dataclasses import dataclass

from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.errors import InputError
from hcs_torch.options import option


@dataclass(frozen=True, kw_only=True)
class DosesOptions(PlateOptions):
    """Which curves count as active, and where the absolute IC50 is read."""

    fdr: float = option(0.05, "the false discovery rate at which a curve is called active")
    ic50_at: float | None = option(None, "the response at which the IC50 is read (default: half of the control's)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.fdr < 1:
            raise InputError(f"fdr={self.fdr:g} is not a share; give a number between 0 and 1")
