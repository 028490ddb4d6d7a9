"""A stand-in for a CUDA device, so that the GPU's branches run where there is none.

Its tensors lie in host memory, but say that they are on ``cuda:0``. It differs from the CPU where a GPU does: it
refuses mixed devices and integer products, adds scattered floats in any order, breaks ties in unstable sorts the other
way, sorts a NaN with its sign bit set first, saturates casts to integers, rounds products differently, and runs out of
memory. It also refuses what CUDA refuses once a user has asked for deterministic algorithms. It counts launches and
synchronising calls by source line. Triton's kernels are off, unless ``kernel_path.py`` turns them on. It says nothing
about a GPU's speed.
"""

import sys
import threading
import time
import weakref
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

CUDA = torch.device("cuda", 0)
PLACE = {"device": CUDA, "is_cuda": True, "is_cpu": False}

TO_HOST = {"item", "tolist", "bool", "int", "float", "index", "format", "repr", "equal", "allclose", "contains"}
SIZED_BY_DATA = {"nonzero", "argwhere", "unique", "unique_consecutive", "masked_select", "bincount", "isin", "histc"}
CHECKED = {"cholesky", "cholesky_inverse", "solve", "inv", "eigh", "eigvalsh", "svd", "svdvals", "lstsq", "pinv"}
TAKES_NUMBERS = {"arange", "linspace", "full", "zeros", "ones", "empty", "view", "reshape", "topk", "narrow", "expand"}
PRODUCTS = {"matmul", "mm", "bmm", "mv", "dot", "addmm", "baddbmm", "einsum", "linear", "conv1d", "conv2d"}
SCATTERS = {"index_add", "index_copy", "index_reduce", "scatter", "scatter_add", "scatter_reduce"}
SHAPE_ONLY = {"view_as", "expand_as", "reshape_as"}
RADIX_SORT_FROM = 129  # values in a row; that sort goes by the bits of a NaN (pytorch/pytorch#190781)


def _storage(tensor):
    return (tensor if tensor.layout == torch.strided else tensor.values()).untyped_storage()


def _on_gpu(value):
    return isinstance(value, torch.Tensor) and not value.is_mkldnn and hasattr(_storage(value), "on_gpu")


def _leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return _leaves((value.start, value.stop)) if isinstance(value, slice) else [value]


def _is_mask(value):
    return isinstance(value, torch.Tensor) and value.dtype == torch.bool


def _has_no_deterministic_form(name, args, kwargs):
    """As the notes of ``torch.use_deterministic_algorithms`` list them. A sum of prefixes has had one since 2.6."""
    return (
        name in ("histc", "put")
        or (name in ("median", "nanmedian") and (len(args) > 1 or "dim" in kwargs))
        or (name == "bincount" and kwargs.get("weights", (*args, None)[1]) is not None)
        or (name == "scatter_reduce" and "prod" in [x for x in (*args, *kwargs.values()) if isinstance(x, str)])
    )


def _signed_nan(values):
    return values.isnan() & values.signbit()


def _sorted_as_on_cuda(values, dim=-1, descending=False, stable=False):
    """The sorted values and their order."""
    if stable:
        order = values.argsort(dim=dim, descending=descending, stable=True)
    else:
        order = values.shape[dim] - 1 - values.flip(dim).argsort(dim=dim, descending=descending, stable=True)
    if values.is_floating_point() and values.shape[dim] >= RADIX_SORT_FROM and (lowest := _signed_nan(values)).any():
        order = order.gather(dim, (~lowest).gather(dim, order).argsort(dim=dim, descending=descending, stable=True))
    return torch.return_types.sort((values.gather(dim, order), order))


def _top_as_on_cuda(values, k, dim=-1, largest=True, sorted=True):
    """The choice takes every NaN for the largest value, but the chosen are then sorted."""
    chosen, places = values.flip(dim).topk(k, dim, largest)
    chosen, order = _sorted_as_on_cuda(chosen, dim, largest, stable=True)
    return torch.return_types.topk((chosen, values.shape[dim] - 1 - places.gather(dim, order)))


class EmulatedGpu:
    """Inside ``with``, torch has one GPU of ``megabytes``."""

    def __init__(self, megabytes=80_000):
        self.capacity, self.used, self.peak = int(megabytes * 2**20), 0, 0
        self.launches, self.synchronisations = Counter(), Counter()  # by "file:line call"
        self.seconds = 0.0  # of CPU time that the host has spent standing in for the GPU
        self.chance = np.random.default_rng(0)

    def __enter__(self):
        def run(thread, run=threading.Thread.run):
            with _Mode(self):
                run(thread)

        answers = {
            "is_available": True,
            "device_count": 1,
            "get_device_name": "emulated",
            "memory_reserved": 0,
            "memory_allocated": 0,
            **dict.fromkeys(["init", "synchronize", "reset_peak_memory_stats"]),
        }
        functions = {name: lambda *_, answer=answer: answer for name, answer in answers.items()}
        functions |= {"mem_get_info": self.memory, "max_memory_allocated": lambda device: self.peak}
        with ExitStack() as stack:
            stack.enter_context(patch.multiple(torch.cuda, **functions))
            stack.enter_context(patch("hcs_torch.kernels._triton_runs", lambda: False))
            stack.enter_context(patch.object(threading.Thread, "run", run))  # a mode holds for one thread
            stack.enter_context(_Mode(self))
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self.stack.close()

    def memory(self, device=None):
        return self.capacity - self.used, self.capacity

    def place(self, result):
        """Put the tensors of ``result`` on the GPU; say whether any is new there."""
        fresh = [leaf for leaf in _leaves(result) if isinstance(leaf, torch.Tensor) and not _on_gpu(leaf)]
        for storage in map(_storage, fresh):
            if self.used + storage.nbytes() > self.capacity:
                raise torch.OutOfMemoryError("CUDA out of memory")
            storage.on_gpu = True
            self.take(storage.nbytes())
            weakref.finalize(storage, self.take, -storage.nbytes())
        return bool(fresh)

    def take(self, size):
        self.used += size
        self.peak = max(self.peak, self.used)

    def count(self, counter, name):
        frame = sys._getframe()
        while frame.f_back and (frame.f_globals is globals() or frame.f_globals["__name__"].split(".")[0] == "torch"):
            frame = frame.f_back
        counter[f"{frame.f_globals['__name__']}:{frame.f_lineno} {name}"] += 1


class _Mode(TorchFunctionMode):
    def __init__(self, gpu):
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, called = dict(kwargs or {}), function.__name__
        if called == "__get__":
            attribute = getattr(function.__self__, "__name__", "")
            return PLACE[attribute] if attribute in PLACE and _on_gpu(args[0]) else function(*args)
        if called in ("to", "cpu", "cuda", "type_as", "tensor", "as_tensor", "asarray"):
            return self.move(function, args, kwargs)
        started, leaves = time.thread_time(), _leaves([*args, *kwargs.values()])
        target = torch.device(kwargs["device"]).type if kwargs.get("device") is not None else None
        if target != "cuda" and not any(map(_on_gpu, leaves)):
            return function(*args, **kwargs)
        try:
            return self.launch(function, args, kwargs, leaves, target)
        finally:
            self.gpu.seconds += time.thread_time() - started

    def launch(self, function, args, kwargs, leaves, target):
        """A call with a tensor on the GPU, or for one."""
        called = function.__name__
        name = called.strip("_").removeprefix("linalg_")
        if target:
            kwargs["device"] = "cpu"
        if self.check(name, called, args, kwargs, leaves):
            self.gpu.count(self.gpu.synchronisations, name)
        result = self.compute(function, name, args, kwargs)
        changes = (called.endswith("_") and called[0] != "_") or called.startswith("__i") or "out" in kwargs
        placed = target != "cpu" and name != "copy" and self.gpu.place(result)
        if (placed or changes or name == "setitem") and "empty" not in name:
            self.gpu.count(self.gpu.launches, name)
        return result

    def move(self, function, args, kwargs):
        """Any copy between the host and the GPU makes the host wait."""
        source, name = args[0], function.__name__
        was = _on_gpu(source)
        places = [x for x in (*args[1:], kwargs.get("device")) if isinstance(x, str | torch.device | torch.Tensor)]
        goes = name == "cuda" or (was and name != "cpu")
        for place in places:
            goes = _on_gpu(place) if isinstance(place, torch.Tensor) else torch.device(place).type == "cuda"
        if not was and not goes:
            return function(*args, **kwargs)
        kwargs |= {"device": "cpu"} if "device" in kwargs else {}
        rest = ["cpu" if isinstance(x, str | torch.device) else x for x in args[1:]]
        result = source if name == "cuda" else function(source, *rest, **kwargs)
        if was != goes:
            self.gpu.count(self.gpu.synchronisations, "to the GPU" if goes else "to the host")
            result = result.clone()
        if goes and self.gpu.place(result) and was:
            self.gpu.count(self.gpu.launches, name)
        return result

    def check(self, name, called, args, kwargs, leaves):
        """Refuse what CUDA refuses; say whether the host would wait for the call."""
        on_host = [x for x in leaves if isinstance(x, torch.Tensor) and x.dim() and not _on_gpu(x)]
        if name in ("numpy", "array"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in PRODUCTS and not all(x.is_floating_point() for x in leaves if isinstance(x, torch.Tensor)):
            raise NotImplementedError(f"{name} is not implemented for integers on CUDA")
        if _has_no_deterministic_form(name, args, kwargs):
            raise RuntimeError(f"CUDA's {name} fails under use_deterministic_algorithms; see ops.sort and ops.segments")
        if name in ("quantile", "nanquantile", "msort") and _signed_nan(args[0]).any():
            raise RuntimeError(f"CUDA's {name} is wrong for a NaN whose sign bit is set; use ops.sort")
        if name in ("getitem", "setitem"):
            return self.check_indexing(*args)
        if on_host and name != "copy" and name not in SHAPE_ONLY:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")
        if name == "repeat_interleave":
            return "output_size" not in kwargs and (len(args) == 1 or isinstance(args[1], torch.Tensor))
        return (
            (name in TO_HOST and called not in ("bool", "int", "float"))
            or name in SIZED_BY_DATA | CHECKED
            or name.startswith("to_sparse")
            or name == "new_tensor"
            or (name == "copy" and bool(on_host))
            or (name == "where" and len(args) == 1)
            or (name == "segment_reduce" and not kwargs.get("unsafe"))
            or (name in TAKES_NUMBERS and any(map(_on_gpu, _leaves(args[name != "arange" :]))))
            or (name in ("masked_fill", "index_fill") and _on_gpu(args[-1]))
        )

    def check_indexing(self, tensor, index, value=None):
        parts = index if isinstance(index, tuple) else (index,)
        arrays = [part for part in parts if isinstance(part, list | np.ndarray) or getattr(part, "ndim", 0)]
        crosses = isinstance(value, torch.Tensor) and _on_gpu(value) != _on_gpu(tensor)
        if (not _on_gpu(tensor) and any(map(_on_gpu, arrays))) or (crosses and arrays and value.dim()):
            raise RuntimeError("indexing: expected all tensors to be on the same device, but found cuda:0 and cpu")
        if isinstance(value, int | float) and arrays:  # a number becomes a tensor on the host, unless it fills a mask
            return not (len(arrays) == 1 and _is_mask(arrays[0]) and _on_gpu(arrays[0]))
        numbers = any(_on_gpu(leaf) and not leaf.dim() for leaf in _leaves(parts))
        return crosses or numbers or any(_is_mask(part) or not _on_gpu(part) for part in arrays)

    def compute(self, function, name, args, kwargs):
        """The call, with the freedom that CUDA takes."""
        first = args[0] if args else None
        if name in SCATTERS and len(args) > 3 and isinstance(args[3], torch.Tensor):
            target, dim, index, source, *rest = args
            along = 0 if name.startswith("index") else dim
            order = torch.from_numpy(self.gpu.chance.permutation(index.shape[along]))
            args = (target, dim, index.index_select(along, order), source.index_select(dim, order), *rest)
        elif function.__name__ in ("int", "long") and first.is_floating_point():
            whole = function(*args, **kwargs)  # the CPU turns whatever is out of range into the lowest integer
            return whole.masked_fill_(first >= float(torch.iinfo(whole.dtype).max), torch.iinfo(whole.dtype).max)
        elif name == function.__name__ == "cumsum" and first.is_floating_point() and first.numel() in first.shape:
            # One long scan is shared among thread blocks, whose sums meet in any order.
            head = torch.from_numpy(np.arange(first.numel()) <= self.gpu.chance.integers(first.numel() + 1))
            early = first.where(head.view_as(first), 0)
            if "out" not in kwargs:
                return function(early, *args[1:], **kwargs) + function(
                    first.where(~head.view_as(first), 0), *args[1:], **kwargs
                )
        elif name in ("sort", "argsort") and first.dim():
            found = _sorted_as_on_cuda(*args, **kwargs)
            return found.indices if name == "argsort" else found
        elif name == "topk" and first.dim():
            return _top_as_on_cuda(*args, **kwargs)
        elif name in PRODUCTS and getattr(first, "dtype", None) == torch.float32 and function.__name__[-2:] != "m_":
            out = kwargs.pop("out", None)
            result = function(*(x.double() if isinstance(x, torch.Tensor) else x for x in args), **kwargs)
            return result.float() if out is None else out.copy_(result)
        return function(*args, **kwargs)
