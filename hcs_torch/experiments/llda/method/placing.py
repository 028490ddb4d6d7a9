"""Placing new compounds among the topics and the experiments of a fitted model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.checks import check_coverage
from hcs_torch.experiments.llda.method.counts import Profiles
from hcs_torch.experiments.llda.method.model import Library, LldaModel
from hcs_torch.experiments.llda.method.neighbours import Neighbours, among_known, by_topic_shares
from hcs_torch.experiments.llda.method.screen import Screen
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.topics.em_step import place
from hcs_torch.ops.topics.profiles import explained

NOVEL = 0.5  # of a profile unexplained: most of what the compound does is then new to the model


class Placement(NamedTuple):
    """Where experiments lie among a model's topics."""

    experiments: pd.Index
    shares: np.ndarray  # (experiments, topics)
    topic: np.ndarray  # (experiments,) from 1; 0 for none
    measures: pd.DataFrame  # by experiment: how well the topics explain it

    @classmethod
    def of(cls, model: LldaModel) -> "Placement":
        """That of the model's own experiments."""
        measures = pd.DataFrame({"unexplained": model.unexplained}, model.experiments)
        return cls(experiments=model.experiments, shares=model.shares, topic=model.topic, measures=measures)


def place_in(
    model: LldaModel, screen: Screen, profiles: Profiles, options: LldaOptions, ledger: Ledger
) -> tuple[Placement, Neighbours]:
    """The shares of the experiments that have a hit among the model's genes, and the neighbours of all."""
    rows = screen.match(model.identifiers, model.genes)
    if len(rows) and (rows < 0).all():
        raise InputError(
            f"input has none of the model's genes: it has {some(screen.names, 3)}, and the model "
            f"{some(model.genes, 3)}; use the same kind of identifier, or set columns.gene to the column that has it"
        )
    check_coverage(rows >= 0, ledger)
    ledger.leave_out("gene of the model", "not in the input", model.genes[rows < 0])
    column = pd.Index(profiles.rows).get_indexer(rows)  # -1 picks the column of zeros that is added
    counts = torch.nn.functional.pad(profiles.counts, (0, 1))[:, column.tolist()]
    shares, measures = _shares(model, counts, profiles)
    placed = (counts.sum(1) > 0).cpu().numpy()
    ledger.leave_out("experiment", "no hit among the model's genes", profiles.experiments[~placed])
    names, shares = profiles.experiments[placed], shares[np.flatnonzero(placed).tolist()]

    # The column in front wins only where there are no topics.
    topic = torch.nn.functional.pad(shares, (1, 0)).argmax(1).cpu().numpy()
    if model.library is None:
        neighbours = by_topic_shares(names, shares, model, options.neighbours)
    else:
        known = _known_tails(model.library, screen, profiles)
        neighbours = among_known(profiles, model, known, options)
        # Like its nearest known experiment, or without one, it has no topic.
        topic *= neighbours.first["nearest"][names].isin(model.experiments[model.topic > 0]).to_numpy()
    return Placement(experiments=names, shares=shares.cpu().numpy(), topic=topic, measures=measures), neighbours


def _shares(model: LldaModel, counts: Tensor, profiles: Profiles) -> tuple[Tensor, pd.DataFrame]:
    """The topic shares of ``counts`` on the model's genes, and how much of the whole profiles they leave."""
    emitted, alpha, beta = (torch.tensor(part).to(counts) for part in (model.emitted, model.alpha, model.beta))
    gamma = place(counts, emitted, alpha) if len(alpha) else counts[:, :0]
    shares, totals = gamma / gamma.sum(1, keepdim=True), profiles.counts.sum(1, keepdim=True)
    left = {"unexplained": 1 - explained(counts, shares, beta, totals), "outside": 1 - counts.sum(1) / totals[:, 0]}
    table = pd.DataFrame({name: part.clamp(min=0).cpu().numpy() for name, part in left.items()}, profiles.experiments)
    return shares, table.assign(novel=table["unexplained"] > NOVEL)


def _known_tails(library: Library, screen: Screen, profiles: Profiles) -> Tensor:
    """The library's tails (known experiments, the genes of ``profiles.tails``)."""
    column = pd.Index(profiles.tail_rows).get_indexer(screen.match(library.identifiers, library.genes))
    experiment, gene = np.divmod(library.cells, len(library.genes))
    screened = column[gene] >= 0
    tails = np.zeros((len(library.topic), len(profiles.tail_rows)), np.float32)
    tails[experiment[screened], column[gene[screened]]] = library.tails[screened]
    return torch.from_numpy(tails).to(profiles.tails.device)
