"""The jobs of ``doses``."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.agreement import Agreement
from benchmarks.job import Answer, Job, Peer, Setting, Work, command

if TYPE_CHECKING:
    from torch import Tensor

DOSES, REPLICATES, NOISE = 9, 2, 6
CURVES, PEER_SHARE = 100_000, 50  # the peer fits one curve in so many


def prepare(setting: Setting, curves: int = CURVES) -> None:
    """A plain table in which 30% of the curves are active."""
    from hcs_torch.experiments.doses.simulate import response_table
    from hcs_torch.io.write import write_table

    random, curves = np.random.default_rng(0), setting.size(curves, tiny=1500)
    table, _ = response_table(curves, DOSES, REPLICATES, random.normal(0, NOISE, (curves, DOSES * REPLICATES)), random)
    write_table(table.round({"dose": 6, "response": 2}), setting.folder / "table.csv")


def _compared(setting: Setting) -> int:
    return setting.size(CURVES, tiny=1500) // PEER_SHARE


def _wells(setting: Setting, curves: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    table = pd.read_csv(setting.folder / "table.csv", nrows=curves and curves * DOSES * REPLICATES)
    dose, response = (table[name].to_numpy(copy=True).reshape(-1, DOSES * REPLICATES) for name in ("dose", "response"))
    return dose, response


def our_fit(setting: Setting) -> Work:
    import torch

    from hcs_torch.functional import dose_response

    dose, response = (torch.from_numpy(part).to(setting.device) for part in _wells(setting))
    return lambda: {"rss": dose_response(dose, response).rss[: _compared(setting)]}


def whole_command(setting: Setting) -> Work:
    import pandas as pd

    run = command(setting, "experiment=doses", f"input={setting.folder / 'table.csv'}", "normalize=none")

    def rss() -> np.ndarray:
        curves = pd.read_csv(setting.folder / "out/curves.csv", usecols=["treatment", "rss"])
        return curves.sort_values("treatment")["rss"].to_numpy()[: _compared(setting)]

    return lambda: run() | {"rss": rss}


def scipy_fit(setting: Setting) -> Work:
    """``curve_fit`` on the log of the EC50, from a start that the data suggest, with the analytic Jacobian."""
    from scipy.optimize import curve_fit
    from scipy.special import expit

    doses, responses = _wells(setting, _compared(setting))

    def curve(x: np.ndarray, midpoint: float, hill: float, top: float, bottom: float) -> np.ndarray:
        return bottom + (top - bottom) * expit(hill * (midpoint - x))

    def jacobian(x: np.ndarray, midpoint: float, hill: float, top: float, bottom: float) -> np.ndarray:
        share = expit(hill * (midpoint - x))
        slope = (top - bottom) * share * (1 - share)
        return np.array([slope * hill, slope * (midpoint - x), share, 1 - share]).T

    def rss(x: np.ndarray, y: np.ndarray) -> float:
        start = (x.mean(), 1, y[x == x.min()].mean(), y[x == x.max()].mean())
        try:
            found = curve_fit(curve, x, y, start, jac=jacobian, check_finite=False)[0]
        except RuntimeError:  # it did not converge
            found = start
        return np.square(y - curve(x, *found)).sum()

    def work() -> Answer:
        with warnings.catch_warnings(action="ignore"):
            return {"rss": np.array([rss(x, y) for x, y in zip(np.log(doses), responses, strict=True)])}

    return work


def _share_fitted_worse(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Of the curves: those that we fit over 1% worse, and those beyond a half on which the two differ at all."""
    return max(np.mean(ours > 1.01 * theirs), np.mean(np.abs(ours / theirs - 1) > 0.01) - 0.5)


def gpu_fit(device: str, scale: float) -> Callable[[], "Tensor"]:
    """A million curves of 18 wells."""
    import torch

    from hcs_torch.ops.curves.fit import fit_curves

    random, curves = np.random.default_rng(0), max(round(1_000_000 * scale), 10)
    dose = (3.0 ** np.arange(-4, 5)).repeat(REPLICATES)
    response = 100 / (1 + dose / random.lognormal(0, 1, (curves, 1))) + random.normal(0, NOISE, (curves, len(dose)))
    doses, responses = (torch.from_numpy(part).to(device) for part in (dose, response))
    return lambda: fit_curves(doses.expand_as(responses), responses).rss


SCIPY = Peer(
    name="curve_fit",
    side=scipy_fit,
    agreements=(Agreement("rss", _share_fitted_worse, 0.04),),
    threaded=False,
    scale=PEER_SHARE,
    repeats=3,
)
JOBS = {
    "curves": Job(prepare=prepare, ours=our_fit, peers=(SCIPY,), repeats=3),
    "doses_command": Job(prepare=prepare, ours=whole_command, peers=(SCIPY,), repeats=3),
    "doses_million": Job(prepare=partial(prepare, curves=1_000_000), ours=whole_command, repeats=1),
}
GPU_JOBS = {"curves": gpu_fit}
