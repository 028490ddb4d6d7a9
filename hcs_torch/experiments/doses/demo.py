"""The demo of ``doses``: a table of readouts, and the layout that gives each well's compound and dose."""

from functools import partial
from pathlib import Path

from hcs_torch.experiments.doses.method.analysis import DosesResult
from hcs_torch.experiments.doses.simulate import CompoundScreen, compound_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo

READOUTS = ["viability", "nuclear_area"]


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate a compound screen, and save it in ``folder``."""
    screen = compound_screen(config.seed)
    write_table(screen.wells[["plate", "well", *READOUTS]], folder / "wells.csv")
    write_table(screen.wells.drop(columns=READOUTS), folder / "layout.csv")
    return Demo(files={"input": "wells.csv", "layout": "layout.csv"}, found=partial(_found, screen))


def _found(screen: CompoundScreen, result: DosesResult, out: Path) -> list[str]:
    is_real = result.curves["treatment"].isin(screen.truth["treatment"][screen.truth["killed"] > 0])
    active = result.curves["active"]
    found, false = (active & is_real).sum(), (active & ~is_real).sum()
    return [f"Planted truth found: {found} of {is_real.sum()} active curves, and {false} false."]
