"""The jobs of single-cell phenotyping."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from benchmarks.agreement import Agreement, largest_difference, largest_relative_difference, share_that_differs
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, real_input

NU = 0.05
SIZES, TINY_SIZES = range(2, 21), range(2, 5)
TINY_SCALE = 0.04
SCORED_AT_A_TIME = 256  # cells whose kernel values stay in the cache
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


def prepare_svm(setting: Setting, features: int) -> None:
    controls, cells = _controls_and_cells(features, setting.size(1, tiny=TINY_SCALE))
    np.save(setting.folder / "controls.npy", controls)
    np.save(setting.folder / "cells.npy", cells)


def _svm_answer(scores: Any) -> Answer:
    return {"scores": scores, "outside": lambda: scores < 0}


def _fit_and_score(controls: Any, cells: Any) -> Any:
    from hcs_torch.ops.density.svm import Boundary, fit_one_class

    x, used = controls[None], controls.new_ones((1, len(controls))).bool()
    return Boundary.of(fit_one_class(x, used, NU), x).score(cells)


def our_svm(setting: Setting) -> Work:
    tensors = _tensors(setting, "controls", "cells")
    return lambda: _svm_answer(_fit_and_score(*tensors))


def gpu_svm(device: str, scale: float) -> Callable[[], Any]:
    import torch

    return partial(_fit_and_score, *(torch.from_numpy(x).to(device) for x in _controls_and_cells(100, scale)))


def sklearn_svm(setting: Setting) -> Work:
    from sklearn.svm import OneClassSVM

    controls, cells = (array.astype(np.float64) for array in _load(setting, "controls", "cells"))
    model = OneClassSVM(nu=NU, gamma=1 / controls.shape[1])
    return lambda: _svm_answer(model.fit(controls).decision_function(cells) / model.offset_[0])


def tuned_sklearn_svm(setting: Setting) -> Work:
    """libsvm's fit. The cells are scored by a float32 kernel matrix, as libsvm would take them one at a time."""
    from sklearn import config_context
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.svm import OneClassSVM

    controls, cells = (array.astype(np.float32) for array in _load(setting, "controls", "cells"))
    blocks, gamma = np.array_split(cells, -(-len(cells) // SCORED_AT_A_TIME)), 1 / controls.shape[1]

    @config_context(assume_finite=True, skip_parameter_validation=True)
    def work() -> Answer:
        model = OneClassSVM(nu=NU, gamma=gamma, cache_size=1000).fit(controls)
        support, weights = model.support_vectors_.astype(np.float32), model.dual_coef_[0].astype(np.float32)
        sums = np.concatenate([rbf_kernel(block, support, gamma) @ weights for block in blocks])
        return _svm_answer(sums / model.offset_[0] - 1)

    return work


def _difference_over_range(ours: np.ndarray, theirs: np.ndarray) -> float:
    return largest_difference(ours, theirs) / np.ptp(theirs)


def _components(scale: float = 1) -> np.ndarray:
    """The first 30 principal components of 25,000 cells of 12 phenotypes."""
    z, _, phenotype = _simulated(100, phenotypes=12, treatments=40, cells=round(700 * scale))
    z = z[phenotype > 0][: round(25_000 * scale)]
    z -= z.mean(0)
    return z @ np.linalg.eigh(z.T @ z)[1][:, -30:]


def prepare_gmm(setting: Setting) -> None:
    np.save(setting.folder / "scores.npy", _components(setting.size(1, tiny=TINY_SCALE)))


def our_gmm(setting: Setting, sizes: range = SIZES, starts: int = 1) -> Work:
    from hcs_torch.ops.density.mixture import fit_mixtures

    (x,) = _tensors(setting, "scores")
    sizes, ridge = setting.size(sizes, tiny=TINY_SIZES), 0.01 * float(x.var(0).mean())

    def work() -> Answer:
        bic = fit_mixtures(x, sizes, starts, ridge).bic
        return {"bic": bic, "bic_from_our_starts": bic}

    return work


def gpu_gmm(device: str, scale: float) -> Callable[[], Any]:
    """The lowest BIC of each size; rounding may send a single start to another optimum."""
    import torch

    from hcs_torch.experiments.phenotypes.method.clusters import fit_clusters

    x = torch.from_numpy(_components(scale)).to(device)
    sizes = range(1, min(len(x) // 50, 20) + 1)
    return lambda: fit_clusters(x, sizes, 5, 0).bic.view(-1, 5).amin(1)


def sklearn_gmm(setting: Setting, dtype: type) -> Work:
    """Timed from its own k-means starts, which end in other optima than ours. For an exact comparison there is one
    more run, off the clock, that starts where ours does."""
    from sklearn.mixture import GaussianMixture

    x, sizes = _load(setting, "scores")[0].astype(dtype), setting.size(SIZES, tiny=TINY_SIZES)
    mixture = partial(GaussianMixture, reg_covar=0.01 * float(x.var(0, ddof=1).mean()), random_state=0)

    def from_our_starts() -> np.ndarray:
        from hcs_torch.ops.density.mixture import kmeans

        starts = kmeans(_tensors(setting, "scores")[0], sizes, 1, 0).split(list(sizes))
        return np.array([started_at(mixture, x, centres.numpy()).bic(x) for centres in starts])

    return lambda: {"bic": [mixture(size).fit(x).bic(x) for size in sizes], "bic_from_our_starts": from_our_starts}


def started_at(mixture: Callable[..., Any], x: np.ndarray, centres: np.ndarray) -> Any:
    """scikit-learn's ``mixture``, fitted from the cells nearest each of ``centres``."""
    nearest = (x @ centres.T - (centres**2).sum(1) / 2).argmax(1)
    groups, ridge = [x[nearest == at] for at in range(len(centres))], mixture(1).reg_covar * np.eye(x.shape[1])
    return mixture(
        len(centres),
        init_params="random_from_data",
        weights_init=[len(group) / len(x) for group in groups],
        means_init=[group.mean(0) for group in groups],
        precisions_init=[np.linalg.inv(np.cov(group.T, bias=True) + ridge) for group in groups],
    ).fit(x)


def _bic_distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest relative difference in BIC; infinite if another K is chosen."""
    return largest_relative_difference(ours, theirs) if ours.argmin() == theirs.argmin() else np.inf


def prepare_ks(setting: Setting) -> None:
    """20 wells of about 800 cells with 237 features, of which every tenth is a count."""
    rng = np.random.default_rng(0)
    wells, features = setting.size((20, 237), tiny=(4, 11))
    well = np.arange(wells).repeat(rng.integers(720, 880, wells))
    noise, shifts = rng.standard_normal((features, len(well))), 0.08 * rng.standard_normal((features, wells))
    values = (noise + shifts[:, well]).astype(np.float32)
    values[::10] = (2 * values[::10]).round()
    np.save(setting.folder / "values.npy", values)
    np.save(setting.folder / "well.npy", well)


def our_ks(setting: Setting) -> Work:
    from hcs_torch.ops.density.ks import ks_distances

    values, well = _tensors(setting, "values", "well")
    first, second = (indices.tolist() for indices in np.triu_indices(int(well.max()) + 1, 1))
    return lambda: {"distances": ks_distances(values, well)[:, first, second].T}


def scipy_ks(setting: Setting) -> Work:
    """A call a pair of wells, for all features at once, with the cheapest p-value."""
    from scipy.stats import ks_2samp

    values, well = _load(setting, "values", "well")
    wells = [np.ascontiguousarray(values[:, well == at], np.float64) for at in np.unique(well)]
    return lambda: {"distances": [ks_2samp(a, b, axis=1, method="asymp").statistic for a, b in combinations(wells, 2)]}


def prepare_large(setting: Setting) -> None:
    """2.5 million cells with 237 features on 10 plates, as one CSV of 4 GB."""
    import pyarrow as pa
    import pyarrow.csv as arrow_csv

    from hcs_torch.experiments.phenotypes.simulate import cell_screen

    full = {"treatments": 910, "cells": 652, "features": 237, "replicates": 2, "bad_features": 20, "bad_wells": 4}
    design = setting.size(full, tiny={"treatments": 6, "cells": 120, "features": 20, "phenotypes": 2})
    screen, folder = cell_screen(wells=2, **design), setting.folder
    screen.layout.to_csv(folder / "layout.csv", index=False)
    with (folder / "cells.csv").open("wb") as stream:
        for at, (cells, _) in enumerate(screen.plates()):
            table = pa.Table.from_pandas(cells.round(3), preserve_index=False)
            arrow_csv.write_csv(table, stream, arrow_csv.WriteOptions(include_header=not at))


def large_command(setting: Setting) -> Work:
    files = (f"input={setting.folder / 'cells.csv'}", f"layout={setting.folder / 'layout.csv'}")
    return command(setting, "experiment=phenotypes", *files)


def microglia_command(setting: Setting) -> Work:
    return command(setting, "experiment=phenotypes", f"input={real_input(setting, MICROGLIA, tiny_step=5)}")


def _svm_job(features: int, labels_that_may_differ: float) -> Job:
    """Cells on the boundary fall either way. With few features it is flat, and libsvm's tolerance moves 0.1%."""
    agreements = (
        Agreement("outside", share_that_differs, labels_that_may_differ),
        Agreement("scores", _difference_over_range, 1e-3),
    )
    plain = Peer(name="sklearn", side=sklearn_svm, agreements=agreements, threaded=False, fair=False, repeats=1)
    tuned = replace(plain, name="sklearn_tuned", side=tuned_sklearn_svm, fair=True, repeats=3)
    return Job(prepare=partial(prepare_svm, features=features), ours=our_svm, peers=(plain, tuned), repeats=5)


GMM = Peer(
    name="sklearn",
    side=partial(sklearn_gmm, dtype=np.float64),
    agreements=(
        Agreement("bic_from_our_starts", _bic_distance, 3e-5),
        Agreement("bic", largest_relative_difference, 0.03),  # how far apart two local optima lie
    ),
    threaded=False,
    fair=False,
    repeats=1,
)
GMM_FLOAT32 = replace(GMM, name="sklearn_float32", side=partial(sklearn_gmm, dtype=np.float32), fair=True)
KS = Peer(
    name="scipy",
    side=scipy_ks,
    agreements=(Agreement("distances", largest_difference, 1e-8),),
    threaded=False,
    repeats=1,
)

JOBS = {
    "svm": _svm_job(features=100, labels_that_may_differ=1e-5),
    "svm_narrow": _svm_job(features=4, labels_that_may_differ=1e-3),
    "gmm": Job(prepare=prepare_gmm, ours=our_gmm, peers=(GMM, GMM_FLOAT32), repeats=3),
    "gmm_starts": Job(prepare=prepare_gmm, ours=partial(our_gmm, sizes=range(1, 21), starts=5), repeats=2),
    "ks": Job(prepare=prepare_ks, ours=our_ks, peers=(KS,)),
    "cells_microglia": Job(ours=microglia_command, repeats=3, data=(MICROGLIA,)),
    "cells_large": Job(prepare=prepare_large, ours=large_command, repeats=1),
}
GPU_JOBS = {"gmm_starts": gpu_gmm, "svm": gpu_svm}
