"""Samples of reads whose guides are known, with the flaws of real libraries, sequencers and files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from isal import igzip

import hcs_torch
from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch.experiments.count.simulate import (
    EMPTY_VECTOR,
    PROMOTER,
    STAGGERS,
    amplicons,
    as_fastq,
    as_matrix,
    random_library,
    with_errors,
)
from hcs_torch.ledger import Ledger

GENES, READS, LETTERS = 100, 20_000, 20
ABSENT = 0.3  # of the guides; a read that goes to one of them cannot cancel against one that it loses
BASES = np.frombuffer(b"ACGT", np.uint8)
COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
ADAPTER = "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATTACTCGATCTCGTATGCCGTCTTCTGCTTGAAAAGGGGGGGGG"
G = ord("G")

Random = np.random.Generator
Letters = Callable[[np.ndarray, Random], np.ndarray]


def _unchanged(letters: np.ndarray, random: Random) -> np.ndarray:
    return letters


def _random_guides(guides: np.ndarray, random: Random) -> np.ndarray:
    return random.choice(BASES, guides.shape)


def _one_file(text: bytes) -> dict[str, bytes]:
    return {"s.fastq": text}


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One sample. Without planted reads, it holds those of an unrelated library in their place."""

    design: Letters = _unchanged  # from random guides to the library's
    strangers: Letters = _random_guides  # from the library's guides to others that are in the sample
    stranger_share: float = 0.03
    flaws: Sequence[Letters] = ()  # of the reads
    dimers: float = 0.0  # as a share of the other reads
    errors: float = 0.004
    spread: float = 1.0  # the SD of the guides' log abundance
    staggers: Sequence[str] = STAGGERS
    saved: Callable[[bytes], dict[str, bytes]] = _one_file

    def __call__(self, seed: int, planted: bool) -> Trial:
        random = np.random.default_rng(seed)
        library = random_library(GENES, random)
        guides = self.design(as_matrix(library["sequence"]).copy(), random)
        library["sequence"] = np.ascontiguousarray(guides).view(f"S{LETTERS}")[:, 0].astype(str)
        own = self._drawn(len(guides), 1 - self.stranger_share, random)
        others = self.strangers(guides, random) if planted else _random_guides(guides, random)
        inserts = [(guides if planted else others)[own], others[self._drawn(len(others), self.stranger_share, random)]]
        reads = amplicons(np.vstack(inserts), random, staggers=self.staggers)
        dimers = np.tile(np.frombuffer(ADAPTER.encode(), np.uint8)[: reads.shape[1]], (round(self.dimers * READS), 1))
        reads = with_errors(random.permutation(np.vstack([reads, dimers])), self.errors, random)
        for flaw in self.flaws:
            reads = flaw(reads, random)
        truth = np.bincount(own, minlength=len(guides)) * planted
        counts, ledger = self._counted(as_fastq(reads), library)
        right = np.minimum(counts, truth).sum()
        reads_that_are = [right, truth.sum() - right, counts.sum() - right]  # found, missed, and given wrongly
        return Trial(
            np.repeat([True, True, False], reads_that_are), np.repeat([True, False, True], reads_that_are), ledger
        )

    def _drawn(self, guides: int, share: float, random: Random) -> np.ndarray:
        abundance = random.lognormal(0, self.spread, guides) * (random.permutation(guides) >= int(ABSENT * guides))
        return random.choice(guides, round(share * READS), p=abundance / abundance.sum())

    def _counted(self, text: bytes, library: pd.DataFrame) -> tuple[np.ndarray, Ledger]:
        """A refusal counts nothing, and says so."""
        with TemporaryDirectory() as folder:
            for name, content in self.saved(text).items():
                Path(folder, name).write_bytes(content)
            try:
                result = hcs_torch.count(folder, library, progress=False)
            except hcs_torch.InputError as error:
                ledger = Ledger()
                ledger.check("Refused", "fail", str(error))
                return np.zeros(len(library), int), ledger
        return result.counts.set_index("guide")["s"].reindex(library["guide"], fill_value=0).to_numpy(), result.ledger


def mutated(guides: np.ndarray, random: Random, letters: int = 1) -> np.ndarray:
    """Each guide with some of its ``letters`` changed."""
    changed, rows = guides.copy(), np.arange(len(guides))
    for place in random.permuted(np.tile(np.arange(LETTERS), (len(guides), 1)), axis=1).T[:letters]:
        changed[rows, place] = BASES[
            (np.searchsorted(BASES, changed[rows, place]) + random.integers(1, 4, len(rows))) % 4
        ]
    return changed


def twins(guides: np.ndarray, random: Random) -> np.ndarray:
    """Each guide has a twin that differs in one letter, as in a titration library."""
    return np.vstack([guides[::2], mutated(guides[::2], random)])


def alleles(guides: np.ndarray, random: Random) -> np.ndarray:
    """Each guide comes with all four letters in its middle, as in a scan of variants."""
    variants = guides[::4].repeat(4, 0)
    variants[:, LETTERS // 2] = np.tile(BASES, len(guides) // 4)
    return variants


def tiled(guides: np.ndarray, random: Random) -> np.ndarray:
    """A guide starts at every letter of one locus."""
    return np.lib.stride_tricks.sliding_window_view(guides.ravel(), LETTERS)[: len(guides)]


def both_strands(guides: np.ndarray, random: Random) -> np.ndarray:
    """Half of the guides are another's reverse complement. If all were, nothing could tell the strands apart."""
    quarter = len(guides) // 4
    return np.vstack([guides[:-quarter], COMPLEMENT[guides[:quarter, ::-1]]])


def with_decoys(guides: np.ndarray, random: Random) -> np.ndarray:
    """One guide is nearly all G, and one happens to be in the adapter."""
    guides[:2] = as_matrix(pd.Series(["GGGGGGGGGGAGGGGGGGGG", ADAPTER[24:44]]))
    return guides


def orthologues(guides: np.ndarray, random: Random) -> np.ndarray:
    """A library for another species: a tenth of its guides differ from ours in one letter, and the others in three."""
    return np.vstack([mutated(guides[::10], random), mutated(guides[len(guides) // 10 :], random, 3)])


def shifted(guides: np.ndarray, random: Random) -> np.ndarray:
    """A library for the same genes, whose guides start a letter further on."""
    return np.column_stack([guides[:, 1:], random.choice(BASES, len(guides))])


def empty_vector(guides: np.ndarray, random: Random) -> np.ndarray:
    """No guide was cloned."""
    return as_matrix(pd.Series([EMPTY_VECTOR]))


def dark_cycles(
    reads: np.ndarray, random: Random, *, letter: str, places: Sequence[int], share: float = 1
) -> np.ndarray:
    """Some cycles gave no light, which a two-colour sequencer reads as G. ``places`` count from the promoter's end."""
    reads[np.ix_(random.random(len(reads)) < share, len(PROMOTER) + np.array(places))] = ord(letter)
    return reads


def late_dark_cycle(reads: np.ndarray, random: Random) -> np.ndarray:
    """A cycle failed on all tiles but those at the start of the file."""
    reads[len(reads) // 10 :, len(PROMOTER) + 10] = G
    return reads


def leading_g(reads: np.ndarray, random: Random) -> np.ndarray:
    """Each guide was cloned with a G for its first letter, while the library's table has the genome's."""
    promoter = np.frombuffer(PROMOTER.encode(), np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(reads, len(promoter), 1)
    reads[np.arange(len(reads)), (windows == promoter).sum(2).argmax(1) + len(promoter)] = G
    return reads


def poly_g(reads: np.ndarray, random: Random) -> np.ndarray:
    """A third of the clusters go dark, each at some cycle."""
    ends = random.integers(3 * reads.shape[1], size=len(reads))
    return np.where(np.arange(reads.shape[1]) >= ends[:, None], G, reads).astype(np.uint8)


def deletions(reads: np.ndarray, random: Random) -> np.ndarray:
    """A fifth of the reads lack one letter of the primer or the vector before the guide."""
    lost = np.where(random.random(len(reads)) < 0.2, random.integers(len(PROMOTER), size=len(reads)), reads.shape[1])
    columns = np.arange(reads.shape[1] - 1)
    return np.take_along_axis(reads, columns + (columns >= lost[:, None]), 1)


def half_turned(reads: np.ndarray, random: Random) -> np.ndarray:
    """Adapters were ligated, so either strand is read."""
    return np.where(random.random((len(reads), 1)) < 0.5, COMPLEMENT[reads[:, ::-1]], reads)


def lane_copied(text: bytes) -> dict[str, bytes]:
    """One lane was downloaded under the names of two."""
    return {f"s_S1_L00{lane}_R1_001.fastq": text for lane in (1, 2)}


def merged_beside_lanes(text: bytes) -> dict[str, bytes]:
    """The joined file lies in the folder of its lanes."""
    middle = text.index(b"\n@", len(text) // 2) + 1
    return {"s.fastq": text, "s_S1_L001_R1_001.fastq": text[:middle], "s_S1_L002_R1_001.fastq": text[middle:]}


def scenario(least_power: float, quick: int = 0, **sample: object) -> Scenario:
    return Scenario(run=Sample(**sample), least_power=least_power, quick=quick)  # type: ignore[arg-type]


one_g, two_g = (partial(dark_cycles, letter="G", places=places) for places in ([10], [10, 11]))

CALIBRATION = Calibration(
    call="A call is a read that is counted, and it is wrong if it did not come from that guide. Without hits, "
    "the reads are of another library. These samples are shallow and lack 30% of the guides, so every run is flagged.",
    level=0.01,
    seeds=8,
    scenarios={
        "clean": scenario(0.99),
        "a few guides take over": scenario(0.99, spread=4),
        "a poor run, with 3% errors": scenario(0.9, errors=0.03),
        "guides one letter apart": scenario(0.98, design=twins),
        "two cycles read N": scenario(0.99, flaws=[partial(dark_cycles, letter="N", places=[10, 11])], staggers=[""]),
        "two cycles read G": scenario(0.99, quick=2, flaws=[two_g]),
        "two cycles read G in half of the reads": scenario(0.99, flaws=[partial(two_g, share=0.5)]),
        "a cycle reads G where guides differ": scenario(0.8, design=alleles, flaws=[one_g]),
        "a cycle reads G after the first tiles": scenario(0.93, flaws=[late_dark_cycle], staggers=[""]),
        "a cycle reads A": scenario(0.93, flaws=[partial(dark_cycles, letter="A", places=[10])], staggers=[""]),
        "guides cloned with a leading G": scenario(0.93, flaws=[leading_g]),
        "poly-G tails": scenario(0.75, design=with_decoys, flaws=[poly_g]),
        "adapter dimers": scenario(0.99, design=with_decoys, dimers=1),
        "mostly empty vector": scenario(0.99, strangers=empty_vector, stranger_share=0.8),
        "deletions in the vector, tiled guides": scenario(0.99, design=tiled, flaws=[deletions]),
        "either strand, guides on both": scenario(0.99, design=both_strands, flaws=[half_turned]),
        "a second library, shifted by a letter": scenario(0.99, strangers=shifted, stranger_share=0.5),
        "a second library, of another species": scenario(0.98, quick=2, strangers=orthologues, stranger_share=0.5),
        "a lane under two names": scenario(0.99, saved=lane_copied),
        "a joined file beside its lanes": scenario(0, saved=merged_beside_lanes),
        "a file joined to itself": scenario(0, saved=lambda text: {"s.fastq": 2 * text}),
        "a truncated gzip file": scenario(0, saved=lambda text: {"s.fastq.gz": igzip.compress(text, 0)[:-5000]}),
        "G cycle, poly-G, dimers and twins": scenario(0.7, design=twins, flaws=[one_g, poly_g], dimers=0.5),
    },
)
