"""A run of ``hitselect``: read the counts, analyse them, and say what to write."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.hitselect.api import LISTS, HitselectConfig
from hcs_torch.experiments.hitselect.method import analysis
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult, Screen
from hcs_torch.experiments.hitselect.method.baselines import label_genes
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.method.library import Library, arrange
from hcs_torch.experiments.hitselect.method.robust import Loci
from hcs_torch.experiments.hitselect.read.columns import CountTable
from hcs_torch.experiments.hitselect.read.counts import given_counts, read_counts, read_design
from hcs_torch.experiments.hitselect.read.design import plan
from hcs_torch.experiments.hitselect.read.loci import copies_of, read_loci, slots_of
from hcs_torch.experiments.hitselect.read.matrix import Counts, gc_content
from hcs_torch.experiments.hitselect.report.sections import sections
from hcs_torch.experiments.hitselect.report.summary import headline, summarise
from hcs_torch.io.fasta import read_fasta
from hcs_torch.io.write import write_pieces
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import split
from hcs_torch.run.config import Files, Outcome, table_files
from hcs_torch.run.inputs import gene_sets_of, table_of

PIECE_CELLS = 1 << 23  # of a long table, which is written piece by piece: with 1,000 contrasts it has 70 million rows


def analyse(config: HitselectConfig, files: Files, ledger: Ledger) -> Outcome:
    """Run HiTSelect."""
    with ledger.stage("read"):
        screen = _screen(config, files, ledger)
    result = analysis.analyse(screen, config, ledger)
    report = partial(sections, result, config)
    return Outcome(result, _files(result), summarise(result, config), report, headline(result, config))


def _screen(config: HitselectConfig, files: Files, ledger: Ledger) -> Screen:
    lists = {key: [*chain(*(gene_sets_of(key, getattr(config, key), files, ledger) or {}).values())] for key in LISTS}
    design = table_of("design", config.design, files, lambda paths: read_design(paths, ledger))
    source = Counts(_count_tables(config, files, ledger), config, ledger)
    contrasts = plan(source.samples, design, config, ledger)
    used = {name for contrast in contrasts for group in contrast.groups for name in group}
    samples = [name for name in source.samples if name in used]
    library, counts = arrange(*source.of(samples), lists["control_genes"], lists["control_guides"], config, ledger)
    transcripts = _transcripts(config, files, ledger)
    sequences = source.sequences(library.guides, config.columns.get("sequence"))
    if config.variant == "robust" and library.pairs is None:
        library.gc = gc_content(sequences)
    return Screen(
        counts=counts,
        samples=samples,
        contrasts=contrasts,
        library=library,
        loci=_loci(config, files, contrasts, library, ledger),
        label=label_genes(library, lists["true_genes"], lists["false_genes"], ledger),
        transcripts=transcripts,
        sequences=sequences.tolist() if transcripts else (),
    )


def _count_tables(config: HitselectConfig, files: Files, ledger: Ledger) -> list[CountTable]:
    if "input" in files:
        return read_counts(files["input"], config.columns, ledger, config.decimal, config.repeated_names)
    return given_counts(config.input, config.repeated_names, ledger)


def _loci(config: HitselectConfig, files: Files, contrasts: list[Contrast], library: Library, ledger: Ledger) -> Loci:
    positions, copies = (
        table_of(key, getattr(config, key), files, partial(read_loci, key, ledger=ledger, decimal=config.decimal))
        for key in ("positions", "copy_number")
    )
    return Loci(
        slots=None if positions is None else slots_of(positions, library, ledger),
        copies=None if copies is None else copies_of(copies, contrasts, library, ledger),
    )


def _transcripts(config: HitselectConfig, files: Files, ledger: Ledger) -> Mapping[str, str] | None:
    transcripts = read_fasta(files["transcripts"], ledger) if "transcripts" in files else config.transcripts
    if transcripts is not None and not (isinstance(transcripts, Mapping) and transcripts):
        raise InputError("transcripts must be a FASTA file, or a dict of sequences by name")
    return transcripts


def _files(result: HitselectResult) -> dict[str, Any]:
    source, contrasts, guides = result.source, len(result.contrasts), len(result.library.guides)
    # Each with what makes a piece of it, the number of its contrasts or rows, and the cells of one of those.
    long: dict[str, tuple[Callable[[slice], pd.DataFrame], int, int]] = {
        "genes": (source.genes, contrasts, 2 * 15 * len(result.library.genes)),
        "guides": (source.guides, contrasts, 9 * guides),
    }
    if source.scores.by_replicate.numel():
        long["replicates"] = (source.replicates, guides, sum(len(contrast.treated) for contrast in result.contrasts))
    writers = {name: partial(_write_long, *parts) for name, parts in long.items()}
    return table_files(writers | result.short_tables())


def _write_long(piece: Callable[[slice], pd.DataFrame], count: int, cells_each: int, path: Path) -> None:
    write_pieces(map(piece, split(count, cells_each, PIECE_CELLS)), path)
