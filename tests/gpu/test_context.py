"""The host waits for the GPU no more often for more genes, gene sets, edges or rankings."""

import pytest

from hcs_torch import context
from hcs_torch.experiments.context.simulate import ranked_screen
from tests.gpu.emulator import EmulatedGpu


def waits(genes=400, sets=20, rankings=2, far_end=0):
    screen = ranked_screen(genes)
    screen.genes.loc[screen.genes["rank"] > genes - far_end, "score"] -= 10
    names = screen.genes["gene"].tolist()
    gene_sets = {f"set {number}": names[number : number + (10, 20, 40)[number % 3]] for number in range(sets)}
    tables = {f"screen {number}": screen.genes for number in range(rankings)}
    settings = {"top": 30, "permutations": 100, "stability_runs": 0}
    with EmulatedGpu() as gpu:
        context(tables, gene_sets, screen.networks, allow_for_bias=far_end > 0, device="cuda", **settings)
    return gpu.synchronisations.total()


@pytest.mark.parametrize("larger", [{"genes": 3000}, {"sets": 300}, {"rankings": 6}])
def test_synchronisations_do_not_grow(larger):
    assert waits(**larger) == waits()


def test_nor_do_those_of_the_second_pass_for_a_biased_ranking():
    assert waits() < waits(far_end=80) == waits(far_end=80, sets=40, rankings=4)
