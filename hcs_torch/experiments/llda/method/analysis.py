"""Labeled LDA from end to end: fitting a compendium, and placing new compounds in a fitted one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.llda.method.baseline import cluster
from hcs_torch.experiments.llda.method.counts import Profiles, to_counts
from hcs_torch.experiments.llda.method.describe import describe_experiments, describe_topics, gene_functions
from hcs_torch.experiments.llda.method.labels import Annotations, match_labels
from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.experiments.llda.method.replicates import compare_replicates, replicate_groups
from hcs_torch.experiments.llda.method.screen import Screen, arrange
from hcs_torch.experiments.llda.method.selection import select_topics
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.topics.em_step import Corpus, emission, place
from hcs_torch.ops.topics.profiles import explained
from hcs_torch.ops.topics.starts import order_by_content
from hcs_torch.run.result import Result, empty_table

NOVEL = 0.5  # of a profile unexplained: most of what the compound does is then new to the model


@dataclass(repr=False)
class LldaResult(Result):
    """The model and the tables of a run, named as their files are. A table that a run does not make is empty."""

    model: LldaModel
    recipe: Recipe  # how this run's scores became counts
    placed: bool  # whether the experiments were placed in an earlier model
    ledger: Ledger
    topics: pd.DataFrame = empty_table()
    topic_genes: pd.DataFrame = empty_table()
    topic_functions: pd.DataFrame = empty_table()
    experiments: pd.DataFrame = empty_table()
    experiment_topics: pd.DataFrame = empty_table()
    experiment_functions: pd.DataFrame = empty_table()
    neighbours: pd.DataFrame = empty_table()
    replicates: pd.DataFrame = empty_table()
    pleiotropic: pd.DataFrame = empty_table()
    gene_functions: pd.DataFrame = empty_table()
    mdl: pd.DataFrame = empty_table()
    restarts: pd.DataFrame = empty_table()
    experiment_clusters: pd.DataFrame = empty_table()
    experiment_tree: pd.DataFrame = empty_table()
    gene_clusters: pd.DataFrame = empty_table()
    gene_tree: pd.DataFrame = empty_table()
    hits: pd.DataFrame = empty_table()
    defects: pd.DataFrame = empty_table()


def analyse(
    matrix: tuple[pd.DataFrame, pd.DataFrame],
    annotations: Sequence[Annotations],
    replicates: Mapping[str, str] | None,
    trained: LldaModel | None,
    options: LldaOptions,
    ledger: Ledger,
) -> LldaResult:
    """Fit topics to ``matrix`` (scores, columns of text) or, given a ``trained`` model, place its experiments there."""
    device = choose_device(options.device)
    with ledger.stage("counts"):
        screen = arrange(*matrix, options, device, ledger)
        groups = replicate_groups(replicates, screen.scores.columns, ledger)
        profiles = to_counts(screen, options, trained.recipe if trained else None, device, ledger)
    result = (
        LldaResult(trained, profiles.recipe, True, ledger)
        if trained
        else _fit(screen, profiles, annotations, options, ledger)
    )
    with ledger.stage("place" if trained else "describe"):
        model = result.model
        if trained:
            names, shares, measures = _place(screen, profiles, model, ledger)
        else:
            names, shares = model.experiments, torch.tensor(model.shares, device=device)
            measures = pd.DataFrame({"unexplained": model.unexplained}, names)
        vars(result).update(describe_topics(model))
        vars(result).update(describe_experiments(model, names, shares, bool(trained), options.neighbours))
        counts = profiles.counts[profiles.experiments.get_indexer(names).tolist()] if trained else profiles.counts
        result.replicates = compare_replicates(groups, names, shares, counts)
        result.hits, hits = _hits(screen, profiles)
        # Every experiment gets a row, so that one without a hit or a topic shows as that.
        listed = pd.DataFrame({"hits": hits.reindex(screen.scores.columns, fill_value=0)}).rename_axis("experiment")
        listed = listed.join([result.experiments.set_index("experiment"), measures]).astype({"topic": "Int64"})
        if trained:
            listed["novel"] = listed["unexplained"] > NOVEL
        result.experiments = listed.rename_axis("experiment").reset_index()
        if options.control:
            result.defects = screen.scores.rename_axis(screen.scores.index.name or "gene").reset_index()
    return result


def _fit(
    screen: Screen, profiles: Profiles, annotations: Sequence[Annotations], options: LldaOptions, ledger: Ledger
) -> LldaResult:
    counts, recipe = profiles.counts, profiles.recipe
    if len(counts) < 2:
        raise InputError(
            f"topics need at least two experiments with a hit, and input has {len(counts)} among "
            f"{counted(screen.scores.shape[1], 'experiment')} (read as scores={recipe.scores}, "
            f"sensitive={recipe.sensitive}); check sensitive and cutoff, or set model to place a single compound"
        )
    with ledger.stage("fit"):
        category = options.columns.get("category")
        labels = match_labels(annotations, screen, profiles.rows, category, ledger) if annotations else None
        experiments, genes = order_by_content(counts, labels.marks if labels else None)
        marks = labels and torch.tensor(labels.marks, device=counts.device)[genes]
        corpus = Corpus.of(counts[experiments[:, None], genes], marks, options.label_weight)
        topics, mdl, restarts = select_topics(corpus, options, ledger)
        emitted = emission(corpus, topics.beta[None], topics.eta[None])[0][genes.argsort()]
        topics = topics._replace(gamma=topics.gamma[experiments.argsort()], beta=topics.beta[genes.argsort()])
        shares = topics.shares()
        arrays = {
            "alpha": topics.alpha,
            "beta": topics.beta,
            "eta": topics.eta,
            "emitted": emitted,
            "shares": shares,
            "unexplained": 1 - explained(counts, shares, topics.beta, counts.sum(1, keepdim=True)),
        }
        model = LldaModel(
            recipe,
            pd.Index(screen.scores.index[profiles.rows], dtype=object),
            screen.names[profiles.rows],
            labels.functions if labels else pd.Index([], dtype=object),
            profiles.experiments,
            **{name: array.cpu().numpy() for name, array in arrays.items()},
        )
    result = LldaResult(model, recipe, False, ledger, mdl=mdl, restarts=restarts)
    if labels:
        result.gene_functions = gene_functions(model, labels.marks.max(1))
    with ledger.stage("cluster"):
        top = topics.beta.topk(min(options.top_genes, len(model.genes)), 0).indices.unique()
        vars(result).update(cluster(counts, model.experiments, "experiment", len(model.topics)))
        vars(result).update(cluster(counts[:, top].T, model.genes[top.tolist()], "gene", len(model.topics)))
    return result


def _place(
    screen: Screen, profiles: Profiles, model: LldaModel, ledger: Ledger
) -> tuple[pd.Index, Tensor, pd.DataFrame]:
    """The experiments that have a hit among the model's genes, their shares, and how well the model explains all."""
    by_identifier, by_name = screen.find(model.identifiers), screen.find(model.genes)
    row = np.where(by_identifier >= 0, by_identifier, by_name)
    # A symbol may have passed to another gene, and one row must not count twice.
    row[(by_identifier < 0) & np.isin(row, by_identifier)] = -1
    if (row < 0).all():
        raise InputError(
            f"input has none of the model's genes: it has {some(screen.names, 3)}, and the model "
            f"{some(model.genes, 3)}; use the same kind of identifier, or set columns.gene to the column that has it"
        )
    if (row < 0).mean() > 0.5:
        ledger.note(f"The input lacks {(row < 0).sum():,} of the model's {len(row):,} genes, so the shares are rough.")
    ledger.leave_out("gene of the model", "not in the input", model.genes[row < 0])
    column = pd.Index(profiles.rows).get_indexer(row)  # -1 picks the column of zeros that is added
    counts = torch.nn.functional.pad(profiles.counts, (0, 1))[:, column.tolist()]
    totals, known = profiles.counts.sum(1, keepdim=True), counts.sum(1)
    placed = (known > 0).cpu().numpy()
    ledger.leave_out("experiment", "no hit among the model's genes", profiles.experiments[~placed])
    emitted, alpha, beta = (torch.tensor(part).to(counts) for part in (model.emitted, model.alpha, model.beta))
    gamma = place(counts, emitted, alpha)
    shares = gamma / gamma.sum(1, keepdim=True)
    measures = {"unexplained": 1 - explained(counts, shares, beta, totals), "outside": 1 - known / totals[:, 0]}
    table = pd.DataFrame(
        {name: part.clamp(min=0).cpu().numpy() for name, part in measures.items()}, profiles.experiments
    )
    return profiles.experiments[placed], shares[known > 0], table


def _hits(screen: Screen, profiles: Profiles) -> tuple[pd.DataFrame, pd.Series]:
    """The counts that are not 0, and how many each experiment has."""
    counts = profiles.counts.cpu().numpy()
    cell = np.flatnonzero(counts > 0)
    experiment, gene = np.divmod(cell, max(counts.shape[1], 1))
    table = {
        "experiment": pd.Categorical.from_codes(experiment, profiles.experiments),
        "gene": pd.Categorical.from_codes(gene, screen.names[profiles.rows]),
        "count": counts.ravel()[cell],
    }
    return pd.DataFrame(table), pd.Series(np.bincount(experiment, minlength=len(counts)), profiles.experiments)
