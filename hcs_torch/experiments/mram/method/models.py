"""What the fitted models say, as tables: weights, profiles, paths, rankings and hits."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library
from hcs_torch.errors import some
from hcs_torch.experiments.mram.method.discriminant import Ranking
from hcs_torch.experiments.mram.method.training import Fits, TrainingSets
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.ranking.entropy import entropy, entropy_test
from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.sort import argsort, sort
from hcs_torch.tables.roles import SAMPLE

HIT_FDR = 0.05
DISCRIMINANT = "discriminant"
MODELS = np.array(["optimal", "selective"], dtype=object)


def describe_models(fits: Fits, sets: TrainingSets, columns: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
    """The tables ``models``, ``weights``, ``profiles``, ``path`` and ``traces``. ``columns`` are the fitted ones."""
    path, names = fits.final, np.array(sets.names, dtype=object)
    penalties = torch.stack([path.optimal, path.selective], 1)
    coef = path.coef[torch.arange(len(names), device=penalties.device)[:, None], penalties]
    cell = columns.groupby(["readout", "time"], sort=False).ngroup()
    cells = columns.loc[~cell.duplicated(), ["readout", "time"]].reset_index(drop=True)
    cell_of = torch.tensor(cell.to_numpy(), device=penalties.device)

    def count(values: Tensor) -> Tensor:
        chosen = (values != 0).int()
        return chosen.new_zeros((*values.shape[:2], len(cells))).index_add_(2, cell_of, chosen)

    counts, available = count(coef), torch.bincount(cell_of)
    models = _table(
        training_set=names.repeat(2),
        model=np.tile(MODELS, len(names)),
        positives=sets.label.sum(1).repeat_interleave(2),
        negatives=(sets.eligible & ~sets.label).sum(1).repeat_interleave(2),
        features=counts.sum(2),
        **{"lambda": path.lambdas.gather(1, penalties)},
        cv_error=path.error.gather(1, penalties),
        intercept=path.intercept.gather(1, penalties),
        entropy=entropy(counts),
        entropy_p=entropy_test(counts.flatten(0, 1), available, seed),
        converged=fits.converged.repeat_interleave(2),
    )

    at, model, column = _array(coef.nonzero()).T
    scaled = 100 * coef.abs() / coef.abs().sum(2, keepdim=True)
    weights = _table(
        training_set=names[at],
        model=MODELS[model],
        feature=columns["name"].to_numpy()[column],
        weight=coef[coef != 0],
        scaled_weight=scaled[coef != 0],
        **{name: columns[name].to_numpy()[column] for name in ("readout", "time")},
    )
    weights = weights.iloc[np.lexsort((-weights["scaled_weight"], model, at))].reset_index(drop=True)

    at, model, place = np.indices(counts.shape).reshape(3, -1)
    profiles = _table(training_set=names[at], model=MODELS[model], **cells.iloc[place], selected=counts)
    profiles["available"] = _array(available)[place]

    along, followed = count(path.coef), ~path.error.isnan()
    at, step = _array(followed.nonzero()).T
    steps = {"lambda": path.lambdas, "cv_error": path.error, "cv_se": path.se, "features": along.sum(2)}
    curve = _table(training_set=names[at], step=step + 1, **{name: part[followed] for name, part in steps.items()})
    at, step, place = _array(along.nonzero()).T
    penalty = {"lambda": _array(path.lambdas)[at, step]}
    traces = _table(training_set=names[at], step=step + 1, **penalty, **cells.iloc[place], selected=along[along != 0])
    return {"models": models, "weights": weights, "profiles": profiles, "path": curve, "traces": traces}


class Chosen(NamedTuple):
    """The model that ranks each set's genes."""

    model: np.ndarray  # (sets,) its name; empty where there is none
    scores: Tensor  # (sets, groups)
    left_out_rank: Tensor  # (sets, groups)


def choose_models(
    ranking: Ranking, lasso: Tensor, fits: Fits, sets: TrainingSets, rank_with: str, ledger: Ledger
) -> Chosen:
    """Take each set's ranking from the discriminant, or from ``lasso`` (2, sets, groups), as ``rank_with`` says."""
    path, names = fits.final, np.array(sets.names, dtype=object)
    if (failed := names[_array(~fits.converged)]).size:
        ledger.note(f"Some Lasso fits for {some(failed)} did not converge; try larger lambdas.")
    if rank_with == DISCRIMINANT:
        return Chosen(np.full(len(names), DISCRIMINANT, object), ranking.scores, ranking.left_out_rank)
    at = torch.arange(len(names), device=lasso.device)
    has_optimal, has_selective = (path.coef[at, penalty].any(1) for penalty in (path.optimal, path.selective))
    selective = (has_selective & (rank_with == "selective")).long()
    if (empty := names[_array(has_optimal & ~has_selective)]).size and rank_with == "selective":
        ledger.note(f"The selective model has no feature for {some(empty)}; the optimal model ranks the genes.")
    ledger.leave_out("ranking", "no feature predicts the set better than none", names[_array(~has_optimal)])
    model = np.where(_array(has_optimal), MODELS[_array(selective)], "")
    return Chosen(model, lasso[selective, at], fits.left_out_rank[selective, at])


def rank_genes(
    chosen: Chosen, sets: TrainingSets, groups: pd.DataFrame, keys: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The library genes of each set that has a model, by falling score, and where the controls fall among them.

    The genes' index is each one's row of ``groups``, whose columns ``keys`` name it.
    """
    ranked = np.flatnonzero(chosen.model != "").tolist()
    names, scores = np.array(sets.names, dtype=object)[ranked], chosen.scores[ranked]
    library = int((groups["role"] == SAMPLE).sum())
    order = argsort(scores[:, :library], descending=True)
    genes = _table(
        training_set=names.repeat(library),
        **groups[keys].iloc[_array(order).ravel()],
        rank=np.tile(np.arange(1, library + 1), len(scores)),
        score=scores.gather(1, order),
        in_training_set=sets.label[ranked][:, sets.unit].gather(1, order),
        model=chosen.model[ranked].repeat(library),
        left_out_rank=chosen.left_out_rank[ranked].gather(1, order),
    )
    above = library - torch.searchsorted(sort(scores[:, :library]), scores[:, library:].contiguous(), right=True)
    controls = _table(
        training_set=names.repeat(len(groups) - library),
        **control_names(groups).iloc[np.tile(np.arange(len(groups) - library), len(scores))],
        rank=above + 1,
        score=scores[:, library:],
        in_training=sets.eligible[ranked][:, sets.unit[library:]],
    )
    return genes.set_axis(_array(order).ravel()), controls


def control_names(groups: pd.DataFrame) -> pd.DataFrame:
    """The control, role and plate of the groups that are no library genes."""
    return groups.loc[groups["role"] != SAMPLE, ["gene", "role", "plate"]].rename(columns={"gene": "control"})


def discriminant_table(ranking: Ranking, sets: TrainingSets, columns: pd.DataFrame) -> pd.DataFrame:
    """Each set's weights, with the feature that does most to set its genes apart first."""
    contribution = ranking.weights * ranking.difference
    order = argsort(contribution, descending=True)
    return _table(
        training_set=np.array(sets.names, dtype=object).repeat(len(columns)),
        feature=columns["name"].to_numpy()[_array(order)],
        weight=ranking.weights.gather(1, order),
        share=(contribution / contribution.sum(1, keepdim=True)).gather(1, order),
    )


def call_hits(genes: pd.DataFrame, seen: pd.Series, p: Tensor) -> pd.DataFrame:
    """``genes`` with p, fdr and hit, from the ``p`` (sets, groups) of the ``seen`` sets. The others have no hit."""
    at = pd.Index(seen).get_indexer(genes["training_set"])
    tested = at >= 0
    values = np.tile([np.nan, 1], (len(genes), 1))
    if tested.any():
        values[tested] = _array(torch.stack([p, adjust(p)], 2))[at[tested], genes.index[tested]]
    return genes.assign(p=values[:, 0], fdr=values[:, 1], hit=values[:, 1] <= HIT_FDR)


def list_ends(genes: pd.DataFrame, count: int) -> pd.DataFrame:
    """Both ends, as far as ``count`` new genes, of the rankings that were tested."""
    genes = genes[genes["p"].notna()]
    new = ~genes["in_training_set"]
    by_set = new.groupby(genes["training_set"].to_numpy(), sort=False)
    above, below = by_set.cumsum().to_numpy() - new, (by_set.transform("sum") - by_set.cumsum()).to_numpy()
    return genes.assign(end=np.where(above <= below, "top", "bottom"))[np.minimum(above, below).to_numpy() < count]


def hit_reagents(
    hits: pd.DataFrame, heaviest: pd.DataFrame, library: Library, reagents: Tensor, keys: list[str]
) -> pd.DataFrame:
    """The values and ranks of the hits' reagents in the ``heaviest`` feature of each set and model."""
    members = library.reagents[["reagent", "group"]].assign(unit=library.reagents.index)
    marked = hits.assign(group=hits.index).merge(heaviest).merge(members)
    place, features = pd.factorize(marked["feature"])
    values = reagents[pd.Index(library.columns["name"]).get_indexer(features).tolist()]
    ranks = doubled_ranks(values) / 2 if len(values) else values
    at = (place, marked["unit"].to_numpy())
    marked["value"] = values.cpu().numpy()[at]
    marked["reagent_rank"] = ranks.where(ranks > 0, torch.nan).cpu().numpy()[at]
    return marked[["training_set", "end", "rank", *keys, "reagent", "feature", "value", "reagent_rank"]]


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def _table(**columns: Tensor | np.ndarray | pd.Series) -> pd.DataFrame:
    """A table from columns of any shape, each read row by row."""
    return pd.DataFrame(
        {
            name: (_array(part) if isinstance(part, Tensor) else np.asarray(part)).ravel()
            for name, part in columns.items()
        }
    )
