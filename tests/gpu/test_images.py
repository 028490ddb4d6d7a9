"""How often measuring waits for the GPU."""

import numpy as np
import torch

from hcs_torch.experiments.images.method import features, plate
from hcs_torch.experiments.images.method.field import Channels, segment
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.experiments.images.simulate import draw_field
from tests.gpu.emulator import EmulatedGpu


def test_a_batch_costs_the_same_for_any_number_of_fields_and_cells():
    raw, channels = draw_field(np.random.default_rng(0), 128)[0], Channels(("DAPI", "Golgi"), (1,))
    glances = [plate.glance(raw, None)]
    settings = plate.first_settings(glances, None)
    field = segment(settings.correct(raw), None, channels, settings.diameter, settings.grey_levels, ImagesOptions())
    plate.settle(settings, glances, [plate.survey(field, settings, channels, True)], False)

    def costs(count):
        with EmulatedGpu() as gpu:
            features.as_rows(features.measure([field] * count, settings, channels, torch.device("cuda")))
        return gpu.launches.total(), gpu.synchronisations.total()

    launches, waits = costs(2)
    assert costs(12) == (launches, waits)
    assert waits < 80
