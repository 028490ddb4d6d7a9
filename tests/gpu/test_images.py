"""How often segmenting and measuring wait for the GPU."""

import numpy as np
import torch

from hcs_torch.experiments.images.method import features, plate
from hcs_torch.experiments.images.method.field import Channels
from hcs_torch.experiments.images.method.segmenter import Segmenter
from hcs_torch.experiments.images.read.weights import read_network
from hcs_torch.experiments.images.simulate import draw_field
from tests.gpu.emulator import CUDA, EmulatedGpu


def test_a_batch_costs_the_same_for_any_number_of_fields_and_cells():
    raw, channels = draw_field(np.random.default_rng(0), 128)[0], Channels(("DAPI", "Golgi"), (1,))
    glances = [plate.glance(raw)]
    settings = plate.first_settings(glances)
    settings.diameter, settings.brightness = 14, 800
    field = Segmenter(settings, channels, read_network(), by_centre=False, device=torch.device("cpu"))([raw], [None])
    plate.settle(settings, glances, [plate.survey(field, settings, channels, True)], False)

    def costs(count):
        with EmulatedGpu() as gpu:
            segment = Segmenter(settings, channels, read_network(device=CUDA), by_centre=False, device=CUDA)
            gpu.synchronisations.clear()
            rows = features.as_rows(segment([raw] * count, [None] * count), settings, channels)
        assert len(rows) == count * field.counts[0]
        assert sum(calls for line, calls in gpu.synchronisations.items() if line.endswith("to the host")) == 1
        return gpu.launches.total(), gpu.synchronisations.total()

    launches, waits = costs(2)
    assert costs(12) == (launches, waits)
    assert waits < 120
