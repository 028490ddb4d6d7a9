"""Each experiment's nearest ones, for those that share more hits than chance gives."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.llda.method.counts import Profiles
from hcs_torch.experiments.llda.method.describe import ranked
from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ops.topics.sharing import MOST_BY_NOISY_STRAINS, best_by_noisy_strains, find_sharing, most_similar


class Neighbours(NamedTuple):
    """Of the experiments with a hit."""

    table: pd.DataFrame  # experiment, neighbour, rank and similarity, of those that share
    first: pd.DataFrame  # by experiment: nearest, similarity and chance
    sharing: np.ndarray  # (experiments,) bool
    shuffles: int


def among_themselves(profiles: Profiles, options: LldaOptions) -> Neighbours:
    """Each experiment's neighbours among the others. Of equally similar ones, the first by name is the nearer."""
    names = profiles.experiments
    if len(names) < 2:
        return _nobody(names)
    by_name = names.argsort()
    tails = profiles.tails[by_name.tolist()]
    rows = profiles.background.names.get_indexer(names[by_name])
    unusable = torch.from_numpy(profiles.background.unusable_pairs()[np.ix_(rows, rows)]).to(tails.device)
    found = find_sharing(tails, None, options.neighbours, options.seed, two_ended=profiles.two_ended, unusable=unusable)
    back = by_name.argsort()
    index, similarity, chance, sharing = (
        part.cpu().numpy()[back] for part in (found.nearest, found.similarity, found.chance, found.shares)
    )
    return _tables(names, names[by_name], index, similarity, chance, sharing, found.shuffles)


def among_known(profiles: Profiles, model: LldaModel, known_tails: Tensor, options: LldaOptions) -> Neighbours:
    """The neighbours of new experiments among the model's, whose ``known_tails`` have the genes of ``profiles``."""
    names, by_name = profiles.experiments, model.experiments.argsort()
    if not len(names) or not len(by_name):
        return _nobody(names)
    known_tails = known_tails[by_name.tolist()]
    found = find_sharing(profiles.tails, known_tails, options.neighbours, options.seed, two_ended=profiles.two_ended)
    index, similarity, chance, sharing = (
        part.cpu().numpy() for part in (found.nearest, found.similarity, found.chance, found.shares)
    )
    # A known experiment without a topic may hold only noise, so the pair must pass as a whole table would.
    doubtful = sharing & (model.topic[by_name][index[:, 0]] == 0) & (similarity[:, 0] <= MOST_BY_NOISY_STRAINS)
    if doubtful.any():
        chance[doubtful] = chance[doubtful].clip(min=best_by_noisy_strains(known_tails, options.seed))
    sharing = similarity[:, 0] > chance
    return _tables(names, model.experiments[by_name], index, similarity, chance, sharing, found.shuffles)


def by_topic_shares(names: pd.Index, shares: Tensor, model: LldaModel, count: int) -> Neighbours:
    """Neighbours in a model that kept no hits, by the sum of sqrt(p q) over topic shares. Chance is not known."""
    overlap = (shares.sqrt() @ torch.tensor(model.shares).to(shares).sqrt().T).clamp_(max=1)
    index, similarity = (part.cpu().numpy() for part in most_similar(overlap, min(count, len(model.experiments))))
    chance, sharing = np.full(len(names), np.nan), np.ones(len(names), bool)
    return _tables(names, model.experiments, index, similarity, chance, sharing, shuffles=0)


def _nobody(names: pd.Index) -> Neighbours:
    unknown = np.full((len(names), 1), np.nan)
    index, sharing = np.zeros((len(names), 1), np.int64), np.zeros(len(names), bool)
    return _tables(names, names, index, unknown, unknown[:, 0], sharing, shuffles=0)


def _tables(
    names: pd.Index,
    others: pd.Index,
    index: np.ndarray,
    similarity: np.ndarray,
    chance: np.ndarray,
    sharing: np.ndarray,
    shuffles: int,
) -> Neighbours:
    table = ranked("experiment", names[sharing], "neighbour", others, index[sharing], similarity[sharing])
    table = table.rename(columns={"probability": "similarity"})
    table = table[table["similarity"] >= 0].reset_index(drop=True)  # the others may not be compared
    nearest = table[table["rank"] == 1].set_index("experiment").reindex(names)
    first = pd.DataFrame({"nearest": nearest["neighbour"], "similarity": nearest["similarity"], "chance": chance})
    return Neighbours(table=table, first=first, sharing=sharing, shuffles=shuffles)
