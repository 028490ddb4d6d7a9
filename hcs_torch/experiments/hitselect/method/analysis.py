"""HiTSelect from end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.offtargets import offtarget_table, seed_members
from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.hitselect.method.baselines import compare, rank_by_all
from hcs_torch.experiments.hitselect.method.batch import Batch
from hcs_torch.experiments.hitselect.method.checks import check_screen, replicate_weights
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.method.copies import without_repeated_samples
from hcs_torch.experiments.hitselect.method.jackpots import without_jackpots
from hcs_torch.experiments.hitselect.method.leaks import without_leaks
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.experiments.hitselect.method.published import score_as_published
from hcs_torch.experiments.hitselect.method.quality import sample_quality
from hcs_torch.experiments.hitselect.method.robust import Loci, score_robustly
from hcs_torch.experiments.hitselect.method.scores import Scores
from hcs_torch.experiments.hitselect.method.slips import without_slipped_counts
from hcs_torch.experiments.hitselect.method.subpools import with_found_pools
from hcs_torch.experiments.hitselect.method.tables import Tables
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.pooled.interactions import Interactions, interactions
from hcs_torch.ops.pooled.sharing import share_effects
from hcs_torch.run.offers import MatrixOffer, Offer, RankingOffer
from hcs_torch.run.result import Result

LONG_TABLES = ("genes", "guides", "replicates")
MOST_LISTED = 20  # contrasts whose unread guides and genes are listed one by one


@dataclass
class Screen:
    """What there is to analyse."""

    counts: np.ndarray  # (samples, guides)
    samples: list[str]
    contrasts: list[Contrast]
    library: Library
    loci: Loci
    label: np.ndarray | None = None  # (genes,) 1 for a known hit, 0 for a gene known to be none, else -1
    transcripts: Mapping[str, str] | None = None  # to be tested as off-targets
    sequences: Sequence[str] = ()  # of the hairpins, for that test


@dataclass(repr=False)
class HitselectResult(Result):
    """The tables of a run, named as their files are. The long ones are made when they are first asked for."""

    effects: pd.DataFrame  # genes x contrasts
    controls: pd.DataFrame  # as genes, for the named controls
    pairs: pd.DataFrame  # a row a contrast and pair of genes
    offtargets: pd.DataFrame  # a row a contrast and transcript
    samples: pd.DataFrame
    weights: pd.DataFrame  # a row a contrast and sample
    correlations: pd.DataFrame
    validation: pd.DataFrame
    overlap: pd.DataFrame
    contrasts: list[Contrast]
    library: Library
    shared: int  # contrasts whose column of `effects` the others informed
    source: Tables
    ledger: Ledger

    @cached_property
    def genes(self) -> pd.DataFrame:
        """A row a contrast, direction and gene, by rank."""
        return self.source.genes()

    @cached_property
    def guides(self) -> pd.DataFrame:
        """A row a contrast and guide."""
        return self.source.guides()

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row a guide, with its effect in each treated sample."""
        return self.source.replicates()

    def short_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, but for the long ones."""
        return {name: table for name, table in super().tables().items() if len(table) and name not in LONG_TABLES}

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, by name."""
        return {name: table for name in LONG_TABLES if len(table := getattr(self, name))} | self.short_tables()

    def offers(self) -> list[Offer]:
        """The genes as a ranking, and the effects as a matrix."""
        ranking = RankingOffer(table="genes", by=("contrast", "direction"), score="score", fdr="fdr")
        return [ranking, MatrixOffer(table="effects", sensitive="low")]


def analyse(screen: Screen, options: HitselectOptions, ledger: Ledger) -> HitselectResult:
    """Rank the genes of ``screen`` in both directions of every contrast."""
    device, robust = choose_device(options.device), options.variant == "robust"
    if not robust:
        _refuse_beyond_the_paper(screen, options.variant)
    with ledger.stage("quality"):
        screen = _mended(screen, options, ledger) if robust else screen
        contrasts, library = screen.contrasts, screen.library
        batch = Batch(torch.from_numpy(screen.counts).to(device).contiguous(), screen.samples, contrasts, library)
        samples, correlations = sample_quality(batch.counts, screen.samples, contrasts, ledger)
    with ledger.stage("score"):
        scores = score_robustly(batch, screen.loci, options) if robust else score_as_published(batch, options)
        matrix, shared = _shared_matrix(scores, batch, ledger) if robust and options.share else (scores.matrix, 0)
        pairs, offtargets = _interactions(scores, batch), _offtargets(scores, screen, options, ledger)
    with ledger.stage("baselines"):
        ranks = rank_by_all(scores, library, options.seed) if options.baselines else scores.rank[:, :, None]
        validation, overlap = compare(ranks, scores, screen.label, [one.name for one in contrasts], options.top)
    with ledger.stage("tables"):
        tables = Tables(Scores(*(part.cpu() for part in scores)), ranks.cpu(), contrasts, library)
        weights = replicate_weights(tables.scores, contrasts, batch.replicates)
        _record_unread(tables.scores, contrasts, library, ledger)
        check_screen(tables, samples, weights, options, ledger)
        return HitselectResult(
            effects=tables.effects(matrix.cpu()),
            controls=tables.controls(),
            pairs=pd.DataFrame() if pairs is None else tables.pairs(*pairs),
            offtargets=offtargets,
            samples=samples,
            weights=weights.drop(columns="slot", errors="ignore"),
            correlations=correlations,
            validation=validation,
            overlap=overlap,
            contrasts=contrasts,
            library=library,
            shared=shared,
            source=tables,
            ledger=ledger,
        )


def _mended(screen: Screen, options: HitselectOptions, ledger: Ledger) -> Screen:
    """The screen with each culture once, without misplaced counts and jackpots, and with the sub-pools that show."""
    counts, samples, contrasts = without_repeated_samples(screen.counts, screen.samples, screen.contrasts, ledger)
    library, control = screen.library, samples.index(contrasts[0].control[0])
    counts = without_slipped_counts(counts, samples, control, library.guides, ledger)
    counts = without_leaks(counts, samples, contrasts, library, ledger)
    counts = without_jackpots(counts, samples, contrasts, library, ledger)
    if options.subpools == "auto":
        library = with_found_pools(library, counts, control, ledger)
    return replace(screen, counts=counts, samples=samples, contrasts=contrasts, library=library)


def _refuse_beyond_the_paper(screen: Screen, variant: str) -> None:
    needs = {
        "initial": any(contrast.initial for contrast in screen.contrasts),
        "a design matrix with more than two groups in a contrast": any(one.further for one in screen.contrasts),
        "positions": screen.loci.slots is not None,
        "copy_number": screen.loci.copies is not None,
        "a table of gene pairs": screen.library.pairs is not None,
    }
    if beyond := next((name for name, needed in needs.items() if needed), None):
        raise InputError(f"variant={variant} cannot use {beyond}; set variant=robust")


def _shared_matrix(scores: Scores, batch: Batch, ledger: Ledger) -> tuple[Tensor, int]:
    """The effect matrix once the contrasts have informed each other, and how many of them changed."""
    layout = batch.layout
    tested = scores.matrix.masked_fill(layout.apart, torch.nan)
    matrix, changed = share_effects(tested, scores.guide_effect, layout.gene, layout.genes)
    if count := int(changed.sum()):
        ledger.note(
            f"{counted(count, 'contrast')} have a common profile, and informed each other in effects.csv, which "
            "removes noise. genes.csv has each one's own effects; share=false puts those in effects.csv too."
        )
    return matrix, count


def _interactions(scores: Scores, batch: Batch) -> tuple[Interactions, pd.DataFrame] | None:
    if (pairs := batch.library.pairs) is None:
        return None
    effect, variance = scores.guide_effect.double(), scores.guide_se.double().square_()
    groups = batch.tensor(pairs.groups[:, pairs.testable])
    found = interactions(effect, variance, batch.layout.gene, batch.layout.genes, groups)
    return Interactions(*(part.cpu() for part in found)), pairs.names[pairs.testable]


def _offtargets(scores: Scores, screen: Screen, options: HitselectOptions, ledger: Ledger) -> pd.DataFrame:
    """The transcripts that the seeds of the most enriched or depleted hairpins match too often (GESS)."""
    if screen.transcripts is None:
        return pd.DataFrame()
    members = seed_members(screen.sequences, options.strand, scores.guide_effect.device, ledger)
    if members is None:
        raise InputError(
            "transcripts is set, but the input has no hairpin sequences; add them, or set columns.sequence"
        )
    z, names = scores.guide_effect / scores.guide_se, [contrast.name for contrast in screen.contrasts]
    table = offtarget_table(z, names, members, screen.transcripts).rename(columns={"feature": "contrast"})
    return table.assign(direction=table["direction"].map({"high": "enriched", "low": "depleted"}))


def _record_unread(scores: Scores, contrasts: Sequence[Contrast], library: Library, ledger: Ledger) -> None:
    unread, unmeasured = scores.guide_effect.isnan().numpy(), scores.matrix.isnan().numpy() & ~library.apart
    for kind, reason, names, missing in (
        ("guide", "no reads", library.guides, unread),
        ("gene", "no guide has reads", library.genes, unmeasured),
    ):
        if len(contrasts) > MOST_LISTED:
            times = missing.sum(0)
            places = zip(names[times > 0], times[times > 0], strict=True)
            ledger.leave_out(kind, reason, (f"{name} in {counted(count, 'contrast')}" for name, count in places))
            continue
        for contrast, row in zip(contrasts, missing, strict=True):
            where = "" if kind == "guide" and len(contrasts) == 1 else f" in {contrast.name}"
            ledger.leave_out(kind, reason, (f"{name}{where}" for name in names[row]))
    if gaps := int(unmeasured[:, ~unmeasured.all(0)].sum()):
        ledger.note(f"The effect matrix has 0 in {counted(gaps, 'place')} where a gene had no reads in a contrast.")
