from functools import partial

import pytest

from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import pooled_screen


@pytest.fixture(scope="session")
def screen():
    return pooled_screen(genes=150, guides=4, hits=0.08, effect=2.5, controls=40, contrasts=2)


@pytest.fixture
def counts(screen):
    """One contrast, without control guides."""
    return screen.counts.iloc[:600, :6].copy()


@pytest.fixture(scope="session")
def quick():
    return partial(hitselect, draws=1024, baselines=False, device="cpu")
