"""Running an analysis on its device, within that device's memory."""

import copy
import re
from collections.abc import Callable

import torch

from hcs_torch.errors import InputError
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import capped
from hcs_torch.ops.device import describe_device, device_for_run, full_precision
from hcs_torch.run.config import Outcome, RunConfig

SHARES = (1, 1 / 16, 1 / 256)  # of the usual block, at each attempt
GPU_FULL = re.compile("out of memory|ALLOC_FAILED")  # torch's allocator, the driver and Triton; cuBLAS and its kin
HOST_FULL = "can't allocate memory"


def on_device(analyse: Callable[[Ledger], Outcome], config: RunConfig, ledger: Ledger) -> Outcome:
    """Call ``analyse`` with a copy of ``ledger``; if the GPU runs out of memory, again with smaller blocks."""
    with device_for_run(config.device, ledger.note) as device, full_precision():
        ledger.device = describe_device(device)
        for share in SHARES:
            with capped(config.block_mb, share):
                if outcome := _unless_gpu_is_full(analyse, copy.deepcopy(ledger)):
                    return outcome
            torch.cuda.empty_cache()  # only here is the traceback gone, with the tensors that it held
            ledger.note("The GPU ran out of memory, so the run began again with smaller blocks; block_mb= spares that.")
    raise InputError(
        f"{ledger.device} ran out of memory even with small blocks; "
        "set device=cpu, or device=cuda:N for a GPU with more free memory"
    )


def _unless_gpu_is_full(analyse: Callable[[Ledger], Outcome], ledger: Ledger) -> Outcome | None:
    try:
        return analyse(ledger)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or HOST_FULL in str(error):
            raise InputError(
                "this machine ran out of memory; give the job more, or fewer threads (OMP_NUM_THREADS)"
            ) from None
        if not GPU_FULL.search(str(error)):
            raise
    return None
