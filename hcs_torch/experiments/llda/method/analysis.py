"""Labeled LDA from end to end: fitting a compendium, and placing new compounds in a fitted one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError
from hcs_torch.experiments.llda.method.checks import (
    check_background,
    check_hits,
    check_noise,
    check_replicates,
    check_sharing,
)
from hcs_torch.experiments.llda.method.counts import Profiles, to_counts
from hcs_torch.experiments.llda.method.describe import describe_shares, describe_topics
from hcs_torch.experiments.llda.method.fitting import fit_model
from hcs_torch.experiments.llda.method.labels import Annotations
from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.experiments.llda.method.neighbours import Neighbours, among_themselves
from hcs_torch.experiments.llda.method.placing import Placement, place_in
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.experiments.llda.method.replicates import compare_replicates, replicate_groups
from hcs_torch.experiments.llda.method.screen import Screen, arrange
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.result import Result, empty_table


@dataclass(repr=False)
class LldaResult(Result):
    """The model and the tables of a run, named as their files are. A table that a run does not make is empty."""

    model: LldaModel
    recipe: Recipe  # how this run's scores became counts
    placed: bool  # whether the experiments were placed in an earlier model
    genes: pd.Index  # all that were screened
    shuffles: int  # of the genes, for the null of the neighbours; 0 if there was none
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
    background: pd.DataFrame = empty_table()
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
        if screen.scores.shape[1] < 2 and not trained:
            raise InputError("topics need at least two experiments, and input has 1; set model to place one compound")
        groups = replicate_groups(replicates, screen.scores.columns, ledger)
        profiles = to_counts(screen, groups, trained, options, device, ledger)
    tables: dict[str, pd.DataFrame] = {}
    if trained:
        with ledger.stage("place"):
            model = trained
            placement, neighbours = place_in(trained, screen, profiles, options, ledger)
    else:
        with ledger.stage("neighbours"):
            neighbours = among_themselves(profiles, options)
        with ledger.stage("fit"):
            model, tables = fit_model(screen, profiles, neighbours.sharing, annotations, options, ledger)
            placement = Placement.of(model)
            # The chance hits of an inert compound cannot agree, and are no sign of a swap.
            active = {groups.get(name) for name in profiles.experiments[neighbours.sharing]}
            groups = {name: group for name, group in groups.items() if group in active}
    with ledger.stage("describe"):
        tables |= describe_topics(model) | describe_shares(model, placement.experiments, placement.shares)
        counts = profiles.counts[profiles.experiments.get_indexer(placement.experiments).tolist()]
        shares = torch.tensor(placement.shares, device=device)
        tables["replicates"] = compare_replicates(groups, placement.experiments, shares, counts)
        tables["hits"], tables["background"] = _hits(screen, profiles), profiles.set_aside
        tables["neighbours"] = neighbours.table
        tables["experiments"] = _experiments(screen, profiles, model, placement, neighbours)
        if options.control:
            tables["defects"] = screen.scores.rename_axis(screen.scores.index.name or "gene").reset_index()
    check_hits(tables["experiments"], len(screen.names), profiles.recipe, ledger)
    check_noise(profiles.noise, profiles.experiments, ledger)
    if options.remove_background and not trained:
        check_background(profiles.background, screen.names[profiles.tail_rows], ledger)
    check_sharing(tables["experiments"], model, bool(trained), ledger)
    check_replicates(tables["replicates"], ledger)
    return LldaResult(
        model=model,
        recipe=profiles.recipe,
        placed=bool(trained),
        genes=screen.names,
        shuffles=neighbours.shuffles,
        ledger=ledger,
        **tables,
    )


def _experiments(
    screen: Screen, profiles: Profiles, model: LldaModel, placement: Placement, neighbours: Neighbours
) -> pd.DataFrame:
    """A row for every experiment, so that one without a hit, a neighbour or a topic shows as that."""
    hits = pd.Series((profiles.counts > 0).sum(1).cpu().numpy(), profiles.experiments)
    assigned = placement.topic > 0
    names, shares = placement.experiments[assigned], placement.shares[assigned]
    columns = {
        "topic": pd.Series(placement.topic[assigned], names, "Int64"),
        "share": pd.Series(shares.max(1, initial=0), names),
        **dict(neighbours.first.items()),
    }
    if len(model.functions):
        columns["function"] = pd.Series(model.functions[(shares @ model.eta.T).argmax(1)], names)
    everyone = screen.scores.columns.rename("experiment")
    table = pd.DataFrame({"hits": hits.reindex(everyone, fill_value=0)})
    for name, column in (columns | dict(placement.measures.items())).items():
        table[name] = column.reindex(everyone, fill_value=False) if column.dtype == bool else column.reindex(everyone)
    return table.reset_index()


def _hits(screen: Screen, profiles: Profiles) -> pd.DataFrame:
    """The counts that are not 0."""
    counts = profiles.counts.cpu().numpy()
    cell = np.flatnonzero(counts > 0)
    experiment, gene = np.divmod(cell, max(counts.shape[1], 1))
    table = {
        "experiment": pd.Categorical.from_codes(experiment, profiles.experiments),
        "gene": pd.Categorical.from_codes(gene, screen.names[profiles.rows]),
        "count": counts.ravel()[cell],
    }
    return pd.DataFrame(table)
