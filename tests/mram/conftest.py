import pytest

from hcs_torch import mram
from hcs_torch.experiments.mram.simulate import arrayed_screen


@pytest.fixture(scope="session")
def screen():
    """Two library plates of 96 wells, twice."""
    return arrayed_screen(genes=56, reagents=3, features=5, times=1, plate_size=96, known=6, effect=3)


@pytest.fixture(scope="module")
def result(screen, device):
    return mram(screen.wells, screen.layout, screen.training, device=device)
