"""Choosing a device that works, and holding it to full precision."""

import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch

from hcs_torch.errors import InputError, counted

CPU = torch.device("cpu")
REMEDIES = {  # by what CUDA says
    "no kernel image|not compatible": "install a build of torch for this GPU's generation from pytorch.org",
    "busy or unavailable": "wait for the job that holds it, or name a free one with device=cuda:N",
    "out of memory": "wait for the jobs that fill it, or name a free one with device=cuda:N",
    "driver": "update the NVIDIA driver, or install a build of torch for an older CUDA from pytorch.org",
}
OTHER_REMEDY = "check the node with nvidia-smi"

_chosen_for_run: ContextVar[tuple[str, torch.device] | None] = ContextVar("chosen_for_run", default=None)
_probing = threading.Lock()  # warnings are caught for the whole process


def choose_device(name: str) -> torch.device:
    """The device called ``name``; for "auto", the first GPU that works, or else the CPU.

    A GPU that was asked for by name, and is absent or does not work, is an error.
    """
    chosen = _chosen_for_run.get()
    return chosen[1] if chosen and chosen[0] == name else _choose(name)[0]


@contextmanager
def device_for_run(name: str, note: Callable[[str], None]) -> Iterator[torch.device]:
    """Choose a device once for all calls of :func:`choose_device` inside the block, as a busy GPU may come free.

    If "auto" passes over a GPU and takes the CPU, ``note`` is told why.
    """
    device, why_cpu = _choose(name)
    if why_cpu:
        note(why_cpu)
    token = _chosen_for_run.set((name, device))
    try:
        yield device
    finally:
        _chosen_for_run.reset(token)


def _choose(name: str) -> tuple[torch.device, str | None]:
    """The device, and why it is the CPU although there is a GPU."""
    if name == "cpu":
        return CPU, None
    # torch reports an old driver or an old GPU by a long warning, and fails only at the first kernel.
    with _probing, warnings.catch_warnings(record=True, action="always") as warned:
        count = max(torch.cuda.device_count(), int(torch.cuda.is_available()))
        faults = [str(warning.message) for warning in warned if "CUDA" in str(warning.message) and not count]
        for device in _candidates(name, count):
            if (fault := _first_kernel_fault(device)) is None:
                return device, None
            faults.append(fault)
    if name == "auto":
        return CPU, f"This run took the CPU, because {_explained(faults[0])}." if faults else None
    if faults:
        raise InputError(f"device={name}, but {_explained(faults[0])}, or set device=cpu")
    raise InputError(
        f"device={name}, but torch {torch.__version__} sees {counted(count, 'GPU')}; "
        "run on a GPU node with a CUDA build of torch, or set device=cpu"
    )


def _candidates(name: str, count: int) -> list[torch.device]:
    """Those of the ``count`` GPUs that ``name`` allows."""
    if name == "auto":
        return [torch.device(f"cuda:{index}" if index else "cuda") for index in range(count)]
    device = torch.device(name)
    return [device] if (device.index or 0) < count else []


def _first_kernel_fault(device: torch.device) -> str | None:
    """What goes wrong when a kernel runs on ``device``, if anything does."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip() or type(error).__name__
    return None


def _explained(fault: str) -> str:
    """The first sentence of torch's message, and the remedy."""
    cause = re.split(r"\n|\. ", fault.strip())[0].rstrip(".")
    remedy = next((remedy for pattern, remedy in REMEDIES.items() if re.search(pattern, fault)), OTHER_REMEDY)
    return f"torch {torch.__version__} cannot use the GPU ({cause}); {remedy}"


def describe_device(device: torch.device) -> str:
    """The device in words."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"cpu ({counted(torch.get_num_threads(), 'thread')})"


class _ExactProducts:
    """TF32 and bfloat16 are switches of the whole process: the first thread in turns them off, the last out back on."""

    def __init__(self) -> None:
        self.lock, self.holders, self.restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        gpu, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
        with self.lock:
            self.holders += 1
            if rounded := {gpu.fp32_precision, cpu.fp32_precision} & {"tf32", "bf16"}:
                for backend in (gpu, cpu):
                    self.restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                self.restore.callback(torch.set_float32_matmul_precision, "medium" if "bf16" in rounded else "high")
                torch.set_float32_matmul_precision("highest")  # sets torch's older switches too, which must agree

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.restore.close()


_exact_products = _ExactProducts()


@contextmanager
def full_precision() -> Iterator[None]:
    """Keep products in float32 inside the block. Some containers, and many notebooks, turn on TF32 or autocast."""
    with _exact_products, ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield
