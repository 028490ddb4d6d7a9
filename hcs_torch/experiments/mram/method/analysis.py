"""M-RAM from end to end."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import group_reagents, reagent_means
from hcs_torch.arrayed.stage import Plates, wide_table
from hcs_torch.experiments.mram.method.evaluation import evaluate
from hcs_torch.experiments.mram.method.models import describe_models, list_hits, rank_genes
from hcs_torch.experiments.mram.method.readouts import assign_readouts
from hcs_torch.experiments.mram.method.training import fit_sets, match_sets
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.ranking.driger import driger
from hcs_torch.run.result import Result, empty_table
from hcs_torch.tables.roles import SAMPLE


@dataclass(repr=False)
class MramResult(Result):
    """The tables of a run, named as their files are. Those from ``genes`` on need a training set."""

    scores: pd.DataFrame  # dNES of the library genes
    controls: pd.DataFrame  # dNES of the controls, a row a plate
    plates: pd.DataFrame  # Z', SSMD and replicate correlation
    wells: pd.DataFrame  # normalised values
    reagents: pd.DataFrame  # the same with replicates averaged: what dRIGER ranks
    ledger: Ledger
    genes: pd.DataFrame = empty_table()
    hits: pd.DataFrame = empty_table()
    hit_reagents: pd.DataFrame = empty_table()
    control_ranks: pd.DataFrame = empty_table()
    evaluation: pd.DataFrame = empty_table()
    models: pd.DataFrame = empty_table()
    weights: pd.DataFrame = empty_table()
    profiles: pd.DataFrame = empty_table()
    path: pd.DataFrame = empty_table()
    traces: pd.DataFrame = empty_table()


def score_and_rank(
    plates: Plates,
    training: Mapping[str, Iterable[str]] | None,
    readouts: Mapping[str, str] | None,
    options: MramOptions,
    ledger: Ledger,
) -> MramResult:
    """Score each gene in each feature, and rank the genes by their likeness to each training set."""
    device = choose_device(options.device)
    with ledger.stage("arrange"):
        screen = group_reagents(plates, options.group == "plate", ledger)
        readout_of = assign_readouts(plates.features["name"], readouts)
        reagents = reagent_means(plates, screen, device)
        sets = None if training is None else match_sets(training, screen.groups, options, device, ledger)
    with ledger.stage("driger"):
        group = torch.tensor(screen.reagents["group"].to_numpy(), device=device)
        dnes = driger(reagents, group, weighting=options.weighting, draws=options.draws, seed=options.seed)[1]
        groups, names = screen.groups.drop(columns="dose"), screen.columns["name"]
        library = int((groups["role"] == SAMPLE).sum())
        listed = ["gene", "plate"] if options.group == "plate" else ["gene"]
        result = MramResult(
            scores=wide_table(groups[listed][:library], dnes[:, :library], names),
            controls=wide_table(groups[library:].rename(columns={"gene": "control"}), dnes[:, library:], names),
            plates=plates.quality.by_feature.rename(columns={"condition": "time"}),
            wells=plates.table("time"),
            reagents=wide_table(screen.reagents[["gene", "role", "plate", "reagent"]], reagents, names),
            ledger=ledger,
        )
    if sets is None:
        return result

    with ledger.stage("lasso"):
        x, fitted = _design_matrix(dnes, names, ledger)
        fits = fit_sets(x, sets, options)
    with ledger.stage("rank"):
        columns = (
            screen.columns.rename(columns={"condition": "time"})
            .assign(readout=screen.columns["feature"].map(readout_of))
            .iloc[fitted]
        )
        vars(result).update(describe_models(fits, sets, columns, options.seed))
        result.genes, result.control_ranks = rank_genes(x, fits, sets, groups, options, ledger)
        result.hits, result.hit_reagents = list_hits(
            result.genes, result.weights, screen, reagents, screen.columns, options.hits
        )
    if options.evaluate:
        with ledger.stage("evaluate"):
            result.evaluation = evaluate(reagents, group, dnes, sets, fits)
        if (np.bincount(screen.reagents["group"])[:library] < 2).mean() > 0.5:
            ledger.note("Most genes have one reagent, so there is no second-best hairpin to compare with.")
            result.evaluation.loc[result.evaluation["method"] == "second_best", ["auc", "se"]] = np.nan
    return result


def _design_matrix(dnes: Tensor, names: pd.Series, ledger: Ledger) -> tuple[Tensor, np.ndarray]:
    """The Lasso's input (groups, columns), and which columns it holds. A missing score is 0: no evidence.

    Of columns whose scores are equal, or equal but for their sign, it takes the first: the fit could not tell
    them apart, and would share the weight between them by accidents of rounding.
    """
    if missing := int(dnes.isnan().sum()):
        ledger.note(f"{missing:,} of {dnes.numel():,} gene scores are missing; the Lasso takes them as 0.")
    filled = dnes.nan_to_num()
    probe = torch.tensor(np.random.default_rng(0).integers(1, 1 << 20, dnes.shape[1]), device=dnes.device)
    prints = torch.cat([((rows * 4096).round().long() * probe).sum(1).abs() for rows in filled.split(64)])
    first = names.groupby(prints.cpu().numpy()).transform("first")
    twins = (f"{name} (as {twin})" for name, twin in zip(names, first, strict=True) if name != twin)
    ledger.leave_out("feature of the Lasso", "its scores repeat another's", twins)
    fitted = np.flatnonzero(names == first)
    return (filled if len(fitted) == len(names) else filled[fitted.tolist()]).T, fitted
