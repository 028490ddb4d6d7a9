"""HiTSelect's jobs."""

import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.agreement import Agreement
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package, real_data

if TYPE_CHECKING:
    from torch import Tensor

HAP1, A375 = "pooled/reads_hap1.txt.gz", "pooled/CRISPRn-A375.tsv.gz"
CONTRASTS, MAGECK_CONTRASTS, LINES = 50, 2, 400
GENES, TINY_GENES = 20_000, 1600
HAP1_CONTROLS = ("LacZ", "luciferase", "EGFP")  # with 96, 24 and 22 guides, they take most of MAGeCK's time
THEIR_TOP, OUR_TOP = 0.025, 0.075  # shares of the genes: 500 and 1,500 of 20,000


def _write(folder: Path, counts: Any, contrasts: dict[str, tuple[list[str], list[str]]]) -> None:
    """The counts as MAGeCK takes them (plain text, the guide first), and the design."""
    counts.to_csv(folder / "counts.txt", sep="\t", index=False)
    rows = [f"{name}\t{','.join(control)}\t{','.join(treated)}" for name, (control, treated) in contrasts.items()]
    (folder / "design.txt").write_text("\n".join(["contrast\tcontrol\ttreated", *rows]))


def prepare_real(setting: Setting, name: str) -> None:
    """A dropout screen whose first sample is the control."""
    import pandas as pd

    counts = pd.read_csv(real_data(name), sep="\t", keep_default_na=False)
    guide, gene = sorted(counts.columns[:2], key=lambda column: column.lower() == "gene")
    kept = counts[gene].unique()[: setting.size(None, tiny=TINY_GENES)]
    counts = counts[counts[gene].isin([*kept, *HAP1_CONTROLS])]
    control, *treated = counts.columns[2:]
    _write(setting.folder, counts[[guide, gene, control, *treated]], {"dropout": ([control], treated)})


def prepare_simulated(setting: Setting, guides: int | tuple[int, int], contrasts: int) -> None:
    """A genome-wide screen with two replicates of the control and of each treatment."""
    from hcs_torch.experiments.hitselect.simulate import pooled_screen

    genes, contrasts = setting.size((GENES, contrasts), tiny=(TINY_GENES // 2, 1))
    screen = pooled_screen(genes=genes, guides=guides, contrasts=contrasts, hits=0.1)
    control = ["control_1", "control_2"]
    _write(setting.folder, screen.counts, {drug: (control, [f"{drug}_1", f"{drug}_2"]) for drug in screen.effects})


def prepare_lines(setting: Setting) -> None:
    """Cell lines that need the same genes, more or less, each in two replicates against one plasmid pool."""
    import pandas as pd

    genes, lines = setting.size((17_500, LINES), tiny=(TINY_GENES // 8, 4))
    rng, gene = np.random.default_rng(0), np.arange(genes).repeat(4)
    plasmid = rng.lognormal(6, 0.6, len(gene))
    loss = (rng.uniform(0.3, 2.5, genes) * (rng.random(genes) < 0.12))[gene] * rng.uniform(0.5, 1, len(gene))
    counts = {
        "guide": [f"g{at}" for at in range(len(gene))],
        "gene": [f"G{at}" for at in gene],
        "pDNA": rng.poisson(plasmid),
    }
    contrasts = {f"L{line}": (["pDNA"], [f"L{line}_A", f"L{line}_B"]) for line in range(lines)}
    for (_, treated), strength in zip(contrasts.values(), rng.uniform(0.5, 1.5, lines), strict=True):
        counts |= {name: (plasmid * rng.lognormal(-strength * loss, 0.3)).astype(np.int32) for name in treated}
    _write(setting.folder, pd.DataFrame(counts), contrasts)


def our_command(setting: Setting) -> Work:
    folder = setting.folder
    run = command(setting, "experiment=hitselect", f"input={folder / 'counts.txt'}", f"design={folder / 'design.txt'}")

    def depletion_rank() -> np.ndarray:
        import pandas as pd

        genes = pd.read_csv(folder / "out/genes.csv", keep_default_na=False, usecols=["gene", "direction"])
        return _relative_ranks(folder, genes.loc[genes["direction"] == "depleted", "gene"].unique())

    return lambda: {**run(), "depletion_rank": depletion_rank}


def mageck_command(setting: Setting, skipped_genes: tuple[str, ...] = ()) -> Work:
    folder, programs = setting.folder, Path(sys.executable).parent
    rows = [line.split("\t") for line in (folder / "design.txt").read_text().splitlines()[1:]][:MAGECK_CONTRASTS]
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}  # it calls its own RRA
    skips = [f"--skip-gene={gene}" for gene in skipped_genes]

    def depletion_rank() -> np.ndarray:
        summary = (folder / f"{rows[0][0]}.gene_summary.txt").read_text().splitlines()
        return _relative_ranks(folder, [line.split("\t")[0] for line in summary[1:]])

    def work() -> Answer:
        for name, control, treated in rows:
            line = ["mageck2", "test", "-k", "counts.txt", "-c", control, "-t", treated, "-n", name, *skips]
            subprocess.run(line, check=True, capture_output=True, cwd=folder, env=environment)
        return {"depletion_rank": depletion_rank}

    return work


def _relative_ranks(folder: Path, ranked_genes: Iterable[str]) -> np.ndarray:
    """Each counted gene's place in the first contrast's ranking, from 0 to 1. One that is not ranked comes last."""
    genes = sorted({line.split("\t")[1] for line in (folder / "counts.txt").read_text().splitlines()[1:]})
    place = {gene: at for at, gene in enumerate(ranked_genes, 1)}
    return np.array([place.get(gene, len(genes)) for gene in genes]) / len(genes)


def _share_of_their_hits_missed(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The methods differ, so MAGeCK's most depleted genes need only be among three times as many of ours."""
    our_top = np.argsort(ours)[: round(OUR_TOP * len(ours))]
    their_top = np.argsort(theirs)[: round(THEIR_TOP * len(theirs))]
    return np.isin(their_top, our_top, invert=True).mean()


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

    from hcs_torch.experiments.hitselect.method.batch import Batch
    from hcs_torch.experiments.hitselect.method.library import arrange
    from hcs_torch.experiments.hitselect.method.robust import Loci, score_robustly
    from hcs_torch.experiments.hitselect.options import HitselectOptions
    from hcs_torch.experiments.hitselect.read.design import plan
    from hcs_torch.experiments.hitselect.simulate import pooled_screen
    from hcs_torch.ledger import Ledger

    screen = pooled_screen(genes=round(GENES * scale**0.5), contrasts=math.ceil(CONTRASTS * scale**0.5), hits=0.1)
    samples, options = screen.counts.columns[2:].tolist(), HitselectOptions()
    guides = screen.counts[["guide", "gene"]].assign(gene2="", pool="", where="", row=0)
    library, matrix = arrange(guides, screen.counts[samples].to_numpy(float).T, [], [], options, Ledger())
    counts = torch.tensor(matrix, device=device).contiguous()
    batch = Batch(counts, samples, plan(samples, screen.design, options, Ledger()), library)
    return lambda: score_robustly(batch, Loci(), options).score


def _in_memory(load: Callable[..., Callable[[], "Tensor"]], setting: Setting, **settings: Any) -> Work:
    work = load(setting.device, setting.size(1, tiny=0.01), **settings)
    return lambda: {"values": work().cpu()}


MAGECK = Peer(
    name="mageck2",
    side=mageck_command,
    agreements=(Agreement("depletion_rank", _share_of_their_hits_missed, 0.05),),
    threaded=False,
    missing=python_package("mageck2"),
    repeats=2,
)
HAP1_PEERS = (
    replace(MAGECK, fair=False, repeats=1),
    replace(MAGECK, name="mageck2_skip", side=partial(mageck_command, skipped_genes=HAP1_CONTROLS)),
)
TORCH_FORM = Peer(
    name="torch_form",
    side=partial(_in_memory, pareto_sum, pair_by_pair=True),
    # The largest difference, as a share of the number of genes.
    agreements=(Agreement("values", lambda ours, theirs: np.abs(ours - theirs).max() / ours.size, 2e-6),),
    threaded=True,
)

JOBS = {
    "command_a375": Job(
        prepare=partial(prepare_real, name=A375), ours=our_command, peers=(MAGECK,), repeats=3, data=(A375,)
    ),
    "command_hap1": Job(
        prepare=partial(prepare_real, name=HAP1), ours=our_command, peers=HAP1_PEERS, repeats=3, data=(HAP1,)
    ),
    "contrasts": Job(
        prepare=partial(prepare_simulated, guides=4, contrasts=CONTRASTS),
        ours=our_command,
        peers=(replace(MAGECK, scale=CONTRASTS / MAGECK_CONTRASTS, repeats=1),),
        repeats=1,
    ),
    "pooled_genome": Job(prepare=partial(prepare_simulated, guides=30, contrasts=1), ours=our_command, repeats=1),
    "pooled_uneven": Job(prepare=partial(prepare_simulated, guides=(1, 60), contrasts=1), ours=our_command, repeats=1),
    "pooled_lines": Job(prepare=prepare_lines, ours=our_command, repeats=1),
    "pooled_scoring": Job(ours=partial(_in_memory, scoring), repeats=2),
    "pareto_sum": Job(ours=partial(_in_memory, pareto_sum), peers=(TORCH_FORM,)),
}
GPU_JOBS = {"pareto_sum": pareto_sum, "contrasts": scoring}
