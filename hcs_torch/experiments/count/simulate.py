"""Sequencing reads whose guides are known."""

from collections.abc import Callable, Generator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from hcs_torch.experiments.count.method.library import Library
from hcs_torch.experiments.count.method.reads import Fragments, Lane, ReadBlock

# lentiCRISPR's U6 promoter and scaffold, and the letters by which eight primers shift them.
PROMOTER, SCAFFOLD = "TTGTGGAAAGGACGAAACACCG", "GTTTTAGAGCTAGAAATAGCAAGTTAAAATAAGGCTAGTCCGTTATCAACTTGAAAAAGTGG"
STAGGERS = ("", "C", "GC", "AGC", "CAAC", "TGCACC", "ACGCAAC", "GAAGACCC")

_BASES = np.frombuffer(b"ACGT", np.uint8)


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


def sequenced_screen(seed: int = 0, genes: int = 100, reads_per_guide: int = 150) -> tuple[Library, list[Lane]]:
    """A dropout screen in two replicates, in which a tenth of the genes are essential and some vectors are empty."""
    random = np.random.default_rng(seed)
    table = random_library(genes, random)
    empty_vector = np.frombuffer(b"GAGACGGTTGTAAATGAGCA", np.uint8)
    guides = np.vstack([as_matrix(table["sequence"]), empty_vector])
    plasmid = np.append(random.lognormal(0, 0.45, len(table)), 0.03 * len(table))
    survival = np.where(np.arange(len(guides)) < len(table) // 10, 0.15, 1.0)
    lanes = []
    for sample in ("T0_A", "T0_B", "T18_A", "T18_B"):
        abundance = plasmid * random.lognormal(0, 0.1, len(guides)) * (survival if sample.startswith("T18") else 1)
        drawn = random.choice(len(guides), reads_per_guide * len(table), p=abundance / abundance.sum())
        reads = ReadBlock.of(with_errors(amplicons(guides[drawn], random), 0.005, random))
        lanes.append(Lane(sample=sample, files=(f"{sample}.fastq.gz",), sizes=(1,), blocks=partial(_one_block, reads)))
    return Library(names=table[["guide", "gene"]], sequences=table[["sequence"]].to_numpy(object)), lanes


def _one_block(
    reads: ReadBlock, mates: Sequence[int], advance: Callable[[float], None]
) -> Generator[Fragments, None, None]:
    yield dict.fromkeys(mates, reads)
    advance(1)
