"""The settings of well profiling."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.options import Names, Options, option


@dataclass(frozen=True, kw_only=True)
class ProfilesOptions(Options):
    """How to prepare the wells' profiles, and what to call active."""

    COLUMNS: ClassVar[Names] = (
        *("plate", "well", "row", "column", "field", "cell", "replicate", "library_plate"),
        *("treatment", "gene", "reagent", "role", "dose", "condition", "time", "mechanism", "batch"),
    )

    control: Names = option((), "the control treatment, by name or glob (default: DMSO, untreated and the like)")
    features: Names = option((), "feature columns, by name or glob (default: every measurement)")
    exclude_features: Names = option((), "feature columns to leave out, by name or glob")
    aggregate: Literal["mean", "median"] = option("mean", "how a well's cells or fields become its profile")
    normalize: Literal["controls", "none"] = option("controls", "centre each plate on its controls, scale and temper")
    position: bool = option(True, "while normalising, subtract edge, row, column and regional effects of the plates")
    select: bool = option(True, "drop coordinates, and features that are flat, often missing or copies of another")
    whiten: bool = option(True, "play down the directions in which control wells vary anyway")
    fdr: float = option(0.05, "false discovery rate at which a treatment is active", least=0, most=1)
    neighbours: int | None = option(None, "neighbours listed for each treatment (default: 20; more if few)", least=1)
