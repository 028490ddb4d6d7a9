"""The demo of ``plates``: a table of readouts, and the layout that says what each well holds."""

from functools import partial
from pathlib import Path

from hcs_torch.experiments.plates.method.analysis import PlatesResult
from hcs_torch.experiments.plates.simulate import PlateScreen, plate_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate an siRNA screen, and save it in ``folder``."""
    screen = plate_screen(seed=config.seed)
    readouts = list(screen.hits)
    write_table(screen.wells[["plate", "well", *readouts]], folder / "wells.csv")
    write_table(screen.wells.drop(columns=readouts), folder / "layout.csv")
    return Demo(files={"input": "wells.csv", "layout": "layout.csv"}, found=partial(_found, screen))


def _found(screen: PlateScreen, result: PlatesResult, out: Path) -> list[str]:
    planted = {(gene, feature) for feature, genes in screen.hits.items() for gene in genes}
    called = set(zip(result.hits["treatment"], result.hits["feature"], strict=True))
    return [f"Planted truth found: {len(called & planted)} of {len(planted)} hits, and {len(called - planted)} false."]
