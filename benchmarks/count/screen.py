"""Gzipped FASTQ files of a genome-wide screen, with staggers, errors, Illumina's names and realistic qualities."""

from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from hcs_torch.experiments.count.simulate import STAGGERS, amplicons, as_matrix, random_library, with_errors

GENES, READS, FILES, LENGTH = 19_000, 4_000_000, 4, 75
USUAL = f"{READS:,} gzipped reads of {LENGTH} letters in {FILES} files, and {4 * GENES:,} guides"
CHUNK = 100_000  # reads that are made at a time


def write(folder: Path, scale: float, *, files: int = FILES, staggers: tuple[str, ...] = STAGGERS) -> dict[str, Any]:
    """A twentieth of the reads hold a guide that the library lacks, and 0.4% of the letters are drawn again."""
    random = np.random.default_rng(1)
    library = random_library(max(round(GENES * min(scale, 1)), 10), random)
    library.to_csv(folder / "library.csv", index=False)
    guides = as_matrix(library["sequence"])
    guides = np.vstack([guides, random.permuted(guides[: len(guides) // 19], axis=1)])
    abundance = random.lognormal(0, 0.6, len(guides))
    (folder / "reads").mkdir(exist_ok=True)
    reads = round(READS * scale / files)
    for number in range(files):
        with igzip.open(folder / "reads" / f"sample{number + 1}.fastq.gz", "wb") as stream:
            for start in range(0, reads, CHUNK):
                drawn = random.choice(len(guides), min(CHUNK, reads - start), p=abundance / abundance.sum())
                letters = amplicons(guides[drawn], random, length=LENGTH, staggers=staggers)
                stream.write(_records(with_errors(letters, 0.004, random), random))
    return {"input": str(folder / "reads"), "library": str(folder / "library.csv")}


def _records(reads: np.ndarray, random: np.random.Generator) -> bytes:
    def same(text: bytes) -> np.ndarray:
        return np.broadcast_to(np.frombuffer(text, np.uint8), (len(reads), len(text)))

    def digits(count: int) -> np.ndarray:
        return random.integers(ord("1"), ord("9") + 1, (len(reads), count), np.uint8)

    # Phred scores fall off from 40, further towards the end of a read.
    drop = random.standard_exponential(reads.shape, np.float32) * np.linspace(2, 5, reads.shape[1], dtype=np.float32)
    qualities = (33 + 40 - drop.clip(max=38)).astype(np.uint8)
    name = [same(b"@D00360:95:H2YWMBCXX:1:1101:"), digits(5), same(b":"), digits(4), same(b" 1:N:0:ACAGTG\n")]
    return np.hstack([*name, reads, same(b"\n+\n"), qualities, same(b"\n")]).tobytes()
