"""Counting all lanes, side by side, into a table of guides by samples."""

import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hcs_torch import progress
from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.count.method.checks import check_samples
from hcs_torch.experiments.count.method.lanes import LaneTally, count_lane
from hcs_torch.experiments.count.method.library import Library, LibraryIndex
from hcs_torch.experiments.count.method.reads import Lane
from hcs_torch.experiments.count.method.survey import FEWEST_GUIDES
from hcs_torch.experiments.count.options import CountOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import parallel_map
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.reads.evenness import gini
from hcs_torch.run.offers import MatrixOffer, Offer
from hcs_torch.run.result import Result

LANES_AT_ONCE = 8  # each takes some 40 MB and two threads; more would wait for the interpreter's lock
LISTED_UNMAPPED = 10  # sequences of each sample
WHOLE_LIBRARY = 100  # guides; of so many, a real sample shows more than two ...
CLONE = 0.9  # ... unless it is a clone, whose guide has this share of the reads

_NUMBERS = ["reads", "mapped", "exact", "ambiguous", "swapped"]


@dataclass(repr=False)
class CountResult(Result):
    """The counts, and how they came about."""

    counts: pd.DataFrame  # guide, gene (or gene1 and gene2), and a column a sample
    samples: pd.DataFrame
    files: pd.DataFrame  # where the guides lie in each file
    unmapped: pd.DataFrame  # the commonest sequences that match no guide
    library: Library
    ledger: Ledger

    def offers(self) -> list[Offer]:
        """The counts."""
        return [MatrixOffer(table="counts", names=tuple(self.library.names))]


def count_guides(lanes: Sequence[Lane], library: Library, options: CountOptions, ledger: Ledger) -> CountResult:
    """Count the constructs of ``library`` in ``lanes``, and sum the lanes of each sample."""
    names = list(dict.fromkeys(lane.sample for lane in lanes))
    if clashing := [name for name in names if name in library.names]:
        raise InputError(
            f"a sample cannot be called {clashing[0]}, as a column of the counts is; rename it with samples="
        )
    with ledger.stage("count"):
        index = LibraryIndex(library, options.mismatches, choose_device(options.device))
        counts, tallies = _count_lanes(lanes, names, index, options.seed)
    unmapped = _unmapped_table(lanes, tallies)
    if not counts.any() or _is_chance(counts, tallies):
        raise InputError(_nothing_found(lanes, tallies, library, unmapped))
    samples = _sample_table(lanes, tallies, counts, library)
    check_samples(samples, unmapped, library, ledger)
    _note_repairs(lanes, tallies, library, ledger)
    return CountResult(
        counts=pd.concat([library.names, pd.DataFrame(counts.T, columns=names)], axis=1),
        samples=samples,
        files=_file_table(lanes, tallies, library, ledger),
        unmapped=unmapped,
        library=library,
        ledger=ledger,
    )


def _count_lanes(
    lanes: Sequence[Lane], samples: list[str], index: LibraryIndex, seed: int
) -> tuple[np.ndarray, list[LaneTally]]:
    counts = np.zeros((len(samples), index.constructs), np.int64)
    tallies: dict[int, LaneTally] = {}
    largest_first = iter(sorted(range(len(lanes)), key=lambda number: -sum(lanes[number].sizes)))
    adding, stopped = threading.Lock(), threading.Event()

    def advance_unless_stopped(amount: float) -> None:
        if stopped.is_set():  # another file is damaged: there is no use in finishing this one
            raise CancelledError
        advance(amount)

    def work_through_lanes(_worker: int) -> None:
        try:
            with suppress(CancelledError):
                for number in largest_first:
                    of_lane, tallies[number] = count_lane(lanes[number], index, seed, advance_unless_stopped)
                    with adding:
                        counts[samples.index(lanes[number].sample)] += of_lane
        except BaseException:
            stopped.set()
            raise

    with progress.task("Counting", max(sum(sum(lane.sizes) for lane in lanes), 1)) as advance:
        # Unpacking is the CPU's work on any device, so its threads set how many lanes run at once.
        parallel_map(work_through_lanes, range(min(len(lanes), LANES_AT_ONCE)), torch.device("cpu"))
    return counts, [tallies[number] for number in range(len(lanes))]


def _is_chance(counts: np.ndarray, tallies: list[LaneTally]) -> bool:
    """Whether all that was found is a guide or two of a whole library, among many reads of something else."""
    reads = sum(tally.reads for tally in tallies)
    is_few = np.count_nonzero(counts.any(0)) < FEWEST_GUIDES and counts.shape[1] >= WHOLE_LIBRARY
    return bool(is_few and counts.sum() < CLONE * reads)


def _note_repairs(lanes: Sequence[Lane], tallies: list[LaneTally], library: Library, ledger: Ledger) -> None:
    failed = [
        f"{lane.files[mate]} (cycle {some(cycle + 1 for cycle in cycles)})"
        for lane, tally in zip(lanes, tallies, strict=True)
        for mate, cycles in tally.failed.items()
        if cycles
    ]
    if failed:
        ledger.note(f"The sequencer read only G or N in {some(failed)}. Guides were matched by their other letters.")
    strangers: Counter[int] = Counter()
    for tally in tallies:
        strangers.update(tally.strangers)
    ledger.leave_out(
        "read group",
        "one letter from a guide, but too many to be misreadings of it",
        [f"{counted(reads, 'read')} near {library.names['guide'][at]}" for at, reads in strangers.most_common()],
    )


def _sample_table(
    lanes: Sequence[Lane], tallies: list[LaneTally], counts: np.ndarray, library: Library
) -> pd.DataFrame:
    by_lane = pd.DataFrame([{name: getattr(tally, name) for name in _NUMBERS} for tally in tallies])
    totals = by_lane.groupby(np.array([lane.sample for lane in lanes], object), sort=False).sum()
    reads = totals["reads"].clip(lower=1)
    table = totals[["reads", "mapped"]].assign(
        mapped_share=totals["mapped"] / reads,
        exact=totals["exact"] / reads,
        ambiguous=totals["ambiguous"] / reads,
        zero=(counts == 0).mean(1),
        gini=[float(gini(torch.from_numpy(row))) for row in counts],
        reads_per_guide=totals["mapped"] / counts.shape[1],
    )
    if library.is_paired:
        table["swapped"] = totals["swapped"] / (totals["mapped"] + totals["swapped"])
    return table.reset_index(names="sample")


def _file_table(lanes: Sequence[Lane], tallies: list[LaneTally], library: Library, ledger: Ledger) -> pd.DataFrame:
    rows = []
    for lane, tally in zip(lanes, tallies, strict=True):
        for mate, file in enumerate(lane.files):
            about = {"file": file, "sample": lane.sample, "reads": tally.reads, "mapped": tally.mapped}
            found = [
                {
                    "position": source.site + 1,
                    "strand": "reverse" if cassette.reverse else "forward",
                    "offsets": " ".join(map(str, cassette.offsets)),
                    "before": cassette.before,
                    "after": cassette.after,
                }
                for source, cassettes in tally.plan.items()
                for cassette in cassettes
                if source.mate == mate
            ]
            if tally.plan and not found:
                ledger.leave_out("file", "its mate holds the guides", [file])
            else:
                rows += [about | cassette for cassette in found or [{"strand": "none found"}]]
    table = pd.DataFrame(rows).fillna({"offsets": "", "before": "", "after": ""})
    return table.astype({"position": "Int64"}) if library.is_paired else table.drop(columns="position")


def _unmapped_table(lanes: Sequence[Lane], tallies: list[LaneTally]) -> pd.DataFrame:
    by_sample: dict[str, list[LaneTally]] = {}
    for lane, tally in zip(lanes, tallies, strict=True):
        by_sample.setdefault(lane.sample, []).append(tally)
    rows = []
    for sample, of_sample in by_sample.items():
        estimates = pd.concat([tally.unmapped_sequences for tally in of_sample]).groupby(level=0).sum()
        total = sum(tally.reads for tally in of_sample)
        commonest = estimates.nlargest(LISTED_UNMAPPED).items()
        rows += [(sample, sequence, round(reads), reads / total) for sequence, reads in commonest]
    return pd.DataFrame(rows, columns=["sample", "sequence", "reads", "share"])


def _nothing_found(lanes: Sequence[Lane], tallies: list[LaneTally], library: Library, unmapped: pd.DataFrame) -> str:
    files = [file for lane in lanes for file in lane.files]
    where = files[0] if len(files) == 1 else f"any of the {counted(len(files), 'file')} ({some(files, 3)})"
    if not any(tally.reads for tally in tallies):
        return f"there is no read in {where}; copy the FASTQ files again"
    example = f"the library has {' and '.join(library.sequences[0])}, for example"
    if len(unmapped):
        example += f", and the commonest read starts with {unmapped['sequence'][unmapped['reads'].idxmax()]}"
    remedy = (
        "check that it is this screen's library, and that its sequences are the guides alone, without PAM or vector"
    )
    if library.is_paired:
        remedy += "; a pair must lie in one read, or in files named R1 and R2 that list the same reads"
    return f"no {'pair' if library.is_paired else 'guide'} of the library is in {where}: {example}; {remedy}"
