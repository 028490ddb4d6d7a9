"""What the fitted models say, as tables: weights, profiles, paths, rankings and hits."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library
from hcs_torch.errors import some
from hcs_torch.experiments.mram.method.training import Fits, TrainingSets
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.ranking.entropy import entropy, entropy_test
from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.sort import sort
from hcs_torch.tables.roles import SAMPLE

MODELS = np.array(["optimal", "selective"], dtype=object)


def describe_models(fits: Fits, sets: TrainingSets, columns: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
    """The tables ``models``, ``weights``, ``profiles``, ``path`` and ``traces``. ``columns`` are the fitted ones."""
    path, names = fits.final, np.array(sets.names, dtype=object)
    stops = torch.stack([path.optimal, path.selective], 1)
    coef = path.coef[torch.arange(len(names), device=stops.device)[:, None], stops]
    cell = columns.groupby(["readout", "time"], sort=False).ngroup()
    cells = columns.loc[~cell.duplicated(), ["readout", "time"]].reset_index(drop=True)
    cell_of = torch.tensor(cell.to_numpy(), device=stops.device)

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
        **{"lambda": path.lambdas.gather(1, stops)},
        cv_error=path.error.gather(1, stops),
        intercept=path.intercept.gather(1, stops),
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
    at, stop = _array(followed.nonzero()).T
    steps = {"lambda": path.lambdas, "cv_error": path.error, "cv_se": path.se, "features": along.sum(2)}
    curve = _table(training_set=names[at], step=stop + 1, **{name: part[followed] for name, part in steps.items()})
    at, stop, place = _array(along.nonzero()).T
    penalty = {"lambda": _array(path.lambdas)[at, stop]}
    traces = _table(training_set=names[at], step=stop + 1, **penalty, **cells.iloc[place], selected=along[along != 0])
    return {"models": models, "weights": weights, "profiles": profiles, "path": curve, "traces": traces}


def rank_genes(
    x: Tensor, fits: Fits, sets: TrainingSets, groups: pd.DataFrame, options: MramOptions, ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The library genes of each set that has a model, by falling score, and where the controls fall among them."""
    path, names = fits.final, np.array(sets.names, dtype=object)
    own = torch.arange(len(names), device=x.device)
    has_optimal, has_selective = (path.coef[own, stop].any(1) for stop in (path.optimal, path.selective))
    selective = has_selective & (options.rank_with == "selective")
    if (empty := names[_array(has_optimal & ~has_selective)]).size:
        ledger.note(f"The selective model has no feature for {some(empty)}; the optimal model ranks the genes.")
    if (failed := names[_array(~fits.converged)]).size:
        ledger.note(f"Some fits for {some(failed)} did not meet the KKT conditions; try larger lambdas.")
    ledger.leave_out("ranking", "no feature predicts the set better than none", names[_array(~has_optimal)])

    scores = path.scores(x, path.selective.where(selective, path.optimal))[has_optimal]
    about = {"training_set": names, "model": MODELS[_array(selective.long())]}
    about = {name: values[_array(has_optimal)] for name, values in about.items()}
    library = int((groups["role"] == SAMPLE).sum())
    listed = ["gene", "plate"] if options.group == "plate" else ["gene"]

    ordered, order = scores[:, :library].sort(dim=1, descending=True, stable=True)
    genes = _table(
        training_set=about["training_set"].repeat(library),
        **groups[listed].iloc[_array(order).ravel()],
        rank=np.tile(np.arange(1, library + 1), len(scores)),
        score=ordered,
        in_training_set=sets.label[has_optimal][:, sets.unit].gather(1, order),
        model=about["model"].repeat(library),
        left_out_rank=fits.left_out_rank[selective.long(), own][has_optimal].gather(1, order),
    )
    above = library - torch.searchsorted(sort(scores[:, :library]), scores[:, library:].contiguous(), right=True)
    controls = _table(
        training_set=about["training_set"].repeat(len(groups) - library),
        **groups.rename(columns={"gene": "control"}).iloc[np.tile(np.arange(library, len(groups)), len(scores))],
        rank=above + 1,
        score=scores[:, library:],
        in_training=sets.eligible[has_optimal][:, sets.unit[library:]],
    )
    return genes, controls


def list_hits(
    genes: pd.DataFrame, weights: pd.DataFrame, screen: Library, reagents: Tensor, columns: pd.DataFrame, count: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both ends of each ranking, as far as ``count`` new genes, and their reagents' places on the heaviest feature."""
    new = ~genes["in_training_set"]
    by_set = new.groupby(genes["training_set"], sort=False)
    above, below = by_set.cumsum() - new, by_set.transform("sum") - by_set.cumsum()
    end = np.where(above <= below, "top", "bottom")
    hits = genes.assign(end=end)[np.minimum(above, below) < count].reset_index(drop=True)

    heaviest = weights.drop_duplicates(["training_set", "model"])[["training_set", "model", "feature"]]
    keys = [name for name in ("gene", "plate") if name in hits]
    members = screen.reagents.assign(unit=screen.reagents.index)
    marked = hits.merge(heaviest).merge(members.loc[members["role"] == SAMPLE, [*keys, "reagent", "unit"]])
    place, features = pd.factorize(marked["feature"])
    values = reagents[pd.Index(columns["name"]).get_indexer(features).tolist()]
    ranks = doubled_ranks(values) / 2 if len(values) else values
    at = (place, marked["unit"].to_numpy())
    marked["value"] = values.cpu().numpy()[at]
    marked["reagent_rank"] = ranks.where(ranks > 0, torch.nan).cpu().numpy()[at]
    return hits, marked[["training_set", "end", "rank", *keys, "reagent", "feature", "value", "reagent_rank"]]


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
