import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.profiles.calibration import CALIBRATION
from hcs_torch.cellular.patches import DEEPEST, IN_PATCH, patch_effects
from hcs_torch.ledger import Ledger
from hcs_torch.tables.wells import well_names

ROW, COLUMN = (axis + 1 for axis in np.divmod(np.arange(96), 12))
PATCH = 15 * np.exp(-((ROW - 6) ** 2 + (COLUMN - 9) ** 2) / 4)
NOISE = np.random.default_rng(0).standard_normal(96)


def effects_on(values, compound, ledger, device="cpu"):
    about = {"plate": "P1", "well": well_names(ROW, COLUMN), "row": ROW, "column": COLUMN, "role": "sample"}
    observed = torch.tensor(values[None], dtype=torch.float32, device=device)
    return patch_effects(observed, observed * 0, pd.DataFrame(about).assign(compound=compound), ledger)[0].cpu().numpy()


def test_a_patch_is_what_the_neighbours_account_for_and_a_lone_hit_stays(device):
    values, ledger = NOISE + PATCH + 20 * (np.arange(96) == 14), Ledger()
    steps = np.maximum(abs(ROW[:, None] - ROW), abs(COLUMN[:, None] - COLUMN))
    local = np.array([np.median(values[beside]) for beside in steps == 1])
    in_patch = abs(local) > IN_PATCH * 1.4826 * np.median(abs(values))
    found = effects_on(values, np.arange(96), ledger, device)
    np.testing.assert_allclose(found, in_patch * local * (values / local).clip(0, DEEPEST), atol=1e-4)
    assert np.flatnonzero(abs(values - found) > 5).tolist() == [14]
    assert "F09" in ledger.notes[0] or "E09" in ledger.notes[0]


@pytest.mark.parametrize(
    ("effect", "compound"),
    [
        (PATCH, np.where(PATCH > 1, 96, np.arange(96))),  # the replicates of one compound
        (np.random.default_rng(1).choice([0, 10], 96), np.arange(96)),  # many hits, at random
    ],
)
def test_hits_are_no_patch(effect, compound):
    assert abs(effects_on(NOISE + effect, compound, Ledger())[effect > 5]).max() < 1


@pytest.mark.parametrize("seed", [50449, 50450, 50453])
def test_uneven_columns_are_removed_although_the_controls_have_columns_of_their_own(seed):
    trial = CALIBRATION.scenarios["controls in columns that differ"].run(seed, True)
    assert (trial.false_share() < 0.1, trial.power() > 0.9) == (True, True)
