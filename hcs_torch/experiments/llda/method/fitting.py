"""Learning the topics from the experiments that share a mechanism."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.llda.method.counts import Profiles
from hcs_torch.experiments.llda.method.describe import gene_functions
from hcs_torch.experiments.llda.method.labels import Annotations, match_labels
from hcs_torch.experiments.llda.method.model import Library, LldaModel
from hcs_torch.experiments.llda.method.screen import Screen
from hcs_torch.experiments.llda.method.selection import plan_topics, select_topics
from hcs_torch.experiments.llda.method.tree import baseline, distances_of
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.topics.em_step import Corpus, Topics, emission, place
from hcs_torch.ops.topics.profiles import explained

MDL_COLUMNS = ("topics", "mdl", "elbo", "penalty", "worst_elbo", "elbo_sd", "agreement", "chosen")


def fit_model(
    screen: Screen,
    profiles: Profiles,
    sharing: np.ndarray,
    annotations: Sequence[Annotations],
    options: LldaOptions,
    ledger: Ledger,
) -> tuple[LldaModel, dict[str, pd.DataFrame]]:
    """The model, which has no topics if nothing is shared, and the tables that only a fit gives."""
    by_name = profiles.experiments.argsort()  # so that the file's order has no say
    names, counts = profiles.experiments[by_name], profiles.counts[by_name.tolist()]
    distances = distances_of(counts)
    treatments = profiles.background.treatments[profiles.background.names.get_indexer(names)]
    labels = (
        match_labels(annotations, screen, profiles.rows, options.columns.get("category"), ledger)
        if annotations
        else None
    )
    plan = plan_topics(distances, sharing[by_name], treatments, options.topics, ledger)
    if plan is None:
        return _without_topics(screen, profiles), {"mdl": pd.DataFrame(columns=MDL_COLUMNS)}

    marks = torch.tensor(labels.marks, device=counts.device) if labels else None
    corpus = Corpus.of(counts[plan.members.tolist()], marks, options.label_weight)
    topics, mdl, restarts = select_topics(corpus, plan, options, ledger)
    emitted = emission(corpus, topics.beta[None], topics.eta[None])[0]
    members = by_name[plan.members]
    shares = _shares(profiles.counts, members, topics, emitted)
    unexplained = 1 - explained(profiles.counts, shares, topics.beta, profiles.counts.sum(1, keepdim=True))
    has_topic = sharing & np.isin(np.arange(len(names)), members)
    model = LldaModel(
        recipe=profiles.recipe,
        identifiers=pd.Index(screen.scores.index[profiles.rows], dtype=object),
        genes=screen.names[profiles.rows],
        functions=labels.functions if labels else pd.Index([], dtype=object),
        experiments=profiles.experiments,
        alpha=topics.alpha.cpu().numpy(),
        beta=topics.beta.cpu().numpy(),
        eta=topics.eta.cpu().numpy(),
        emitted=emitted.cpu().numpy(),
        shares=shares.cpu().numpy(),
        unexplained=unexplained.cpu().numpy(),
        library=_library(screen, profiles, (shares.argmax(1).cpu().numpy() + 1) * has_topic),
    )
    tables = {"mdl": mdl, "restarts": restarts, **_baselines(model, names, counts, distances, options.top_genes)}
    if labels:
        tables["gene_functions"] = gene_functions(model, labels.marks.max(1))
    return model, tables


def _shares(counts: Tensor, members: np.ndarray, topics: Topics, emitted: Tensor) -> Tensor:
    """The topic shares of all experiments: as fitted for the ``members``, and with the topics frozen for the rest."""
    gamma = counts.new_empty(len(counts), len(topics.alpha))
    gamma[members.tolist()] = topics.gamma
    if others := np.setdiff1d(np.arange(len(counts)), members).tolist():
        gamma[others] = place(counts[others], emitted, topics.alpha)
    return gamma / gamma.sum(1, keepdim=True)


def _baselines(
    model: LldaModel, names: pd.Index, counts: Tensor, distances: np.ndarray, top_genes: int
) -> dict[str, pd.DataFrame]:
    """The trees of the experiments and of the topics' top genes."""
    top = np.unique(np.argsort(-model.beta, axis=0, kind="stable")[:top_genes])
    tables = {}
    for key, leaves, apart in (
        ("experiment", names, distances),
        ("gene", model.genes[top], distances_of(counts[:, top.tolist()].T)),
    ):
        tables[f"{key}_clusters"], tables[f"{key}_tree"] = baseline(apart, leaves, key, len(model.topics))
    return tables


def _library(screen: Screen, profiles: Profiles, topic: np.ndarray) -> Library:
    tails, common = profiles.tails.cpu().numpy().ravel(), profiles.background.common
    cells = np.flatnonzero(tails != 0)
    return Library(
        identifiers=pd.Index(screen.scores.index[profiles.tail_rows], dtype=object),
        genes=screen.names[profiles.tail_rows],
        cells=cells,
        tails=tails[cells],
        topic=topic,
        common=np.zeros(len(profiles.tail_rows), np.float32) if common is None else common,
    )


def _without_topics(screen: Screen, profiles: Profiles) -> LldaModel:
    experiments, genes = profiles.counts.shape
    return LldaModel(
        recipe=profiles.recipe,
        identifiers=pd.Index(screen.scores.index[profiles.rows], dtype=object),
        genes=screen.names[profiles.rows],
        functions=pd.Index([], dtype=object),
        experiments=profiles.experiments,
        alpha=np.empty(0),
        beta=np.empty((genes, 0), np.float32),
        eta=np.empty((0, 0), np.float32),
        emitted=np.empty((genes, 0), np.float32),
        shares=np.empty((experiments, 0), np.float32),
        unexplained=np.ones(experiments, np.float32),
        library=_library(screen, profiles, np.zeros(experiments, np.int64)),
    )
