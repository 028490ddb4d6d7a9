"""Whole experiments through the CUDA branches and the Triton kernels together give the CPU's tables."""

import pandas as pd
import pytest
import torch

import hcs_torch
from hcs_torch import kernels
from hcs_torch.experiments.context.simulate import ranked_screen
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.mram.simulate import arrayed_screen
from hcs_torch.experiments.scudo.simulate import patients
from tests.gpu import kernel_path

pytestmark = pytest.mark.gpu_path


def small_mram():
    screen = arrayed_screen(genes=120, features=4, times=1, known=5, plate_size=96)
    inputs = {"input": screen.wells, "layout": screen.layout, "training": screen.training}
    return inputs | {"folds": 3, "lambdas": [0.02, 0.01], "draws": 100}


def small_hitselect():
    screen = pooled_screen(genes=120)
    return {"input": screen.counts, "design": screen.design, "draws": 1024}


def small_scudo():
    cohort = patients(genes=200, train=12, test=4, moved=40)
    return {"input": cohort.train, "labels": cohort.labels, "test": cohort.test, "alpha": 0.5, "n_up": 10, "folds": 2}


def small_context():
    genes = ranked_screen(400).genes
    gene_sets = {f"set {number}": genes["gene"][9 * number :][:20].tolist() for number in range(20)}
    return {"input": genes, "gene_sets": gene_sets, "top": 30, "permutations": 100}


SMALL = {  # the settings, and the kernels that must run
    "mram": (small_mram, {"running_sum", "newton"}),
    "hitselect": (small_hitselect, {"pairwise"}),
    "scudo": (small_scudo, {"signature_distance"}),
    "context": (small_context, set()),
}


@pytest.fixture(scope="module")
def compare():
    """Run an experiment both ways, hold its tables to be the same, and give the GPU's with the kernels that ran."""
    version = tuple(map(int, pytest.importorskip("triton").__version__.split(".")[:2]))
    if torch.cuda.is_available() and not kernels._triton_runs():
        pytest.skip("Triton cannot run on this GPU")
    if not torch.cuda.is_available() and version < (3, 7):
        pytest.skip("the interpreter of Triton 3.6 fails on loops under NumPy 2.4")

    def both_ways(experiment, settings):
        found, launches = process.submit(kernel_path.run, experiment, settings).result()
        wanted = getattr(hcs_torch, experiment)(**settings, device="cpu", progress=False).tables()
        assert found.keys() == wanted.keys()
        for name, table in wanted.items():
            pd.testing.assert_frame_equal(found[name], table, rtol=1e-3, atol=1e-4, obj=name)
            names_and_ranks = table.select_dtypes(exclude="float")
            pd.testing.assert_frame_equal(found[name][names_and_ranks.columns], names_and_ranks, check_exact=True)
        return found, set(launches)

    with kernel_path.process() as process:
        yield both_ways


def test_every_kernel_has_a_case():
    assert set().union(*(needed for _, needed in SMALL.values())) == set(kernel_path.KERNELS)


@pytest.mark.parametrize("experiment", SMALL)
def test_a_small_screen_on_cuda(compare, experiment):
    settings, needed = SMALL[experiment]
    assert compare(experiment, settings())[1] >= needed


def test_mram_on_the_ddr_screen_on_cuda(compare, data):
    """All plates, genes and features. The interpreter takes over a minute for each cross-validated path, so it gets
    two of the four training sets and no leave-one-out; a real GPU gets everything."""
    ddr = data / "arrayed/ddr"
    settings = {"input": ddr / "columbus", "layout": ddr / "layout.csv", "training": ddr / "training_sets.gmt"}
    if not torch.cuda.is_available():
        settings |= {"training_set": ["proteasome", "pol2"], "evaluate": False}
    tables, ran = compare("mram", settings)
    assert ran == {"running_sum", "newton"}
    assert tables["genes"]["gene"].nunique() == 575
    assert tables["genes"]["rank"].min() == 1
