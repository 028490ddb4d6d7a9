"""adelie's Lasso paths for each left-out gene, on the folds and penalties that our side uses.

Usage: ``python adelie_peer.py FOLDER PROCESSES TOLERANCE [GENES]``, with a Python that has adelie. Its own
``cv_grpnet`` takes no folds, and does more work than this loop over ``grpnet``.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import adelie
import numpy as np

PENALTY_SHARES = np.logspace(0, -4, 100)  # of the largest penalty


def predict_path(
    x: np.ndarray, y: np.ndarray, penalties: np.ndarray, held_out: np.ndarray, tolerance: float
) -> np.ndarray:
    """Fit ``x`` and ``y``, and give the probabilities (penalties, rows) of the rows ``held_out``."""
    mean, sd = x.mean(0), x.std(0)
    standardised = np.asfortranarray((x - mean) / sd)
    path = adelie.grpnet(
        standardised,
        adelie.glm.binomial(y),
        lmda_path=penalties,
        early_exit=False,
        progress_bar=False,
        tol=tolerance,
        irls_tol=tolerance,
        max_iters=10**8,
    )
    log_odds = path.betas @ ((held_out - mean) / sd).T + path.intercepts[:, None]
    return (1 + np.tanh(log_odds / 2)) / 2


def cross_validate(x: np.ndarray, y: np.ndarray, fold: np.ndarray, tolerance: float) -> tuple[float, int, int]:
    """The least error, its penalty's index, and that of the first within one standard error. Fold -1 is left out."""
    x, y, fold = x[fold >= 0], y[fold >= 0], fold[fold >= 0]
    penalties = PENALTY_SHARES * np.abs(y @ ((x - x.mean(0)) / x.std(0))).max() / len(y)
    predict_path(x, y, penalties, x[:1], tolerance)  # the fit on all rows, which gives the chosen models
    sizes, errors = np.bincount(fold), []
    for number in range(len(sizes)):
        held = fold == number
        predicted = predict_path(x[~held], y[~held], penalties, x[held], tolerance)
        errors.append(((y[held] - predicted) ** 2).mean(1))
    mean = np.average(errors, 0, sizes)
    standard_error = np.sqrt(np.average((errors - mean) ** 2, 0, sizes) / (len(sizes) - 1))
    best = mean.argmin()
    return mean[best], best, (mean <= mean[best] + standard_error[best]).argmax()


def main(folder: str, processes: str, tolerance: str, genes: str | None = None) -> None:
    """Print the seconds, then each left-out gene's three numbers."""
    x, y, folds = (np.loadtxt(Path(folder, f"{name}.txt")) for name in ("x", "y", "folds"))
    folds = folds[: int(genes) if genes else None].astype(int)
    with ProcessPoolExecutor(int(processes), multiprocessing.get_context("fork")) as pool:
        start = time.perf_counter()
        results = list(pool.map(partial(cross_validate, x, y, tolerance=float(tolerance)), folds))
        print(time.perf_counter() - start, *np.ravel(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
