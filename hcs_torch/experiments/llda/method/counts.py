"""Scores to counts: which genes are hits, and how much each weighs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.background import MIRRORED, Background, subtract
from hcs_torch.experiments.llda.method.judging import TOTAL, Judged, Scale, judge_all, scaled
from hcs_torch.experiments.llda.method.model import Library, LldaModel
from hcs_torch.experiments.llda.method.panels import rejudge_by_peers, rejudge_by_quiet_ones
from hcs_torch.experiments.llda.method.recipe import Recipe, choose_recipe
from hcs_torch.experiments.llda.method.screen import Screen
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.topics.noise import TAIL_Z

SAMPLED = 256  # experiments that are enough to tell what kind of table this is


@dataclass
class Profiles:
    """The experiments that have a hit. Genes are in the order of their identifiers, so that the file's has no say."""

    experiments: pd.Index
    counts: Tensor  # (experiments, genes that are a hit somewhere), float32
    rows: np.ndarray  # of those genes, in the screen
    tails: Tensor  # (experiments, all genes): how far z lies beyond TAIL_Z, with its sign
    tail_rows: np.ndarray  # of all genes, in the screen
    noise: pd.Series  # the sd of every experiment with scores, also without a hit; NaN where it was not estimated
    recipe: Recipe
    two_ended: bool  # whether the scores have an insensitive end that mirrors their noise
    background: Background  # of all experiments with scores, and of the genes of ``tails``
    set_aside: pd.DataFrame  # experiment, gene and z of the hits that were mostly background


def to_counts(
    screen: Screen,
    replicates: Mapping[str, str],
    trained: LldaModel | None,
    options: LldaOptions,
    device: torch.device,
    ledger: Ledger,
) -> Profiles:
    """Weigh the hits of each experiment. What ``options`` leave open comes from ``trained``, or from the scores."""
    order = screen.scores.index.argsort()
    names, table = _with_scores(screen, order, ledger)
    sample = torch.tensor(table[names.argsort()[:: math.ceil(len(names) / SAMPLED)]], device=device)
    recipe = choose_recipe(sample, options, trained.recipe if trained else None, ledger)
    scale = Scale.of(sample, recipe)
    judged = judge_all(table, scale, device)
    treatments = pd.factorize(pd.Index([replicates.get(name, name) for name in names], dtype=object))[0]
    background = Background(_on_host(judged.z), names, treatments, not recipe.takes_scores_as_weights, device)
    if not trained:
        _find_noise_and_background(judged, background, table, scale, options, ledger)
    elif trained.library and trained.library.common.any() and options.remove_background:
        background.common = _known_common(trained.library, screen)[order]
        subtract(background.z, np.arange(len(names)), background.common)
    set_aside = _take_out(background, judged, screen.names[order], recipe)

    counts, z, _, sd, filled = judged
    if len(with_gaps := names[filled.cpu().numpy()]):
        ledger.note(f"The zeros of {some(with_gaps)} do not fit the other scores, and were taken as missing values.")
    noise = pd.Series(sd.cpu().numpy(), names)
    has_hit, is_hit = (counts.amax(1) > 0).cpu().numpy(), (counts.amax(0) > 0).cpu().numpy()
    _leave_out_experiments(noise, has_hit, recipe, ledger)
    ledger.leave_out("gene", "a hit in no experiment", screen.names[np.sort(order[~is_hit])])
    experiments, genes = (torch.tensor(np.flatnonzero(wanted), device=device) for wanted in (has_hit, is_hit))
    counts = counts[experiments][:, genes]
    if recipe.scale == "none" and counts.sum() < TOTAL * len(counts) and counts.frac().any():
        counts *= TOTAL * len(counts) / counts.sum()  # in small units, the priors would outweigh the scores
    return Profiles(
        experiments=names[has_hit],
        counts=counts,
        rows=order[is_hit],
        tails=torch.nn.functional.softshrink(z[experiments].nan_to_num_(), TAIL_Z),
        tail_rows=order,
        noise=noise,
        recipe=recipe,
        two_ended=scale.signed,
        background=background,
        set_aside=set_aside,
    )


def _on_host(z: Tensor) -> np.ndarray:
    return z.cpu().numpy().copy()


def _find_noise_and_background(
    judged: Judged, background: Background, table: np.ndarray, scale: Scale, options: LldaOptions, ledger: Ledger
) -> None:
    """A batch makes experiments repeat each other as a focused panel does, so one that has a witness goes first."""
    if options.remove_background:
        background.remove_common_response()
        background.remove_dense_batches(scale.signed)
    if scale.recipe.cutoff is None and all(batch.evidence == MIRRORED for batch in background.batches):
        by_peers = rejudge_by_peers(judged, table, scale, ledger)
        if rejudge_by_quiet_ones(judged, table, background.names, scale, ledger) or by_peers:
            background.start_again(_on_host(judged.z))
            return
    if options.remove_background:
        background.remove_sparse_batches()
        background.remove_erratic_strains()
        background.remove_strays()


def _known_common(library: Library, screen: Screen) -> np.ndarray:
    """The common response of a model's experiments, by row of the ``screen``."""
    rows, common = screen.match(library.identifiers, library.genes), np.zeros(len(screen.names), np.float32)
    common[rows[rows >= 0]] = library.common[rows >= 0]
    return common


def _take_out(background: Background, judged: Judged, genes: pd.Index, recipe: Recipe) -> pd.DataFrame:
    """Give ``judged`` the z that the ``background`` leaves. Returns the hits that lose over half of theirs."""
    if not background.batches and not background.strays and not len(background.erratic) and background.common is None:
        return pd.DataFrame()
    z = torch.from_numpy(background.z).to(judged.z.device)
    left = (z / judged.z).nan_to_num_(0).clamp_(max=1)
    experiment, gene = ((judged.weights > 0) & (left < 0.5)).nonzero().cpu().numpy().T
    lost = {"experiment": background.names[experiment], "gene": genes[gene], "z": _on_host(judged.z)[experiment, gene]}
    scaled(judged.weights.mul_(left.square().where(left >= 0.5, 0.0)), recipe.scale)
    judged.z.copy_(z)
    return pd.DataFrame(lost)


def _with_scores(screen: Screen, order: np.ndarray, ledger: Ledger) -> tuple[pd.Index, np.ndarray]:
    """The experiments that are not empty, and their scores (experiments, genes in ``order``)."""
    names, table = screen.scores.columns, screen.scores.to_numpy().T.take(order, axis=1)
    empty = np.isnan(table).all(1)
    if empty.all():
        raise InputError("input holds no scores, only empty cells; export it again")
    ledger.leave_out("experiment", "no scores", names[empty])
    return (names[~empty], table[~empty]) if empty.any() else (names, table)


def _leave_out_experiments(noise: pd.Series, has_hit: np.ndarray, recipe: Recipe, ledger: Ledger) -> None:
    flat = (noise == 0).to_numpy()
    if flat.any() and (recipe.scores != "defect" or flat.all()):
        raise InputError(
            f"{some(noise.index[flat])}: no spread (half or more of the scores are equal), so hits cannot be told from "
            "noise; set exclude to leave such experiments out, or set cutoff to the score that a hit must pass"
        )
    ledger.leave_out("experiment", "no spread, so no hit", noise.index[flat])
    ledger.leave_out("experiment", "no hit", noise.index[~has_hit & ~flat])
