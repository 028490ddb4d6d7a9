"""The files and variables that the examples of docs/count.md name, made small in the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.experiments.count.simulate import random_library
from tests.count.fastq import amplicon, write_fastq
from tests.docs.saving import save


def make():
    random = np.random.default_rng(0)
    library = random_library(50, random)
    save(library, "library.csv")
    for number, sample in enumerate(["T0", "T18_A", "T18_B"], 1):
        reads = [amplicon(guide, at) for at, guide in enumerate(random.choice(library["sequence"], 4000))]
        write_fastq(Path(f"reads/{sample}_S{number}_L001_R1_001.fastq.gz"), reads)
    save(pd.DataFrame({"file": ["T0_*", "T18_A_*", "T18_B_*"], "sample": ["start", "end", "end"]}), "samples.csv")
    return {}
