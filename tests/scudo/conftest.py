import pytest

from hcs_torch.experiments.scudo.simulate import patients


@pytest.fixture(scope="session")
def cohort():
    return patients(genes=240, train=30, test=12, moved=40, effect=5)


@pytest.fixture(scope="session")
def quick():
    """Settings that leave nothing to search."""
    return {"alpha": 0.05, "n_up": 12, "evaluate": False}
