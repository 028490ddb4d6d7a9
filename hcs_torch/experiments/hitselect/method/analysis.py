"""HiTSelect from end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import counted
from hcs_torch.experiments.hitselect.method.baselines import METHODS, compare, label_genes, rank_by_all
from hcs_torch.experiments.hitselect.method.columns import CountTable
from hcs_torch.experiments.hitselect.method.counts import Counts
from hcs_torch.experiments.hitselect.method.design import Contrast, plan
from hcs_torch.experiments.hitselect.method.library import Library, arrange
from hcs_torch.experiments.hitselect.method.quality import free_name, sample_quality
from hcs_torch.experiments.hitselect.method.scoring import Scores, score
from hcs_torch.experiments.hitselect.options import DIRECTIONS, HitselectOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.result import Result

FOCUSED = 1000  # genes; a smaller library was usually chosen for its likely hits


@dataclass(repr=False)
class HitselectResult(Result):
    """The tables of a run, named as their files are."""

    genes: pd.DataFrame  # a row a contrast, direction and gene, by rank
    guides: pd.DataFrame  # a row a contrast and guide
    effects: pd.DataFrame  # genes x contrasts
    controls: pd.DataFrame  # as genes, for the named controls
    samples: pd.DataFrame
    correlations: pd.DataFrame
    validation: pd.DataFrame
    overlap: pd.DataFrame
    contrasts: list[Contrast]
    library: Library
    ledger: Ledger

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, by name."""
        return {name: table for name, table in super().tables().items() if len(table)}


def analyse(
    tables: Sequence[CountTable],
    design: pd.DataFrame | None,
    lists: Mapping[str, list[str]],
    options: HitselectOptions,
    ledger: Ledger,
) -> HitselectResult:
    """Rank the genes of ``tables`` in both directions of every contrast.

    ``lists`` holds the names of control_genes, control_guides, true_genes and false_genes.
    """
    device = choose_device(options.device)
    with ledger.stage("arrange"):
        source = Counts(tables, options, ledger)
        contrasts = plan(source.samples, design, options, ledger)
        used = {name for contrast in contrasts for name in (*contrast.control, *contrast.treated)}
        samples, names = [name for name in source.samples if name in used], [contrast.name for contrast in contrasts]
        library, matrix = arrange(*source.of(samples), lists["control_genes"], lists["control_guides"], options, ledger)
        label = label_genes(library, lists["true_genes"], lists["false_genes"], ledger)
        counts = torch.from_numpy(matrix).to(device).contiguous()
    with ledger.stage("quality"):
        quality, correlations = sample_quality(counts, samples, contrasts, ledger)
    with ledger.stage("score"):
        scores = score(counts, samples, contrasts, library, options)
    with ledger.stage("baselines"):
        ranks = rank_by_all(scores, library, options.seed) if options.baselines else scores.genes.rank[:, :, None]
        validation, overlap = compare(ranks, scores, label, names, options.top)
    with ledger.stage("tables"):
        genes, controls = _gene_tables(scores, ranks, library, names)
        guides, effects = _guide_table(scores, library, names, ledger), _effects(scores, library, names, ledger)
    if len(effects) < FOCUSED and not library.null_from_controls:
        ledger.note(
            "The null assumes that most genes do nothing. If this small library is rich in hits, many will be "
            "missed: name neutral genes in control_genes."
        )
    return HitselectResult(
        genes, guides, effects, controls, quality, correlations, validation, overlap, contrasts, library, ledger
    )


def _gene_tables(scores: Scores, ranks: Tensor, library: Library, names: list[str]) -> list[pd.DataFrame]:
    """The tested genes, and the controls. Effects get their sign back: negative is depleted."""
    genes, count = scores.genes, len(library.genes)
    sign = torch.tensor([[1], [-1]], device=ranks.device)
    columns = {
        "rank": genes.rank,
        "score": genes.score,
        "effect": genes.effect * sign + 0.0,  # no minus zero
        "se": genes.variance.sqrt().nan_to_num(posinf=torch.nan),
        "active": genes.active,
        "guides": genes.guides,
        "p": genes.p,
        "fdr": genes.fdr,
        **({"list_overlap": scores.overlap} if scores.overlap.numel() else {}),
        **{f"{method}_rank": ranks[:, :, at] for at, method in enumerate(METHODS[: ranks.shape[2]]) if at},
    }
    places = torch.arange(ranks.numel() // ranks.shape[2], device=ranks.device).view_as(genes.rank)
    by_rank = torch.empty_like(places).scatter_(2, genes.rank - 1, places).flatten()
    tested = genes.fdr.isfinite()
    own = [key for key in columns if not key.endswith(("rank", "fdr", "overlap"))]
    frames = []
    for rows, keys in ((tested, list(columns)), (~tested & (genes.guides > 0), own)):
        at = by_rank[rows.flatten()[by_rank]]
        row, gene = np.divmod(at.cpu().numpy(), count)
        about = {"contrast": _texts(names, row // 2), "direction": _texts(DIRECTIONS, row % 2)}
        values = {key: columns[key].flatten().index_select(0, at).cpu().numpy() for key in keys}
        frames.append(pd.DataFrame({**about, "gene": library.genes.take(gene), **values}, copy=False))
    return frames


def _guide_table(scores: Scores, library: Library, names: list[str], ledger: Ledger) -> pd.DataFrame:
    used = scores.effect.isfinite().cpu().numpy()
    for name, own in zip(names, used, strict=True):
        unread = library.guides[~own]
        ledger.leave_out("guide", "no reads", unread if len(names) == 1 else (f"{guide} in {name}" for guide in unread))
    contrast, guide = used.nonzero()
    values = {key: getattr(scores, key).float().cpu().numpy()[used] for key in ("control", "treated", "effect", "se")}
    about = {
        "contrast": _texts(names, contrast),
        "guide": library.guides.take(guide),
        "gene": library.genes.take(library.gene[guide]),
    }
    active = _texts(("no", *DIRECTIONS), scores.active.cpu().numpy()[used])
    return pd.DataFrame({**about, **values, "active": active}, copy=False)


def _effects(scores: Scores, library: Library, names: list[str], ledger: Ledger) -> pd.DataFrame:
    measured = (scores.genes.guides[:, 0] > 0).cpu().numpy()
    for name, own in zip(names, measured | library.control, strict=True):
        ledger.leave_out("gene", "no guide has reads", (f"{gene} in {name}" for gene in library.genes[~own]))
    kept = measured.any(0) & ~library.control
    if gaps := int((~measured[:, kept]).sum()):
        ledger.note(f"The effect matrix has 0 in {counted(gaps, 'place')} where a gene had no reads in a contrast.")
    header = [free_name(name, ["gene", *names]) if name == "gene" else name for name in names]
    table = pd.DataFrame(scores.matrix.cpu().numpy()[:, kept].T, columns=header)
    return pd.concat([pd.DataFrame({"gene": library.genes[kept]}), table], axis=1)


def _texts(names: Sequence[str], numbers: np.ndarray) -> pd.Index:
    return pd.Index(list(names)).take(numbers)
