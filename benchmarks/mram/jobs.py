"""M-RAM's jobs."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.agreement import Agreement, largest_difference, largest_relative_difference, mean_relative_difference
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package, real_data, real_input
from benchmarks.mram import numpy_peer as driger_numpy

if TYPE_CHECKING:
    from torch import Tensor

    from hcs_torch.ops.lasso.cross_validation import LassoCV

DRAWS = 10_000
COLUMNS, GSEAPY_COLUMNS = 240, 2
DDR_SETS, REACTOME = "arrayed/ddr/training_sets.gmt", "knowledge/ReactomePathways.gmt.gz"
ADELIE_CONVERGED = 4  # left-out genes
ADELIE_PYTHON = Path(sys.prefix, "adelie/bin/python")  # adelie needs NumPy 1, so it has an environment of its own
LASSO_MATRIX = "arrayed/reference/lasso_training.csv"


def _reagents(wells: int, columns: int, groups: int, rough: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian values in groups of 3 to about 15. If ``rough``, 5% are missing and every tenth column is counts."""
    rng = np.random.default_rng(0)
    group = rng.permutation(np.concatenate([np.arange(groups).repeat(3), rng.integers(0, groups, wells - 3 * groups)]))
    values = rng.standard_normal((columns, wells), np.float32)
    if rough:
        values[::10] = (2 * values[::10]).round()
        values[rng.random(values.shape, np.float32) < 0.05] = np.nan
    return values, group


def prepare_driger(setting: Setting, wells: int, columns: int, groups: int, rough: bool = False) -> None:
    values, group = _reagents(*setting.size((wells, columns, groups), tiny=(600, 3, 150)), rough)
    np.save(setting.folder / "values.npy", values)
    np.save(setting.folder / "group.npy", group)


def _driger_input(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    return np.load(setting.folder / "values.npy"), np.load(setting.folder / "group.npy")


def our_driger(setting: Setting) -> Work:
    import torch

    from hcs_torch.ops.ranking.driger import driger

    values, group = (torch.from_numpy(part).to(setting.device) for part in _driger_input(setting))

    def with_unit_weights(field: str) -> torch.Tensor:  # off the clock, for gseapy, which has no rank weights
        return getattr(driger(values[:GSEAPY_COLUMNS], group, weighting="unit"), field)

    unit = {f"unit_{field}": partial(with_unit_weights, field) for field in ("raw", "normalised")}

    def work() -> Answer:
        scores = driger(values, group, draws=DRAWS)
        return {"raw": scores.raw, "normalised": scores.normalised, **unit}

    return work


def numpy_driger(setting: Setting) -> Work:
    values, group = _driger_input(setting)
    return lambda: dict(
        zip(("raw", "normalised"), driger_numpy.driger(values, group, DRAWS, setting.threads), strict=True)
    )


def gseapy_driger(setting: Setting) -> Work:
    import gseapy
    import pandas as pd

    values, group = _driger_input(setting)
    names = np.array([f"W{well}" for well in range(len(group))])
    sets = {str(number): names[group == number].tolist() for number in range(group.max() + 1)}

    def score(column: np.ndarray) -> np.ndarray:
        ranking = pd.Series(column.astype(float), names).sort_values(ascending=False)
        table = gseapy.prerank(ranking, sets, permutation_num=100, weight=0, min_size=1, threads=setting.threads).res2d
        return table.set_index("Term").loc[list(sets), ["ES", "NES"]].to_numpy(float)

    def work() -> Answer:
        scores = np.array([score(column) for column in values[:GSEAPY_COLUMNS]])
        return {"unit_raw": scores[..., 0], "unit_normalised": scores[..., 1]}

    return work


def _differences_where_decided(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Where both peaks are level, gseapy takes one and we give 0. That is rare, so many zeros count as they are."""
    level = ours == 0
    return np.abs(ours - theirs)[~level] if level.mean() < 0.05 else np.abs(ours - theirs)


def _inner_folds(y: np.ndarray) -> np.ndarray:
    """Ten folds (left-out genes, genes) of the genes that stay, for each gene that is left out."""
    import torch

    from hcs_torch.ops.lasso.cross_validation import deal_folds

    label = torch.tensor(y == 1)[None]
    order, genes = torch.tensor(np.random.default_rng(0).permutation(len(y))), int(label.sum())
    used = deal_folds(label, torch.ones_like(label), order, label.sum(1)) != torch.arange(genes)[:, None]
    return deal_folds(label, used, order, torch.full((genes,), 10)).numpy()


def _nested_lasso(device: str, *arrays: np.ndarray) -> Callable[[], list["LassoCV"]]:
    """Without `patience`: all 100 penalties, as glmnet fits them. The ``arrays`` are x, y and the folds."""
    import torch

    from hcs_torch.ops.blocks import parallel_map
    from hcs_torch.ops.lasso.cross_validation import lasso_cv, problem_blocks
    from hcs_torch.ops.lasso.solver import Design

    x, y, fold = (torch.tensor(array, device=device) for array in arrays)
    label, fold = (y == 1).expand_as(fold), fold.long()

    def work() -> list["LassoCV"]:
        design = Design.of(x.float())
        return parallel_map(
            lambda block: lasso_cv(design, label[block], torch.ones_like(fold[block]), fold[block]),
            problem_blocks(design, len(fold), 10),
            x.device,
        )

    return work


def prepare_lasso(setting: Setting) -> None:
    """The reference matrix, and inner folds for each left-out gene."""
    import pandas as pd

    table = pd.read_csv(real_data(LASSO_MATRIX))
    left_out, features = setting.size((slice(None), slice(None)), tiny=(slice(2), slice(4)))
    np.savetxt(setting.folder / "folds.txt", _inner_folds(table["label"].to_numpy())[left_out], "%d")
    np.savetxt(setting.folder / "x.txt", table.filter(regex=r"^f\d").iloc[:, features])
    np.savetxt(setting.folder / "y.txt", table["label"], "%d")


def our_lasso(setting: Setting) -> Work:
    import torch

    fit = _nested_lasso(setting.device, *(np.loadtxt(setting.folder / f"{name}.txt") for name in ("x", "y", "folds")))

    def work() -> Answer:
        paths = fit()
        chosen = torch.cat([torch.stack([path.optimal, path.selective], 1) for path in paths])
        least_error = torch.cat([path.error.amin(1) for path in paths])
        return {"chosen": chosen, "first_chosen": chosen[:ADELIE_CONVERGED], "least_error": least_error}

    return work


def _run_lasso_script(program: str | Path, script: str, setting: Setting, *arguments: str) -> Answer:
    """The script prints its seconds, then each left-out gene's least error and its two chosen penalties' indices."""
    line = [program, Path(__file__).with_name(script), setting.folder, str(setting.threads), *arguments]
    numbers = np.array(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout.split(), float)
    by_gene = numbers[1:].reshape(-1, 3)
    return {"seconds": numbers[0], "least_error": by_gene[:, 0], "chosen": by_gene[:, 1:]}


def glmnet_lasso(setting: Setting) -> Work:
    """Timed at its default threshold, its quickest. There it stops short of the optimum, which moves its choices,
    so the choices to compare come from one more run, off the clock, that converges (two minutes on two cores)."""
    run = partial(_run_lasso_script, "Rscript", "lasso_nested.R", setting)
    return lambda: run("1e-7") | {"chosen": lambda: run("1e-14")["chosen"]}


def adelie_lasso(setting: Setting) -> Work:
    """As with glmnet, but only the first few genes are run to convergence."""
    run = partial(_run_lasso_script, _adelie_python(), "adelie_peer.py", setting)
    return lambda: run("1e-7") | {"first_chosen": lambda: run("1e-14", str(ADELIE_CONVERGED))["chosen"]}


def _adelie_python() -> Path:
    return Path(sys.executable) if find_spec("adelie") else ADELIE_PYTHON


def _adelie_missing() -> str | None:
    return None if _adelie_python().exists() else "scripts/benchmark, on Python 3.11 or 3.12"


def _glmnet_missing() -> str | None:
    present = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(glmnet)"], capture_output=True).returncode
    )
    return None if present else "apt-get install r-cran-glmnet"


def prepare_genome(setting: Setting) -> None:
    """120,192 wells on 313 plates with 1,500 features, as one CSV of 1.6 GB, and a training set of 30."""
    from hcs_torch.experiments.mram.simulate import arrayed_screen
    from hcs_torch.io.write import write_table

    genes, features, known = setting.size((19_190, 1500, 30), tiny=(150, 12, 6))
    screen = arrayed_screen(genes=genes, reagents=6, features=features, times=1, replicates=1, known=known, effect=1.5)
    write_table(screen.wells, setting.folder / "wells.csv")
    write_table(screen.layout, setting.folder / "layout.csv")
    (setting.folder / "pathway.txt").write_text("\n".join(screen.training["pathway"]))


def genome_command(setting: Setting) -> Work:
    files = {"input": "wells.csv", "layout": "layout.csv", "training": "pathway.txt"}
    return command(setting, "experiment=mram", *(f"{key}={setting.folder / name}" for key, name in files.items()))


def ddr_command(setting: Setting, reactome: bool = False) -> Work:
    """The DDR screen, with its own four training sets or with Reactome's."""
    files = {
        "input": real_data("arrayed/ddr/columbus"),
        "layout": real_data("arrayed/ddr/layout.csv"),
        "training": real_input(setting, REACTOME, tiny_step=200) if reactome else real_data(DDR_SETS),
    }
    shortcuts = setting.size((), tiny=("evaluate=false", "draws=1000"))
    return command(setting, "experiment=mram", *(f"{key}={path}" for key, path in files.items()), *shortcuts)


def gpu_driger(device: str, scale: float) -> Callable[[], "Tensor"]:
    """120,000 wells x 1,500 columns."""
    import torch

    from hcs_torch.ops.ranking.driger import driger

    values, group = (torch.from_numpy(part).to(device) for part in _reagents(120_000, round(1500 * scale), 20_000))
    return lambda: driger(values, group, draws=DRAWS).normalised


def gpu_lasso(device: str, scale: float) -> Callable[[], "Tensor"]:
    """575 genes x 49 correlated features, with each of 31 training genes left out. It gives the least errors."""
    import torch

    rng, y = np.random.default_rng(0), np.arange(575) < 31
    x = rng.standard_normal((575, 49)) + rng.standard_normal((575, 6)) @ rng.normal(0, 0.6, (6, 49))
    x[y, :6] += 1.5
    work = _nested_lasso(device, x, y, _inner_folds(y)[: max(round(31 * scale), 1)])
    return lambda: torch.cat([path.error.amin(1) for path in work()])


def gpu_running_sum(device: str, scale: float) -> Callable[[], "Tensor"]:
    """One block of the genome-wide job: 20,000 genes of 6 reagents in 750 columns."""
    import torch

    from hcs_torch.ops.ranking.running_sum import peaks

    gaps = np.random.default_rng(0).integers(1, 20_000, (max(round(750 * scale), 1), 20_000, 6), np.int32)
    ranks = torch.from_numpy(2 * gaps.cumsum(2, np.int32)).to(device)
    lengths = torch.full((len(ranks),), 120_000, device=device)
    return lambda: torch.sub(*peaks(ranks, lengths, "rank", None))


def gpu_newton(device: str, scale: float) -> Callable[[], "Tensor"]:
    """One step of the nested Lasso: 341 fits with 32 coefficients, some of which cross 0."""
    import torch

    from hcs_torch.ops.lasso.newton import orthant_step
    from hcs_torch.ops.lasso.solver import MOST_CROSSINGS, RIDGE

    rng, fits = np.random.default_rng(0), max(round(341 * scale), 1)
    x, (gradient, coef) = rng.normal(0, 0.1, (fits, 32, 100)), rng.standard_normal((2, fits, 32))
    arrays = (x @ x.transpose(0, 2, 1), gradient / 20, coef, np.sign(coef))
    parts = [torch.tensor(array, dtype=torch.float32, device=device) for array in arrays]
    free = torch.ones_like(parts[1], dtype=torch.bool)
    return lambda: orthant_step(*parts, free, RIDGE, MOST_CROSSINGS)


NUMPY = Peer(
    name="numpy",
    side=numpy_driger,
    agreements=(
        Agreement("raw", largest_difference, 1e-6),
        Agreement("normalised", largest_relative_difference, 0.03),  # the sampling error of two nulls
    ),
    threaded=True,
)
GSEAPY = Peer(
    name="gseapy",
    side=gseapy_driger,
    agreements=(
        # Two equal values in a column are a tie to us and an order to gseapy: half a rank in 16,896.
        Agreement("unit_raw", lambda ours, theirs: _differences_where_decided(ours, theirs).max(), 1e-4),
        # Its null has only about 50 draws of each sign.
        Agreement("unit_normalised", lambda ours, theirs: _differences_where_decided(ours, theirs).mean(), 0.08),
    ),
    threaded=True,
    fair=False,  # it is not made for many columns, and draws a null for each gene in each
    missing=python_package("gseapy"),
    scale=COLUMNS / GSEAPY_COLUMNS,
    repeats=1,
)
LEAST_ERROR = Agreement("least_error", mean_relative_difference, 0.01)  # the peers stop short of the optimum
GLMNET = Peer(
    name="glmnet",
    side=glmnet_lasso,
    agreements=(Agreement("chosen", largest_difference, 0), LEAST_ERROR),
    threaded=True,
    missing=_glmnet_missing,
    repeats=3,
)
ADELIE = Peer(
    name="adelie",
    side=adelie_lasso,
    agreements=(Agreement("first_chosen", largest_difference, 0), LEAST_ERROR),
    threaded=True,
    missing=_adelie_missing,
    repeats=3,
)
_ddr_sized = partial(prepare_driger, wells=16_896, columns=COLUMNS, groups=2723)
_genome_sized = partial(prepare_driger, wells=120_000, columns=1500, groups=20_000)

JOBS = {
    "driger": Job(prepare=_ddr_sized, ours=our_driger, peers=(GSEAPY, NUMPY)),
    "driger_rough": Job(prepare=partial(_ddr_sized, rough=True), ours=our_driger),
    "driger_genome": Job(prepare=_genome_sized, ours=our_driger, repeats=3),
    "lasso_nested": Job(prepare=prepare_lasso, ours=our_lasso, peers=(GLMNET, ADELIE), data=(LASSO_MATRIX,)),
    "mram_ddr": Job(ours=ddr_command, repeats=3, data=(DDR_SETS,)),
    "mram_reactome": Job(ours=partial(ddr_command, reactome=True), repeats=1, data=(DDR_SETS, REACTOME)),
    "mram_genome": Job(prepare=prepare_genome, ours=genome_command, repeats=1),
}
GPU_JOBS = {
    "driger_genome": gpu_driger,
    "lasso_nested": gpu_lasso,
    "running_sum": gpu_running_sum,
    "newton": gpu_newton,
}
