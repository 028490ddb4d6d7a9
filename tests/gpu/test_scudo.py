"""The host waits for the GPU no more often for more genes, folds or pairs of samples."""

import pytest

from hcs_torch import scudo
from hcs_torch.experiments.scudo.simulate import patients
from tests.gpu.emulator import EmulatedGpu


def waits(settings, folds=3, **size):
    cohort = patients(**{"genes": 200, "train": 24, "test": 6, "moved": 40, "effect": 8} | size)
    with EmulatedGpu() as gpu:
        scudo(cohort.train, cohort.labels, cohort.test, **settings, folds=folds, device="cuda")
    return gpu.synchronisations.total()


@pytest.mark.parametrize("larger", [{"genes": 1500}, {"train": 120, "test": 40}, {"folds": 8}])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.5, "n_up": [5, 10]}])
def test_synchronisations_do_not_grow(settings, larger):
    assert waits(settings, **larger) <= waits(settings)
