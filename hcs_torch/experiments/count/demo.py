"""The demo of ``count``: a folder of FASTQ files, and the table of the library's guides."""

from functools import partial
from pathlib import Path

import numpy as np
from isal import igzip

from hcs_torch.experiments.count.method.analysis import CountResult
from hcs_torch.experiments.count.simulate import SequencedScreen, as_fastq, sequenced_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate the reads of a dropout screen, and save them in ``folder``."""
    screen = sequenced_screen(config.seed)
    write_table(screen.library, folder / "library.csv")
    (folder / "reads").mkdir(exist_ok=True)
    for lane, (sample, reads) in enumerate(screen.reads.items(), 1):
        (folder / f"reads/{sample}.fastq.gz").write_bytes(igzip.compress(as_fastq(reads, lane), 1, mtime=0))
    return Demo(files={"input": "reads", "library": "library.csv"}, found=partial(_found, screen))


def _found(screen: SequencedScreen, result: CountResult, out: Path) -> list[str]:
    planted, counts = screen.counts.to_numpy(), result.counts[screen.counts.columns].to_numpy()
    found = np.minimum(counts, planted).sum()
    return [
        f"Planted truth found: {found:,} of {planted.sum():,} reads of guides, and {counts.sum() - found:,} others."
    ]
