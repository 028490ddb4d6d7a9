"""How often phenotypes waits for the GPU, and whether it calls the same hits there."""

import numpy as np
import pandas as pd
import torch

from benchmarks.phenotypes.screen import write
from hcs_torch import phenotypes
from hcs_torch.experiments.phenotypes.simulate import cell_screen
from hcs_torch.ops.density import mixture
from hcs_torch.ops.density.svm import fit_one_class
from tests.gpu.emulator import EmulatedGpu

SOLVERS = (
    "hcs_torch.ops.density.mixture",
    "hcs_torch.ops.density.svm",
    "hcs_torch.ops.density.box_qp",
)  # these wait in each iteration


def test_waits_do_not_grow_with_cells_features_or_treatments():
    def waits(**design):
        screen = cell_screen(**design, control_wells=5, wells=2, phenotypes=3)
        with EmulatedGpu() as gpu:
            phenotypes(screen.cells()[0], screen.layout, device="cuda", max_clusters=4, starts=1, progress=False)
        return sum(count for line, count in gpu.synchronisations.items() if not line.startswith(SOLVERS))

    assert waits(cells=450, features=24, treatments=11) <= waits(cells=300, features=8, treatments=7) < 150


def test_an_em_step_costs_the_same_for_any_number_of_models(monkeypatch):
    monkeypatch.setattr(mixture, "MOST_ITERATIONS", 1)
    monkeypatch.setattr(mixture, "HORIZON", 1e9)  # a step after which models leave has two transfers more

    def costs(sizes, starts):
        with EmulatedGpu() as gpu:
            x = torch.tensor(np.random.default_rng(0).standard_normal((300, 3), np.float32), device="cuda")
            mixture.fit_mixtures(x, sizes, starts, 0.01)
        return gpu.launches.total(), gpu.synchronisations.total()

    (launches, waits), (more_launches, more_waits) = costs([11, 12], 2), costs(range(1, 13), 5)
    assert more_waits == waits
    assert more_launches <= launches + 12  # each size's seeds are copied once


def test_folds_share_the_svms_steps():
    def waits(folds):
        with EmulatedGpu() as gpu:
            x = torch.tensor(np.random.default_rng(0).standard_normal((1, 400, 10), np.float32), device="cuda")
            fit_one_class(x.expand(folds, -1, -1), torch.ones(folds, 400, dtype=torch.bool, device="cuda"))
        return gpu.synchronisations.total()

    assert waits(8) == waits(1) < 60


def test_ties_and_missing_values_give_the_same_hits_on_every_device(device, tmp_path):
    settings = write(tmp_path, 0.1) | {"max_clusters": 6, "starts": 1, "progress": False}
    here, there = phenotypes(**settings, device="cpu"), phenotypes(**settings, device=device, block_mb=8)
    pd.testing.assert_frame_equal(here.wells[["outside", "hit"]], there.wells[["outside", "hit"]])
    pd.testing.assert_frame_equal(here.edges, there.edges, atol=0.01)
