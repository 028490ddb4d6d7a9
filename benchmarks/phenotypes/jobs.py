"""The jobs of single-cell phenotyping."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, python_package, real_data

Work = Callable[[], Answer]

NU = 0.05
SIZES = range(2, 21)
MICROGLIA = "cells/microglia_if/Data_Exp05_IF_HC.csv.gz"


def _load(setting: Setting, *names: str) -> list[np.ndarray]:
    return [np.load(setting.folder / f"{name}.npy") for name in names]


def _tensors(setting: Setting, *names: str) -> list[Any]:
    import torch

    return [torch.from_numpy(array).to(setting.device) for array in _load(setting, *names)]


def _simulated(features: int, **design: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One plate's z-scores, and for each cell whether it is a control and its phenotype."""
    from hcs_torch.experiments.phenotypes.simulate import CONTROL, cell_screen

    screen = cell_screen(features=features, **design)
    cells, phenotype = screen.cells()
    control = cells["well"].isin(screen.layout["well"][screen.layout["treatment"] == CONTROL]).to_numpy()
    values = cells[screen.features].to_numpy()
    return np.ascontiguousarray((values - values[control].mean(0)) / values[control].std(0)), control, phenotype


def _controls_and_cells(features: int, scale: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """16,000 control cells, and 250,000 others."""
    z, control, _ = _simulated(features, treatments=90, control_wells=24, cells=round(760 * scale))
    return z[control][: round(16_000 * scale)], z[~control][: round(250_000 * scale)]


def prepare_svm(folder: Path, features: int) -> None:
    for name, values in zip(("controls", "cells"), _controls_and_cells(features), strict=True):
        np.save(folder / f"{name}.npy", values)


def _fit_and_score(controls: Any, cells: Any) -> Any:
    from hcs_torch.ops.density.svm import Boundary, fit_one_class

    x, used = controls[None], controls.new_ones((1, len(controls))).bool()
    return Boundary.of(fit_one_class(x, used, NU), x).score(cells)


def our_svm(setting: Setting) -> Work:
    tensors = _tensors(setting, "controls", "cells")
    return lambda: {"scores": _fit_and_score(*tensors)}


def gpu_svm(device: str, scale: float) -> Callable[[], Any]:
    import torch

    return partial(_fit_and_score, *(torch.from_numpy(x).to(device) for x in _controls_and_cells(100, scale)))


def sklearn_svm(setting: Setting) -> Work:
    from sklearn.svm import OneClassSVM

    controls, cells = (array.astype(np.float64) for array in _load(setting, "controls", "cells"))
    return lambda: {"scores": OneClassSVM(nu=NU, gamma=1 / controls.shape[1]).fit(controls).decision_function(cells)}


def _labels_that_differ(ours: Answer, theirs: Answer) -> float:
    return np.mean((ours["scores"] < 0) != (theirs["scores"] < 0))


def _components(scale: float = 1) -> np.ndarray:
    """The first 30 principal components of 25,000 cells of 12 phenotypes."""
    z, _, phenotype = _simulated(100, phenotypes=12, treatments=40, cells=round(700 * scale))
    z = z[phenotype > 0][: round(25_000 * scale)]
    z -= z.mean(0)
    return z @ np.linalg.eigh(z.T @ z)[1][:, -30:]


def prepare_gmm(folder: Path) -> None:
    np.save(folder / "scores.npy", _components())


def our_gmm(setting: Setting, sizes: range = SIZES, starts: int = 1) -> Work:
    from hcs_torch.ops.density.mixture import fit_mixtures

    (x,) = _tensors(setting, "scores")
    ridge = 0.01 * float(x.var(0).mean())
    return lambda: {"bic": fit_mixtures(x, sizes, starts, ridge).bic}


def gpu_gmm(device: str, scale: float) -> Callable[[], Any]:
    """The lowest BIC of each size; rounding may send a single start to another optimum."""
    import torch

    from hcs_torch.experiments.phenotypes.method.clusters import fit_clusters

    x = torch.from_numpy(_components(scale)).to(device)
    sizes = range(1, min(len(x) // 50, 20) + 1)
    return lambda: fit_clusters(x, sizes, 5, 0).bic.view(-1, 5).amin(1)


def sklearn_gmm(setting: Setting) -> Work:
    """Timed from its own k-means starts. Other starts end in other optima, so the BICs to compare come from one
    more run, off the clock, that starts where ours does."""
    from sklearn.mixture import GaussianMixture

    (scores,) = _load(setting, "scores")
    x = scores.astype(np.float64)
    mixture = partial(GaussianMixture, reg_covar=0.01 * x.var(0, ddof=1).mean(), random_state=0)

    def from_our_starts() -> np.ndarray:
        from hcs_torch.ops.density.mixture import kmeans

        centres = kmeans(_tensors(setting, "scores")[0], SIZES, 1, 0).cpu().split(list(SIZES))
        return np.array([started_at(mixture, x, own.numpy()).bic(x) for own in centres])

    return lambda: {"own": [mixture(size).fit(x).bic(x) for size in SIZES], "bic": from_our_starts}


def started_at(mixture: Callable[..., Any], x: np.ndarray, centres: np.ndarray) -> Any:
    """scikit-learn's ``mixture``, fitted from the cells nearest each of ``centres``."""
    nearest = (x @ centres.T - (centres**2).sum(1) / 2).argmax(1)
    groups, ridge = [x[nearest == at] for at in range(len(centres))], mixture(1).reg_covar * np.eye(x.shape[1])
    return mixture(
        len(centres),
        init_params="random_from_data",
        weights_init=[len(own) / len(x) for own in groups],
        means_init=[own.mean(0) for own in groups],
        precisions_init=[np.linalg.inv(np.cov(own.T, bias=True) + ridge) for own in groups],
    ).fit(x)


def _bic_distance(ours: Answer, theirs: Answer) -> float:
    """The largest relative difference in BIC; infinite if another K is chosen."""
    return np.abs(ours["bic"] / theirs["bic"] - 1).max() if ours["bic"].argmin() == theirs["bic"].argmin() else np.inf


def prepare_ks(folder: Path) -> None:
    """20 wells of about 800 cells with 237 features, of which every tenth is a count."""
    rng = np.random.default_rng(0)
    well = np.arange(20).repeat(rng.integers(720, 880, 20))
    values = (rng.standard_normal((237, len(well))) + 0.08 * rng.standard_normal((237, 20))[:, well]).astype(np.float32)
    values[::10] = (2 * values[::10]).round()
    np.save(folder / "values.npy", values)
    np.save(folder / "well.npy", well)


def our_ks(setting: Setting) -> Work:
    from hcs_torch.ops.density.ks import ks_distances

    values, well = _tensors(setting, "values", "well")
    first, second = (own.tolist() for own in np.triu_indices(20, 1))
    return lambda: {"distances": ks_distances(values, well)[:, first, second].T}


def scipy_ks(setting: Setting) -> Work:
    """A call a pair of wells, for all features at once, with the cheapest p-value."""
    from scipy.stats import ks_2samp

    values, well = _load(setting, "values", "well")
    wells = [np.ascontiguousarray(values[:, well == at], np.float64) for at in range(20)]
    return lambda: {"distances": [ks_2samp(a, b, axis=1, method="asymp").statistic for a, b in combinations(wells, 2)]}


def prepare_large(folder: Path) -> None:
    """2.5 million cells with 237 features on 10 plates, as one CSV of 4 GB."""
    import pyarrow as pa
    import pyarrow.csv as arrow_csv

    from hcs_torch.experiments.phenotypes.simulate import cell_screen

    screen = cell_screen(treatments=910, wells=2, cells=652, features=237, replicates=2, bad_features=20, bad_wells=4)
    screen.layout.to_csv(folder / "layout.csv", index=False)
    with (folder / "cells.csv").open("wb") as stream:
        for at, (cells, _) in enumerate(screen.plates()):
            table = pa.Table.from_pandas(cells.round(3), preserve_index=False)
            arrow_csv.write_csv(table, stream, arrow_csv.WriteOptions(include_header=not at))


def large_command(setting: Setting) -> Work:
    files = (f"input={setting.folder / 'cells.csv'}", f"layout={setting.folder / 'layout.csv'}")
    return command(setting, "experiment=phenotypes", *files)


def microglia_command(setting: Setting) -> Work:
    return command(setting, "experiment=phenotypes", f"input={real_data(MICROGLIA)}")


_SKLEARN = python_package("sklearn")
# Cells on the boundary fall either way. With four features it is flat, and libsvm's own tolerances differ by 0.1%.
SVM = Peer("sklearn", sklearn_svm, _labels_that_differ, 1e-5, _SKLEARN, repeats=1)
SVM_NARROW = Peer("sklearn", sklearn_svm, _labels_that_differ, 1e-3, _SKLEARN, repeats=1)
GMM = Peer("sklearn", sklearn_gmm, _bic_distance, 3e-5, _SKLEARN, repeats=1)
KS = Peer(
    "scipy",
    scipy_ks,
    lambda ours, theirs: np.abs(ours["distances"] - theirs["distances"]).max(),
    1e-8,
    python_package("scipy"),
    repeats=1,
)

JOBS = {
    "svm": Job(partial(prepare_svm, features=100), our_svm, (SVM,), repeats=5),
    "svm_narrow": Job(partial(prepare_svm, features=4), our_svm, (SVM_NARROW,), repeats=5),
    "gmm": Job(prepare_gmm, our_gmm, (GMM,), repeats=3),
    "gmm_starts": Job(prepare_gmm, partial(our_gmm, sizes=range(1, 21), starts=5), repeats=2),
    "ks": Job(prepare_ks, our_ks, (KS,)),
    "cells_microglia": Job(lambda folder: None, microglia_command, repeats=3, data=MICROGLIA),
    "cells_large": Job(prepare_large, large_command, repeats=1),
}
GPU_JOBS = {"gmm_starts": gpu_gmm, "svm": gpu_svm}
