"""HiTSelect's jobs."""

import math
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.job import Answer, Job, Peer, Setting, command, python_package, real_data

if TYPE_CHECKING:
    from torch import Tensor

Work = Callable[[], Answer]

HAP1, A375 = "pooled/reads_hap1.txt.gz", "pooled/CRISPRn-A375.tsv.gz"
CONTRASTS, MAGECK_CONTRASTS = 50, 2
GENES = 20_000


def _write(folder: Path, counts: Any, contrasts: dict[str, tuple[list[str], list[str]]]) -> None:
    """The counts as MAGeCK takes them (plain text, the guide first), and the design."""
    counts.to_csv(folder / "counts.txt", sep="\t", index=False)
    rows = [f"{name}\t{','.join(control)}\t{','.join(treated)}" for name, (control, treated) in contrasts.items()]
    (folder / "design.txt").write_text("\n".join(["contrast\tcontrol\ttreated", *rows]))


def prepare_real(folder: Path, name: str) -> None:
    """A dropout screen whose first sample is the control."""
    import pandas as pd

    counts = pd.read_csv(real_data(name), sep="\t", keep_default_na=False)
    ids = sorted(counts.columns[:2], key=lambda column: column.lower() == "gene")
    control, *treated = counts.columns[2:]
    _write(folder, counts[[*ids, control, *treated]], {"dropout": ([control], treated)})


def prepare_simulated(folder: Path, guides: int | tuple[int, int], contrasts: int) -> None:
    """A genome-wide screen with two replicates of the control and of each treatment."""
    from hcs_torch.experiments.hitselect.simulate import pooled_screen

    screen = pooled_screen(genes=GENES, guides=guides, contrasts=contrasts, hits=0.1)
    control = ["control_1", "control_2"]
    _write(folder, screen.counts, {drug: (control, [f"{drug}_1", f"{drug}_2"]) for drug in screen.effects})


def our_command(setting: Setting) -> Work:
    folder = setting.folder
    run = command(setting, "experiment=hitselect", f"input={folder / 'counts.txt'}", f"design={folder / 'design.txt'}")

    def depleted() -> np.ndarray:
        import pandas as pd

        genes = pd.read_csv(folder / "out/genes.csv", keep_default_na=False, nrows=2 * GENES)
        return genes.loc[genes["direction"] == "depleted", "gene"].to_numpy(str)

    return lambda: {**run(), "depleted": depleted}


def mageck_command(setting: Setting) -> Work:
    folder, programs = setting.folder, Path(sys.executable).parent
    rows = [line.split("\t") for line in (folder / "design.txt").read_text().splitlines()[1:]][:MAGECK_CONTRASTS]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}  # it calls its own RRA

    def depleted() -> np.ndarray:
        summary = (folder / f"{rows[0][0]}.gene_summary.txt").read_text().splitlines()
        return np.array([line.split("\t")[0] for line in summary[1:]])

    def work() -> Answer:
        for name, control, treated in rows:
            line = ["mageck2", "test", "-k", "counts.txt", "-c", control, "-t", treated, "-n", name]
            subprocess.run(line, check=True, capture_output=True, cwd=folder, env=environment)
        return {"depleted": depleted}

    return work


def _unshared(ours: Answer, theirs: Answer) -> float:
    """The share of MAGeCK's 500 most depleted genes that are not among our first 1,500. The methods differ."""
    return 1 - np.isin(theirs["depleted"][:500], ours["depleted"][:1500]).mean()


def pareto_sum(device: str, scale: float, pair_by_pair: bool = False) -> Callable[[], "Tensor"]:
    """The pairwise sum of one contrast: as the product does it, or in plain torch."""
    import torch

    from hcs_torch.ops.pooled.pairwise import direct_sum, erf_sum

    rng, shape = np.random.default_rng(0), (1, round(GENES * scale))
    parts = (0.3 * rng.standard_t(4, shape), rng.lognormal(-3, 0.7, shape))
    effect, variance = (torch.tensor(part, dtype=torch.float32, device=device) for part in parts)
    return partial(direct_sum.__wrapped__ if pair_by_pair else erf_sum, effect, variance, effect, variance, False)


def scoring(device: str, scale: float) -> Callable[[], "Tensor"]:
    """From the counts of 50 contrasts, on the device, to their ranks and FDRs. It gives the genes' scores."""
    import torch

    from hcs_torch.experiments.hitselect.method.design import plan
    from hcs_torch.experiments.hitselect.method.library import arrange
    from hcs_torch.experiments.hitselect.method.scoring import score
    from hcs_torch.experiments.hitselect.options import HitselectOptions
    from hcs_torch.experiments.hitselect.simulate import pooled_screen
    from hcs_torch.ledger import Ledger

    screen = pooled_screen(genes=round(GENES * scale**0.5), contrasts=math.ceil(CONTRASTS * scale**0.5), hits=0.1)
    samples, options = screen.counts.columns[2:].tolist(), HitselectOptions()
    guides = screen.counts[["guide", "gene"]].assign(pool="", where="", row=0)
    library, matrix = arrange(guides, screen.counts[samples].to_numpy(float).T, [], [], options, Ledger())
    counts = torch.tensor(matrix, device=device).contiguous()
    contrasts = plan(samples, screen.design, options, Ledger())
    return lambda: score(counts, samples, contrasts, library, options).genes.score


def _at_full_size(load: Callable[..., Callable[[], "Tensor"]], setting: Setting, **settings: Any) -> Work:
    work = load(setting.device, 1, **settings)
    return lambda: {"values": work().cpu()}


def _mageck(scale: float = 1, repeats: int = 1) -> tuple[Peer]:
    return (Peer("mageck2", mageck_command, _unshared, 0.05, python_package("mageck2"), scale, repeats),)


# The distance is the largest difference, as a share of the number of genes.
TORCH_FORM = Peer(
    "torch_form",
    partial(_at_full_size, pareto_sum, pair_by_pair=True),
    lambda ours, theirs: np.abs(ours["values"] - theirs["values"]).max() / GENES,
    2e-6,
)

JOBS = {
    "command_a375": Job(partial(prepare_real, name=A375), our_command, _mageck(repeats=2), repeats=3, data=A375),
    "command_hap1": Job(partial(prepare_real, name=HAP1), our_command, _mageck(), repeats=3, data=HAP1),
    "contrasts": Job(
        partial(prepare_simulated, guides=4, contrasts=CONTRASTS),
        our_command,
        _mageck(CONTRASTS / MAGECK_CONTRASTS),
        repeats=1,
    ),
    "pooled_genome": Job(partial(prepare_simulated, guides=30, contrasts=1), our_command, repeats=1),
    "pooled_uneven": Job(partial(prepare_simulated, guides=(1, 60), contrasts=1), our_command, repeats=1),
    "pooled_scoring": Job(lambda folder: None, partial(_at_full_size, scoring), repeats=2),
    "pareto_sum": Job(lambda folder: None, partial(_at_full_size, pareto_sum), (TORCH_FORM,)),
}
GPU_JOBS = {"pareto_sum": pareto_sum, "contrasts": scoring}
