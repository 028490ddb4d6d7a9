"""HiTSelect on the emulated GPU."""

import pandas as pd
import pytest

from benchmarks.hitselect.screen import write
from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from tests.gpu.emulator import EmulatedGpu


def waits(genes=200, contrasts=4, guides=4, **settings):
    screen = pooled_screen(genes=genes, contrasts=contrasts, guides=guides)
    with EmulatedGpu() as gpu:
        hitselect(screen.counts, design=screen.design, device="cuda", draws=1024, **settings)
    return gpu.synchronisations.total()


@pytest.mark.parametrize("variant", ["robust", "program"])
def test_synchronisations_do_not_grow_with_genes_or_contrasts(variant):
    assert waits(genes=1000, contrasts=8, variant=variant) <= waits(variant=variant)


def test_nor_with_the_numbers_of_guides():
    assert waits(guides=(1, 12), baselines=False) <= waits(guides=(3, 4), baselines=False)


def test_ties_and_missing_counts_give_the_same_genes_on_both_devices(tmp_path, device):
    settings = write(tmp_path, 0.04) | {"draws": 1024}
    found, wanted = (hitselect(**settings, device=one).genes for one in (device, "cpu"))
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-3)
