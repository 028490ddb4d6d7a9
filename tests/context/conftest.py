import pytest

from hcs_torch.experiments.context.simulate import ranked_screen


@pytest.fixture(scope="session")
def screen():
    return ranked_screen(genes=600, sets=40)
