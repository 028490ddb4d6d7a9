"""M-RAM's jobs."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, python_package, real_data
from benchmarks.mram import numpy_peer as driger_numpy

if TYPE_CHECKING:
    from torch import Tensor

    from hcs_torch.ops.lasso.cross_validation import LassoCV

Work = Callable[[], Answer]

DRAWS = 10_000
GSEAPY_COLUMNS = 2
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


def prepare_driger(folder: Path, wells: int, columns: int, groups: int, rough: bool = False) -> None:
    values, group = _reagents(wells, columns, groups, rough)
    np.save(folder / "values.npy", values)
    np.save(folder / "group.npy", group)


def _driger_input(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    return np.load(setting.folder / "values.npy"), np.load(setting.folder / "group.npy")


def our_driger(setting: Setting) -> Work:
    import torch

    from hcs_torch.ops.ranking.driger import driger

    values, group = (torch.from_numpy(part).to(setting.device) for part in _driger_input(setting))

    def unit() -> torch.Tensor:  # gseapy has no rank weights, so it is checked against our unit ones, off the clock
        return driger(values[:GSEAPY_COLUMNS], group, weighting="unit").raw

    return lambda: {**driger(values, group, draws=DRAWS)._asdict(), "unit": unit}


def numpy_driger(setting: Setting) -> Work:
    values, group = _driger_input(setting)
    return lambda: dict(
        zip(("raw", "normalised"), driger_numpy.driger(values, group, DRAWS, setting.threads), strict=True)
    )


def gseapy_driger(setting: Setting) -> Work:
    import logging

    import gseapy
    import pandas as pd

    logging.disable(logging.WARNING)
    values, group = _driger_input(setting)
    names = np.array([f"W{well}" for well in range(len(group))])
    sets = {str(number): names[group == number].tolist() for number in range(group.max() + 1)}

    def score(column: np.ndarray) -> np.ndarray:
        ranking = pd.Series(column.astype(float), names).sort_values(ascending=False)
        table = gseapy.prerank(ranking, sets, permutation_num=100, weight=0, min_size=1, threads=setting.threads).res2d
        return table.set_index("Term").loc[list(sets), "ES"].to_numpy(float)

    return lambda: {"unit": np.array([score(column) for column in values[:GSEAPY_COLUMNS]])}


def _numpy_distance(ours: Answer, theirs: Answer) -> float:
    """The largest difference in dES; infinite if dNES differs by more than two nulls' sampling error."""
    same_null = np.allclose(ours["normalised"], theirs["normalised"], rtol=0.03)
    return np.abs(ours["raw"] - theirs["raw"]).max() if same_null else np.inf


def _gseapy_distance(ours: Answer, theirs: Answer) -> float:
    """The largest difference in dES. Where both peaks are level, gseapy takes one and we give 0."""
    return np.abs(ours["unit"] - theirs["unit"])[ours["unit"] != 0].max()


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

    from hcs_torch.ops.blocks import side_by_side
    from hcs_torch.ops.lasso.cross_validation import lasso_cv, problem_blocks
    from hcs_torch.ops.lasso.solver import Design

    x, y, fold = (torch.tensor(array, device=device) for array in arrays)
    label, fold = (y == 1).expand_as(fold), fold.long()

    def work() -> list["LassoCV"]:
        design = Design.of(x.float())
        return side_by_side(
            lambda block: lasso_cv(design, label[block], torch.ones_like(fold[block]), fold[block]),
            problem_blocks(design, len(fold), 10),
            x.device,
        )

    return work


def prepare_lasso(folder: Path) -> None:
    """The reference matrix, and inner folds for each left-out gene."""
    import pandas as pd

    table = pd.read_csv(real_data(LASSO_MATRIX))
    np.savetxt(folder / "folds.txt", _inner_folds(table["label"].to_numpy()), "%d")
    np.savetxt(folder / "x.txt", table.filter(regex=r"^f\d"))
    np.savetxt(folder / "y.txt", table["label"], "%d")


def our_lasso(setting: Setting) -> Work:
    import torch

    work = _nested_lasso(setting.device, *(np.loadtxt(setting.folder / f"{name}.txt") for name in ("x", "y", "folds")))
    return lambda: {"chosen": torch.cat([torch.stack([path.optimal, path.selective], 1) for path in work()])}


def glmnet_lasso(setting: Setting) -> Work:
    """Timed at its default threshold, its quickest. There it stops short of the optimum, which moves its choices,
    so the choices to compare come from one more run, off the clock, that converges (two minutes on two cores)."""
    line = ["Rscript", Path(__file__).with_name("lasso_nested.R"), setting.folder, str(setting.threads)]

    def run(threshold: str) -> np.ndarray:
        return np.array(subprocess.run([*line, threshold], check=True, capture_output=True).stdout.split(), float)

    return lambda: {"seconds": run("1e-7")[0], "chosen": lambda: run("1e-14")[1:].reshape(-1, 2)}


def _glmnet_missing() -> str | None:
    present = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(glmnet)"], capture_output=True).returncode
    )
    return None if present else "apt-get install r-cran-glmnet"


def prepare_genome(folder: Path) -> None:
    """120,192 wells on 313 plates with 1,500 features, as one CSV of 1.6 GB, and a training set of 30."""
    from hcs_torch.experiments.mram.simulate import arrayed_screen
    from hcs_torch.io.write import write_table

    screen = arrayed_screen(genes=19_190, reagents=6, features=1500, times=1, replicates=1, known=30, effect=1.5)
    write_table(screen.wells, folder / "wells.csv")
    write_table(screen.layout, folder / "layout.csv")
    (folder / "pathway.txt").write_text("\n".join(screen.training["pathway"]))


def genome_command(setting: Setting) -> Work:
    files = {"input": "wells.csv", "layout": "layout.csv", "training": "pathway.txt"}
    return command(setting, "experiment=mram", *(f"{key}={setting.folder / name}" for key, name in files.items()))


def ddr_command(setting: Setting, training: str) -> Work:
    files = {"input": "arrayed/ddr/columbus", "layout": "arrayed/ddr/layout.csv", "training": training}
    return command(setting, "experiment=mram", *(f"{key}={real_data(name)}" for key, name in files.items()))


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


NUMPY = Peer("numpy", numpy_driger, _numpy_distance, 1e-6)
# Two equal values in a column are a tie to us and an order to gseapy: half a rank in 16,896.
GSEAPY = Peer("gseapy", gseapy_driger, _gseapy_distance, 1e-4, python_package("gseapy"), 240 / GSEAPY_COLUMNS, 1)
GLMNET = Peer(
    "glmnet",
    glmnet_lasso,
    lambda ours, theirs: np.abs(ours["chosen"] - theirs["chosen"]).max(),
    0,
    _glmnet_missing,
    repeats=3,
)
DDR_SETS, REACTOME = "arrayed/ddr/training_sets.gmt", "knowledge/ReactomePathways.gmt.gz"

JOBS = {
    "driger": Job(partial(prepare_driger, wells=16_896, columns=240, groups=2723), our_driger, (GSEAPY, NUMPY)),
    "driger_rough": Job(partial(prepare_driger, wells=16_896, columns=240, groups=2723, rough=True), our_driger),
    "driger_genome": Job(partial(prepare_driger, wells=120_000, columns=1500, groups=20_000), our_driger, repeats=3),
    "lasso_nested": Job(prepare_lasso, our_lasso, (GLMNET,), data=LASSO_MATRIX),
    "mram_ddr": Job(lambda folder: None, partial(ddr_command, training=DDR_SETS), repeats=3, data=DDR_SETS),
    "mram_reactome": Job(lambda folder: None, partial(ddr_command, training=REACTOME), repeats=1, data=REACTOME),
    "mram_genome": Job(prepare_genome, genome_command, repeats=1),
}
GPU_JOBS = {
    "driger_genome": gpu_driger,
    "lasso_nested": gpu_lasso,
    "running_sum": gpu_running_sum,
    "newton": gpu_newton,
}
