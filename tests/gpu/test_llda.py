"""Labeled LDA on the emulated GPU."""

import numpy as np
import pandas as pd

from benchmarks.llda.quality import weak_panel
from benchmarks.llda.screen import write
from hcs_torch import llda
from hcs_torch.experiments.llda.simulate import compendium
from tests.gpu.emulator import EmulatedGpu


def waits(restarts=1, topics=(3,), **size):
    truth = compendium(**{"mechanisms": 3, "drugs": 2, "genes": 300, **size})
    settings = {
        "topics": topics,
        "start": "seeded",
        "restarts": restarts,
        "iterations": 30,
        "tolerance": 0,
        "device": "cuda",
    }
    with EmulatedGpu() as gpu:
        llda(truth.scores, truth.annotations, **settings)
    return gpu.synchronisations.total()


def test_synchronisations_do_not_grow_with_genes_or_experiments():
    assert waits(genes=3000, drugs=12) <= waits()


def test_nor_with_starts():
    assert waits(restarts=12) <= waits(restarts=2)


def test_ties_gaps_and_focused_panels_give_the_same_hits_and_topics_on_both_devices(tmp_path, device):
    for scores in (write(tmp_path, 0.2)["input"], weak_panel("gamma", 5, 0.3, seed=0)[0].round()):
        found, wanted = (llda(scores, topics=4, restarts=2, device=one) for one in (device, "cpu"))
        pd.testing.assert_frame_equal(found.hits, wanted.hits)
        pd.testing.assert_frame_equal(found.experiments, wanted.experiments, atol=1e-3)


def test_gaps_from_zero_over_zero_change_no_hit(device):
    scores = compendium(mechanisms=3, drugs=2, genes=400).scores
    scores = scores.mask(np.random.default_rng(0).random(scores.shape) < 0.15, np.copysign(np.nan, -1))
    found, wanted = (llda(scores, topics=3, restarts=1, device=one).hits for one in (device, "cpu"))
    assert len(wanted)
    pd.testing.assert_frame_equal(found, wanted)
