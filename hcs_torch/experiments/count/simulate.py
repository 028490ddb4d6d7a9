"""Sequencing reads whose guides are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

# lentiCRISPR's U6 promoter and scaffold, and the letters by which eight primers shift them.
PROMOTER, SCAFFOLD = "TTGTGGAAAGGACGAAACACCG", "GTTTTAGAGCTAGAAATAGCAAGTTAAAATAAGGCTAGTCCGTTATCAACTTGAAAAAGTGG"
STAGGERS = ("", "C", "GC", "AGC", "CAAC", "TGCACC", "ACGCAAC", "GAAGACCC")
EMPTY_VECTOR = "GAGACGGTTGTAAATGAGCA"  # what stands in the guide's place if none was cloned

_BASES = np.frombuffer(b"ACGT", np.uint8)


@dataclass
class SequencedScreen:
    """A library, each sample's reads, and the truth."""

    library: pd.DataFrame  # guide, sequence, gene
    reads: dict[str, np.ndarray]  # (reads, letters)
    counts: pd.DataFrame  # the reads that came from each guide, with a column a sample


def random_library(genes: int, random: np.random.Generator, guides_per_gene: int = 4) -> pd.DataFrame:
    """A table of guide, sequence and gene."""
    count = genes * guides_per_gene
    gene = [f"GENE{number // guides_per_gene + 1}" for number in range(count)]
    return pd.DataFrame(
        {
            "guide": [f"{name}_{number % guides_per_gene + 1}" for number, name in enumerate(gene)],
            "sequence": random.choice(_BASES, (count, 20)).view("S20")[:, 0].astype(str),
            "gene": gene,
        }
    )


def amplicons(
    guides: np.ndarray, random: np.random.Generator, *, length: int = 75, staggers: Sequence[str] = STAGGERS
) -> np.ndarray:
    """Faultless reads (reads, ``length``) of ``guides`` (reads, letters), each behind one of the ``staggers``."""
    reads = np.empty((len(guides), length), np.uint8)
    stagger = random.integers(len(staggers), size=len(guides))
    for number, letters in enumerate(staggers):
        rows, start = np.flatnonzero(stagger == number), len(letters + PROMOTER)
        template = (letters + PROMOTER + "N" * guides.shape[1] + SCAFFOLD).ljust(length, "A")[:length]
        reads[rows] = np.frombuffer(template.encode(), np.uint8)
        reads[rows, start : start + guides.shape[1]] = guides[rows]
    return reads


def with_errors(reads: np.ndarray, rate: float, random: np.random.Generator) -> np.ndarray:
    """``reads`` with that share of their letters drawn again, a few of them as N."""
    misread = reads.copy()
    places = random.integers(reads.size, size=random.binomial(reads.size, rate))
    misread.ravel()[places] = random.choice(np.frombuffer(b"ACGTACGTACGTN", np.uint8), len(places))
    return misread


def as_matrix(sequences: pd.Series) -> np.ndarray:
    """Sequences of one length as letters (sequences, length)."""
    return np.frombuffer("".join(sequences).encode(), np.uint8).reshape(len(sequences), -1)


def as_fastq(reads: np.ndarray, lane: int = 1) -> bytes:
    """``reads`` (reads, letters) as the text of a FASTQ file, with names like Illumina's and one quality throughout.

    >>> as_fastq(as_matrix(pd.Series(["ACGT"])))
    b'@SIM:1:FLOWCELL:1:1101:1:0000000 1:N:0:1\\nACGT\\n+\\nIIII\\n'
    """

    def in_every_read(text: str) -> np.ndarray:
        return np.broadcast_to(np.frombuffer(text.encode(), np.uint8), (len(reads), len(text)))

    digits = (np.arange(len(reads))[:, None] // 10 ** np.arange(7)[::-1] % 10 + ord("0")).astype(np.uint8)
    name = in_every_read(f"@SIM:1:FLOWCELL:{lane}:1101:1:"), digits, in_every_read(" 1:N:0:1\n")
    return np.hstack([*name, reads, in_every_read(f"\n+\n{'I' * reads.shape[1]}\n")]).tobytes()


def sequenced_screen(seed: int = 0, genes: int = 100, reads_per_guide: int = 150) -> SequencedScreen:
    """A dropout screen in two replicates, in which a tenth of the genes are essential and some vectors are empty."""
    random = np.random.default_rng(seed)
    library = random_library(genes, random)
    guides = as_matrix(pd.Series([*library["sequence"], EMPTY_VECTOR]))
    plasmid = np.append(random.lognormal(0, 0.45, len(library)), 0.03 * len(library))
    survival = np.where(np.arange(len(guides)) < len(library) // 10, 0.15, 1.0)
    reads, counts = {}, {}
    for sample in ("T0_A", "T0_B", "T18_A", "T18_B"):
        abundance = plasmid * random.lognormal(0, 0.1, len(guides)) * (survival if sample.startswith("T18") else 1)
        drawn = random.choice(len(guides), reads_per_guide * len(library), p=abundance / abundance.sum())
        reads[sample] = with_errors(amplicons(guides[drawn], random), 0.005, random)
        counts[sample] = np.bincount(drawn, minlength=len(guides))[:-1]
    return SequencedScreen(library, reads, pd.DataFrame(counts))
