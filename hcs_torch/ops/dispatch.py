"""The one place where an op takes another way on the CPU. Triton's kernels have theirs in :mod:`hcs_torch.kernels`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def on_cpu(cpu_form: Callable[..., Any]) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Let ``cpu_form`` stand in for the decorated general form where the first tensor argument is on the CPU.

    It takes the same arguments, and returns None for those that it cannot take or would gain nothing on. The general
    form is right on every device, and stays at ``__wrapped__``.

    >>> @on_cpu(lambda values: "NumPy's" if len(values) > 1 else None)
    ... def which(values):
    ...     return "torch's"
    >>> which(torch.ones(2)), which(torch.ones(1))
    ("NumPy's", "torch's")
    """

    def decorate(general_form: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @wraps(general_form)
        def dispatch(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            first = next(part for part in (*arguments, *keywords.values()) if isinstance(part, torch.Tensor))
            if first.is_cpu and (result := cpu_form(*arguments, **keywords)) is not None:
                return result
            return general_form(*arguments, **keywords)

        return dispatch

    return decorate


def tuned(device: torch.device, *, cpu: Result, gpu: Result) -> Result:
    """A size or a threshold that is best set differently for the two kinds of ``device``."""
    return cpu if device.type == "cpu" else gpu
