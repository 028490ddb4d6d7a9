"""The host waits for the GPU no more often in a larger screen."""

import pytest

from hcs_torch import plates
from hcs_torch.experiments.plates.simulate import plate_screen
from tests.gpu.emulator import EmulatedGpu


def waits(**size):
    wells = plate_screen(**{"genes": 56, "plate_size": 96, "hits": 3} | size).wells
    with EmulatedGpu() as gpu:
        plates(wells, transcripts={"one": "ACGGTCATTGACC" * 9}, device="cuda")
    return gpu.synchronisations.total()


@pytest.mark.parametrize("larger", [{"genes": 300}, {"features": 12}])
def test_synchronisations_do_not_grow(larger):
    assert waits(**larger) <= waits() + 4
