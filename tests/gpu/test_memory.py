import sys

import numpy as np
import pandas as pd
import pytest
import torch

import hcs_torch
from hcs_torch import InputError, kernels
from hcs_torch.experiments import HitselectConfig, MramConfig
from hcs_torch.experiments.mram.simulate import arrayed_screen
from hcs_torch.ops import blocks
from hcs_torch.ops.device import full_precision
from tests.gpu.emulator import EmulatedGpu


def run(gpu, **settings):
    with gpu:
        return hcs_torch.hitselect(**settings)


@pytest.fixture(scope="module")
def roomy():
    gpu = EmulatedGpu()
    return run(gpu), gpu.peak / 2**20


def test_auto_takes_the_gpu_and_says_so(roomy):
    assert roomy[0].ledger.device == "cuda (emulated)"


def test_blocks_follow_the_free_memory(roomy):
    result = run(EmulatedGpu(megabytes=roomy[1] / 3))
    assert result.ledger.notes == roomy[0].ledger.notes
    pd.testing.assert_frame_equal(result.genes, roomy[0].genes)


def test_the_cap_lowers_the_peak(roomy):
    run(gpu := EmulatedGpu(), block_mb=4)
    assert gpu.peak / 2**20 < roomy[1] / 3


def test_a_full_gpu_is_tried_again_with_smaller_blocks(roomy, tmp_path):
    gpu = EmulatedGpu(megabytes=roomy[1] / 3)
    gpu.memory = lambda device: (1 << 30, 1 << 30)  # as if another job took it right after we asked
    result = run(gpu, out=tmp_path / "out")
    pd.testing.assert_frame_equal(result.genes, roomy[0].genes)
    assert "smaller blocks" in result.ledger.notes[0]
    assert result.ledger.left_out == roomy[0].ledger.left_out


def test_a_second_attempt_has_the_genes_that_a_generator_gave(monkeypatch):
    screen = arrayed_screen(genes=56, reagents=3, features=3, times=1, plate_size=96, known=6, effect=3)
    errors = [torch.OutOfMemoryError("CUDA out of memory")]

    def full_once(*arguments, analyse=MramConfig.analyse):
        outcome = analyse(*arguments)
        if errors:
            raise errors.pop()
        return outcome

    monkeypatch.setattr(MramConfig, "analyse", full_once)
    settings = {"draws": 100, "evaluate": False, "lambdas": [0.01], "folds": 2, "device": "cpu"}
    known = screen.training["pathway"]
    found, expected = (hcs_torch.mram(screen.wells, screen.layout, {"a": x}, **settings) for x in (iter(known), known))
    pd.testing.assert_frame_equal(found.genes, expected.genes)


def test_a_gpu_too_small_for_the_data_names_the_remedy(tmp_path):
    with pytest.raises(InputError, match="set device=cpu"):
        run(EmulatedGpu(megabytes=0.01), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("library", [np, torch])
def test_a_full_host_is_one_message(monkeypatch, library):
    monkeypatch.setattr(HitselectConfig, "analyse", lambda *_: library.empty(1 << 55))
    with pytest.raises(InputError, match="this machine ran out of memory"):
        hcs_torch.hitselect(device="cpu")
    assert blocks.budget(torch.device("cpu")) == blocks.CPU_BYTES


def test_an_absent_gpu_is_an_error():
    with pytest.raises(InputError, match="device=cuda:99"):
        hcs_torch.hitselect(device="cuda:99")


def test_without_triton_the_torch_forms_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton.runtime", None)
    assert not kernels._triton_runs.__wrapped__()


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_tf32_and_bfloat16_are_off_inside_a_run_and_back_afterwards(request, precision):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(precision)
    with full_precision():
        assert not torch.backends.cuda.matmul.allow_tf32
        assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
    assert torch.get_float32_matmul_precision() == precision
