from functools import partial

import numpy as np
import pandas as pd
import pytest

from hcs_torch import phenotypes
from hcs_torch.experiments.phenotypes.simulate import cell_screen


@pytest.fixture(scope="session")
def screen():
    design = {"treatments": 16, "wells": 2, "control_wells": 8, "cells": 300, "features": 24, "phenotypes": 4}
    return cell_screen(**design, replicates=2, bad_features=3, bad_wells=1)


@pytest.fixture(scope="session")
def drawn(screen):
    return screen.cells()


@pytest.fixture(scope="session")
def result(screen, drawn, tmp_path_factory):
    """A whole run; its folder is `result.folder`."""
    folder = tmp_path_factory.mktemp("run")
    found = phenotypes(drawn[0], screen.layout, max_clusters=8, starts=2, out=folder, device="cpu")
    found.folder = folder
    return found


@pytest.fixture
def plate():
    """Three control wells and three treated ones, half of whose cells are larger."""
    rng, well = np.random.default_rng(0), np.arange(6).repeat(60)
    about = {
        "plate": "P1",
        "well": [f"C{number + 1:02}" for number in well],
        "treatment": np.where(well < 3, "DMSO", "drug"),
    }
    values = 20 + rng.standard_normal((len(well), 6))
    values[(well >= 3) & (np.arange(len(well)) % 2 == 0)] += 6
    return pd.DataFrame(about).join(pd.DataFrame(values.round(2), columns=[f"size {at}" for at in range(6)]))


@pytest.fixture
def run():
    return partial(phenotypes, device="cpu")


@pytest.fixture
def left_out():
    return lambda result, words: [
        item for entry in result.ledger.left_out if words in entry.reason for item in entry.items
    ]
