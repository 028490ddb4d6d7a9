"""Cutting a batch into blocks that fit the cache (CPU) or the free memory (GPU)."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

import torch

from hcs_torch import progress
from hcs_torch.ops.dispatch import tuned

CPU_BYTES = 24 << 20  # about a last-level cache: large enough that torch's cost per call does not show
GPU_SHARE = 0.25  # of free memory; the rest is for results and for sorting's workspace
GPU_BYTES = 8 << 30  # larger blocks are no faster

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Cap(NamedTuple):
    bytes: float
    share: float


_NO_CAP = _Cap(bytes=math.inf, share=1)
_cap = ContextVar("block_cap", default=_NO_CAP)


def budget(device: torch.device, cpu_bytes: int | None = None) -> int:
    """Bytes that the temporaries of one block may take."""
    room: float = cpu_bytes or CPU_BYTES
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        room = min((torch.cuda.mem_get_info(device)[0] + cached) * GPU_SHARE, GPU_BYTES)
    cap = _cap.get()
    return max(int(min(room, cap.bytes) * cap.share), 1)


@contextmanager
def capped(megabytes: float | None, share: float = 1) -> Iterator[None]:
    """Inside the block, :func:`budget` gives at most ``megabytes``, and only a ``share`` of what it would.

    That holds for this thread, and for the workers of any :func:`thread_pool` that it opens.

    >>> with capped(1, share=0.5):
    ...     budget(torch.device("cpu"))
    524288
    """
    token = _cap.set(_Cap(bytes=math.inf if megabytes is None else megabytes * (1 << 20), share=share))
    try:
        yield
    finally:
        _cap.reset(token)


def thread_pool(threads: int) -> ThreadPoolExecutor:
    """A pool whose workers keep to this thread's cap on blocks."""
    return ThreadPoolExecutor(threads, initializer=_cap.set, initargs=(_cap.get(),))


def split(count: int, bytes_each: int, room: int, multiple: int = 1) -> list[slice]:
    """Cut ``count`` items into even blocks of at most ``room`` bytes, a ``multiple`` of them if there are enough.

    >>> split(10, bytes_each=4, room=20)
    [slice(0, 5, None), slice(5, 10, None)]
    """
    blocks = -(-count // max(room // max(bytes_each, 1), 1))
    blocks = min(-(-blocks // multiple) * multiple, count)
    return [slice(count * block // blocks, count * (block + 1) // blocks) for block in range(blocks)]


def workers(device: torch.device) -> int:
    """How many blocks run at once."""
    return tuned(device, cpu=torch.get_num_threads(), gpu=1)


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> list[Result]:
    """Map ``work`` over ``items``; on the CPU, each of torch's threads takes whole items.

    That scales where torch's own threading does not: in sorts, batched Cholesky and short passes.
    """
    threads = min(workers(device), len(items))
    if threads < 2:
        return [work(item) for item in items]
    # A worker may write into the caller's tensors only in the caller's mode.
    in_callers_mode = torch.inference_mode(torch.is_inference_mode_enabled())(work)
    with _sharing_threads(threads) as pool:
        return list(pool.map(in_callers_mode, items))


def in_blocks(
    work: Callable[[slice], Result],
    count: int,
    bytes_each: int,
    device: torch.device,
    title: str,
    cpu_bytes: int | None = None,
) -> list[Result]:
    """Call ``work`` on blocks of ``count`` items, each of which needs ``bytes_each`` of temporaries."""
    with progress.task(title, count) as advance:

        def step(block: slice) -> Result:
            result = work(block)
            advance(block.stop - block.start)
            return result

        return parallel_map(step, split(count, bytes_each, budget(device, cpu_bytes)), device)


@contextmanager
def _sharing_threads(threads: int) -> Iterator[ThreadPoolExecutor]:
    before = torch.get_num_threads()
    torch.set_num_threads(before // threads)  # new threads start with this count
    pool = thread_pool(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
