"""The checks at the public boundary. The ops behind it trust their callers."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
import torch
from torch import Tensor

from hcs_torch.errors import InputError, suggest


class Tensors:
    """Checks the tensors of one call: each by itself, and that all agree on the device and on the length of each axis.

    Axes are named in a string. Each tensor comes back detached, and may share its memory with the caller's.

    >>> given = Tensors()
    >>> given.reals("values", torch.ones(2, 3, dtype=torch.bfloat16), "samples genes").dtype
    torch.float32
    >>> given.flags("hit", torch.ones(4), "genes")
    Traceback (most recent call last):
    hcs_torch.errors.InputError: hit has 4 genes, but values has 3
    """

    def __init__(self) -> None:
        self._lengths: dict[str, tuple[str, int]] = {}  # by axis: the first tensor that had it, and its length there
        self._first: tuple[str, torch.device] | None = None

    def reals(
        self, name: str, given: object, axes: str, *, missing: bool = False, least: float | None = None
    ) -> Tensor:
        """Finite numbers, and NaN if some may be ``missing``. Narrow floats become float32, and integers float64."""
        values = self._shaped(name, given, axes)
        if values.dtype != torch.float64:
            values = values.float() if values.is_floating_point() else values.double()
        if bool((values.isinf() if missing else ~values.isfinite()).any()):
            raise InputError(f"{name} holds infinite values" if missing else f"{name} holds NaN or infinite values")
        return _at_least(name, values, least)

    def integers(self, name: str, given: object, axes: str, *, least: int | None = 0) -> Tensor:
        """Whole numbers, as int64."""
        values = self._shaped(name, given, axes)
        if values.is_floating_point():
            raise InputError(f"{name} must hold integers, not {values.dtype}")
        return _at_least(name, values.long(), least)

    def flags(self, name: str, given: object, axes: str) -> Tensor:
        """Booleans, or zeros and ones."""
        values = self._shaped(name, given, axes)
        if values.dtype != torch.bool and bool(((values != 0) & (values != 1)).any()):
            raise InputError(f"{name} must hold only True and False, or 1 and 0")
        return values.bool()

    def _shaped(self, name: str, given: object, axes: str) -> Tensor:
        values, names = _dense_tensor(name, given), axes.split()
        if values.dim() != len(names):
            raise InputError(f"{name} must have the shape ({', '.join(names)}), not {tuple(values.shape)}")
        self._first = first, device = self._first or (name, values.device)
        if values.device != device:
            raise InputError(f"{name} is on {values.device}, but {first} is on {device}")
        for axis, length in zip(names, values.shape, strict=True):
            first, expected = self._lengths.setdefault(axis, (name, length))
            if not length or length != expected:
                raise InputError(f"{name} has {length:,} {axis}" + (f", but {first} has {expected:,}" * bool(length)))
        return values.detach()


def _dense_tensor(name: str, given: object) -> Tensor:
    if not isinstance(given, Tensor):
        raise InputError(f"{name} must be a tensor, not {type(given).__name__}; torch.as_tensor makes one")
    if given.layout != torch.strided or given.is_complex():
        raise InputError(f"{name} must be a dense tensor of real numbers")
    if given.device.type not in ("cpu", "cuda"):  # others lack float64, which ranks and sums need
        raise InputError(f"{name} is on {given.device}; move it to the CPU or to a CUDA device")
    return given


def _at_least(name: str, values: Tensor, least: float | None) -> Tensor:
    if least is not None and bool((values < least).any()):
        raise InputError(f"{name} holds values below {least:g}")
    return values


def whole_number(name: str, given: object, least: int, most: float = math.inf) -> int:
    """``given``, if it is a whole number from ``least`` to ``most``."""
    if isinstance(given, bool) or not isinstance(given, Integral) or not least <= int(given) <= most:
        limits = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {limits}, not {given!r}")
    return int(given)


def positive_number(name: str, given: object, below: float = math.inf, *, or_zero: bool = False) -> float:
    """``given``, if it lies above 0 and ``below`` the limit."""
    number = float(given) if isinstance(given, Real) and not isinstance(given, bool) else math.nan
    if not (0 < number < below or (or_zero and number == 0)):
        limits = ("of 0 or more" if or_zero else "above 0") + ("" if below == math.inf else f" and below {below:g}")
        raise InputError(f"{name} must be a number {limits}, not {given!r}")
    return number


def one_of(name: str, given: object, choices: Collection[str]) -> None:
    """Refuse ``given`` unless it is one of the ``choices``."""
    if not isinstance(given, str) or given not in choices:
        raise InputError(f"{name} cannot be {given!r}; {suggest(str(given), choices)}")


def shuffled_places(count: int, seed: int, device: torch.device) -> Tensor:
    """The numbers below ``count`` in the order that a ``seed`` stands for, which is the same on every device."""
    return torch.tensor(np.random.default_rng(seed).permutation(count), device=device)
