"""The demo of ``profiles``: one table with a row a well, as pycytominer writes it."""

from functools import partial
from pathlib import Path

from hcs_torch.experiments.profiles.method.result import ProfilesResult
from hcs_torch.experiments.profiles.simulate import profile_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate a Cell Painting screen, and save it in ``folder``."""
    screen = profile_screen(seed=config.seed)
    write_table(screen.wells.round(3), folder / "wells.csv")
    return Demo(files={"input": "wells.csv"}, found=partial(_found, screen.active))


def _found(planted: set[str], result: ProfilesResult, out: Path) -> list[str]:
    active = set(result.activity["treatment"][result.activity["active"]])
    right, wrong = len(active & planted), len(active - planted)
    return [f"Planted truth found: {right} of {len(planted)} active treatments ({wrong} false)."]
