import pytest

from hcs_torch import llda
from hcs_torch.experiments.llda.simulate import compendium


@pytest.fixture(scope="session")
def truth():
    return compendium(mechanisms=3, drugs=2, genes=600)


@pytest.fixture(scope="session")
def fit():
    """A quick fit of the planted number of topics."""
    return lambda *inputs, **settings: llda(*inputs, **{"topics": 3, **settings})


@pytest.fixture(scope="session")
def result(truth, fit):
    return fit(truth.scores, truth.annotations)
