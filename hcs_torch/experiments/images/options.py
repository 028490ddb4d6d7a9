"""The settings of segmentation and measurement."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.options import Names, Options, option

Origin = Literal["masks", "wavelet", "network", "tuned network"]  # of a run's nuclei


@dataclass(frozen=True, kw_only=True)
class ImagesOptions(Options):
    """Which channel shows what, and what to take from the data or from the user."""

    COLUMNS: ClassVar[Names] = ("plate", "well", "row", "column", "gene", "treatment", "role")

    nuclei: str | None = option(None, "the DNA channel, by name or number (default: by its name, else by its look)")
    markers: Names | None = option(None, "the channels to measure in each cell (default: all others)")
    cytoplasm: str | None = option(None, "a channel that fills the cells, to find and measure their outlines")
    segmentation: Literal["network", "wavelet"] = option("network", "how nuclei are found")
    diameter: float | None = option(None, "of a typical nucleus, in pixels (default: found for each plate)", least=4)
    territory: Literal["edge", "centre"] = option("edge", "a pixel goes to the nearest nuclear edge, or centre")
    illumination: bool = option(True, "correct uneven illumination on plates with enough fields")
    exclude_flaws: bool = option(True, "leave out blurred and repeated fields, and cells that something obscures")
    positive: dict[str, str] = option({}, "a marker's nuclear mean over background that counts: {pHH3:400}")
    negative_controls: Names = option((), "genes or labels of the layout to take as negative controls")

    def __post_init__(self) -> None:
        super().__post_init__()
        for marker, level in self.positive.items():
            try:
                float(level)
            except ValueError:
                raise InputError(f"positive gives {level!r} for {marker}; give a number") from None
