"""The jobs of ``count``."""

import gzip
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.agreement import Agreement, largest_difference
from benchmarks.job import Answer, Job, Peer, Setting, Work, command, python_package

if TYPE_CHECKING:
    from torch import Tensor

OFFSETS = (22, 23, 24, 25, 26, 28, 29, 30)  # of the simulated staggers
BLOCK = 1 << 22
OPENING_READ = (
    b"@D00360:95:H2YWMBCXX:1:1101:1:1 1:N:0:ACAGTG\nN\n+\n#\n"  # a file whose first read comes again is refused
)


def prepare(setting: Setting, copies: int = 1, **design: Any) -> None:
    """Four million reads; with ``copies``, each file holds its reads that many times."""
    from benchmarks.count import screen

    screen.write(setting.folder, setting.size(1, tiny=0.002), **design)
    for path in _files(setting) if copies > 1 else ():
        path.write_bytes(gzip.compress(OPENING_READ) + path.read_bytes() * copies)


def _files(setting: Setting) -> list[Path]:
    return sorted((setting.folder / "reads").iterdir())


def _counts(path: Path, separator: str) -> np.ndarray:
    import pandas as pd

    return pd.read_csv(path, sep=separator, index_col=[0, 1]).sort_index().to_numpy()


def whole_command(setting: Setting, mismatches: int = 1) -> Work:
    import pandas as pd

    if hasattr(os, "sched_setaffinity") and not setting.tiny:
        # Unpacking has threads of its own, which must share the allowed cores.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: setting.threads])
    folder = setting.folder
    inputs = f"input={folder / 'reads'}", f"library={folder / 'library.csv'}"
    run = command(setting, "experiment=count", *inputs, f"mismatches={mismatches}")
    answer = {
        "counts": partial(_counts, folder / "out/counts.csv", ","),
        "reads": lambda: pd.read_csv(folder / "out/samples.csv")["reads"].to_numpy(),
    }
    return lambda: run() | answer


def mageck2(setting: Setting) -> Work:
    """It keeps only the commonest offsets, up to 75% of the reads, even if it is told them all."""
    program = shutil.which("mageck2", path=Path(sys.executable).parent) or "mageck2"
    library, prefix = setting.folder / "library.csv", setting.folder / "mageck2"
    arguments = [program, "count", "-l", library, "-n", prefix, "--fastq", *_files(setting)]

    def work() -> Answer:
        subprocess.run([*map(str, arguments)], check=True, capture_output=True)
        return {"counts": partial(_counts, Path(f"{prefix}.count.txt"), "\t")}

    return work


def unpacking(setting: Setting) -> Work:
    """Python's ``gzip``, which only unpacks. The reads are counted off the clock."""

    def blocks(path: Path, measure: Callable[[bytes], int]) -> int:
        with gzip.open(path) as stream:
            return sum(map(measure, iter(partial(stream.read, BLOCK), b"")))

    def reads() -> np.ndarray:
        return np.array([blocks(path, lambda text: text.count(b"\n")) // 4 for path in _files(setting)])

    return lambda: {"bytes": np.array([blocks(path, len) for path in _files(setting)]), "reads": reads}


def _share_missed(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Of our reads. MAGeCK drops a quarter of the staggers and every mismatch, but must never have more than we do."""
    return np.inf if (theirs > ours).any() else (ours - theirs).sum() / ours.sum()


def gpu_matching(device: str, scale: float) -> Callable[[], "Tensor"]:
    """Four million staggered reads against 76,000 guides, with one mismatch."""
    import torch

    from hcs_torch.experiments.count.simulate import amplicons, as_matrix, random_library, with_errors
    from hcs_torch.ops.reads.index import GuideIndex
    from hcs_torch.ops.reads.matching import Cassette, Matcher

    random = np.random.default_rng(0)
    guides = as_matrix(random_library(max(round(19_000 * scale), 5), random)["sequence"])
    reads = with_errors(amplicons(random.choice(guides, max(round(4e6 * scale), 100)), random), 0.004, random)
    cassette = Cassette(offsets=OFFSETS, before="AAACACCG", after="GTTTTAGA")
    matcher = Matcher(GuideIndex(torch.tensor(guides, device=device)), [cassette])
    letters = torch.from_numpy(reads).to(device)
    return lambda: matcher.match(letters).guide


MAGECK2 = Peer(
    name="mageck2",
    side=mageck2,
    agreements=(Agreement("counts", _share_missed, 0.35),),
    threaded=False,
    missing=python_package("mageck2"),
    repeats=1,
)
# A yardstick and no rival: it does not count guides. We keep our threads against it.
GZIP = Peer(
    name="gzip",
    side=unpacking,
    agreements=(Agreement("reads", largest_difference, 0),),
    threaded=True,
    repeats=1,
)
JOBS = {
    "count_command": Job(prepare=prepare, ours=whole_command, peers=(MAGECK2,), repeats=3),
    "count_gzip": Job(prepare=prepare, ours=whole_command, peers=(GZIP,), repeats=3),
    "count_exact": Job(
        prepare=partial(prepare, staggers=("",)),
        ours=partial(whole_command, mismatches=0),
        peers=(replace(MAGECK2, agreements=(Agreement("counts", largest_difference, 0),)),),
        repeats=3,
    ),
    "count_deep": Job(prepare=partial(prepare, copies=10), ours=whole_command, peers=(GZIP,), repeats=1),
}
GPU_JOBS = {"guide_matching": gpu_matching}
