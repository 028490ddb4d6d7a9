import numpy as np
import pytest

from hcs_torch.experiments.count.simulate import random_library


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def library(random):
    return random_library(10, random)
