"""Running an experiment as on an H100: through the CUDA branches and the Triton kernels together.

Without a GPU, that is the emulator with the kernels in Triton's interpreter. Triton reads that switch when it is
imported, so the run has a process of its own.
"""

import importlib
import os
import pkgutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from multiprocessing import get_context
from unittest.mock import patch

import torch

import hcs_torch
from hcs_torch import kernels
from hcs_torch.ops.pooled import pairwise
from hcs_torch.ops.signatures import distance
from tests.gpu.emulator import EmulatedGpu

KERNELS = [module.name for module in pkgutil.iter_modules(kernels.__path__)]


def process():
    """An executor for :func:`run`."""
    return ProcessPoolExecutor(1, get_context("spawn"), _prepare)


def _prepare():
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
    distance.FUSED_HITS = pairwise.DOUBLE_PAIRS = 0  # below these sizes, a kernel would not repay its compiling


def run(experiment, settings):
    """The tables of ``experiment`` on the GPU, and how often each module of ``kernels/`` launched a kernel."""
    launches = Counter()
    with ExitStack() as stack:
        emulated = "TRITON_INTERPRET" in os.environ
        for module in (importlib.import_module(f"{kernels.__name__}.{name}") for name in KERNELS):
            for name in [name for name in vars(module) if name.endswith("_kernel")]:
                stack.enter_context(patch.object(module, name, _Counted(getattr(module, name), launches, emulated)))
        if emulated:
            stack.enter_context(EmulatedGpu())
            stack.enter_context(patch.object(kernels, "_triton_runs", lambda: True))
        result = getattr(hcs_torch, experiment)(**settings, device="cuda", progress=False)
    assert result.ledger.device.startswith("cuda")
    return result.tables(), launches


class _Counted:
    """A kernel that counts its launches, and refuses a tensor on the host as a GPU does."""

    def __init__(self, kernel, launches, emulated):
        self.kernel, self.launches, self.emulated = kernel, launches, emulated
        self.module = kernel.fn.__module__.rpartition(".")[2]

    def __getitem__(self, grid):
        def launch(*arguments, **options):
            assert all(part.is_cuda for part in arguments if isinstance(part, torch.Tensor)), self.module
            # The interpreter works on the tensors' memory, which the emulator keeps on the host.
            with torch._C.DisableTorchFunction() if self.emulated else nullcontext():
                self.kernel[grid](*arguments, **options)
            self.launches[self.module] += 1

        return launch
