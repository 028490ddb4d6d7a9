"""M-RAM from end to end."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library, group_reagents, reagent_means
from hcs_torch.arrayed.stage import Plates, wide_table
from hcs_torch.errors import counted
from hcs_torch.experiments.mram.method import models
from hcs_torch.experiments.mram.method.discriminant import Profiles
from hcs_torch.experiments.mram.method.evaluation import METHODS, Evaluation, evaluate
from hcs_torch.experiments.mram.method.hits import gene_p_values
from hcs_torch.experiments.mram.method.readouts import assign_readouts
from hcs_torch.experiments.mram.method.training import TrainingSets, fit_sets, match_sets
from hcs_torch.experiments.mram.method.visibility import SEEN_FDR, judge_sets
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.ranking.driger import driger
from hcs_torch.run.offers import MatrixOffer, Offer, RankingOffer
from hcs_torch.run.result import Result, empty_table
from hcs_torch.tables.roles import SAMPLE

MOST_NESTED = 100  # sets; of more, only those that are seen have their Lasso refitted without their genes,
ROUNDS = 5  # and only so many times: once for each gene would take six times as long on Reactome
MOST_SCORES = 2_000_000  # genes times features; with more, once for each gene would take seconds a gene
FEW_FOUND = 0.2  # of a set's known genes; if fewer are hits, its list of hits is a small part of the answer


@dataclass(repr=False)
class MramResult(Result):
    """The tables of a run, named as their files are. Those from ``sets`` on need a training set."""

    scores: pd.DataFrame  # dNES of the library genes
    controls: pd.DataFrame  # dNES of the controls, a row a plate
    plates: pd.DataFrame  # Z', SSMD, replicate correlation, and each plate's verdict
    wells: pd.DataFrame  # normalised values
    reagents: pd.DataFrame  # the same with replicates averaged: what dRIGER ranks
    ledger: Ledger
    sets: pd.DataFrame = empty_table()
    genes: pd.DataFrame = empty_table()
    hits: pd.DataFrame = empty_table()
    hit_reagents: pd.DataFrame = empty_table()
    control_ranks: pd.DataFrame = empty_table()
    discriminant: pd.DataFrame = empty_table()
    evaluation: pd.DataFrame = empty_table()
    left_out: pd.DataFrame = empty_table()
    control_methods: pd.DataFrame = empty_table()
    models: pd.DataFrame = empty_table()
    weights: pd.DataFrame = empty_table()
    profiles: pd.DataFrame = empty_table()
    path: pd.DataFrame = empty_table()
    traces: pd.DataFrame = empty_table()

    def offers(self) -> list[Offer]:
        """The gene scores, and each training set's ranking."""
        names = tuple(name for name in ("gene", "dose", "plate") if name in self.scores)
        ranking = RankingOffer(
            table="genes",
            by=("training_set",),
            score="score",
            fdr="fdr",
            hit="hit",
            two_ended=True,
            trained="in_training_set",
            left_out_rank="left_out_rank",
            end="end",
        )
        return [*([ranking] if len(self.genes) else []), MatrixOffer(table="scores", names=names)]


@dataclass
class _Scored:
    """A screen as far as its gene scores."""

    plates: Plates
    library: Library
    keys: list[str]  # the columns that name a library group
    reagents: Tensor  # (columns, reagents)
    group: Tensor  # (reagents,)
    dnes: Tensor  # (columns, groups)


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
        library = group_reagents(plates, options.group == "plate", ledger)
        library.columns["readout"] = library.columns["feature"].map(assign_readouts(plates.features["name"], readouts))
        reagents = reagent_means(plates, library, device)
        groups = library.groups.assign(place=_places(plates, library))
        sets = None if training is None else match_sets(training, groups, options, device, ledger)
    with ledger.stage("driger"):
        group = torch.tensor(library.reagents["group"].to_numpy(), device=device)
        dnes = driger(reagents, group, weighting=options.weighting, draws=options.draws, seed=options.seed)[1]
        doses = ["dose"] if (groups["dose"] != "").any() else []
        keys, names = ["gene", *doses, *(["plate"] if options.group == "plate" else [])], library.columns["name"]
        genes = int((groups["role"] == SAMPLE).sum())
        quality = plates.quality.by_feature.merge(plates.quality.runs[["plate", "condition", "status", "reason"]])
        result = MramResult(
            scores=wide_table(groups[keys][:genes], dnes[:, :genes], names),
            controls=wide_table(models.control_names(groups), dnes[:, genes:], names),
            plates=quality.rename(columns={"condition": "time"}),
            wells=plates.table("time"),
            reagents=wide_table(library.reagents[["gene", *doses, "role", "plate", "reagent"]], reagents, names),
            ledger=ledger,
        )
    _check_reagents(library, ledger)
    if sets is not None:
        _rank(result, _Scored(plates, library, keys, reagents, group, dnes), sets, options)
    return result


def _rank(result: MramResult, scored: _Scored, sets: TrainingSets, options: MramOptions) -> None:
    """Add the tables that need training sets to ``result``."""
    ledger, library, device = result.ledger, scored.library, scored.dnes.device
    placed = is_placed(scored.plates, options)
    with ledger.stage("discriminant"):
        profiles = Profiles(scored.reagents, scored.plates, library)
        ranking = profiles.rank(sets)
        result.sets = judge_sets(ranking.left_out, sets, profiles, placed)
        result.discriminant = models.discriminant_table(ranking, sets, library.columns)
    with ledger.stage("lasso"):
        x, fitted = _design_matrix(scored.dnes, library.columns["name"], ledger)
        rounds = _rounds(result.sets, x.numel(), options, ledger)
        fits = fit_sets(x, sets, torch.tensor(rounds, device=device), options)
        lasso = torch.stack([fits.final.scores(x, penalty) for penalty in (fits.final.optimal, fits.final.selective)])
        columns = library.columns.rename(columns={"condition": "time"}).iloc[fitted]
        vars(result).update(models.describe_models(fits, sets, columns, options.seed))
    with ledger.stage("rank"):
        chosen = models.choose_models(ranking, lasso, fits, sets, options.rank_with, ledger)
        if options.evaluate and options.rank_with != models.DISCRIMINANT:
            model = torch.tensor(chosen.model == "selective", device=device)[:, None]
            result.sets = judge_sets(fits.left_out[1].where(model, fits.left_out[0]), sets, profiles, placed)
        genes, result.control_ranks = models.rank_genes(chosen, sets, library.groups, scored.keys)
        seen = torch.tensor(np.flatnonzero(result.sets["seen"]), device=device)
        p = gene_p_values(profiles, ranking, sets, seen, scored.plates, library) if len(seen) else torch.empty(0)
        genes = models.call_hits(genes, result.sets["training_set"][result.sets["seen"]], p)
        hits = models.list_ends(genes, options.hits)
        weights = pd.concat([result.discriminant.assign(model=models.DISCRIMINANT), result.weights])
        heaviest = weights.drop_duplicates(["training_set", "model"])[["training_set", "model", "feature"]]
        result.hit_reagents = models.hit_reagents(hits, heaviest, library, scored.reagents, scored.keys)
        result.genes, result.hits = genes.reset_index(drop=True), hits.reset_index(drop=True)
    _check_prediction(result.sets, ledger)
    _check_sensitivity(result.genes, ledger)
    if options.evaluate:
        with ledger.stage("evaluate"):
            evaluation = evaluate(scored.reagents, scored.group, scored.dnes, sets, ranking, fits, lasso)
            _add_evaluation(result, evaluation, library)


def is_placed(plates: Plates, options: MramOptions) -> bool:
    """Whether the wells have positions, and the run allows for them."""
    return options.position and bool(plates.wells["row"].all())


def _places(plates: Plates, library: Library) -> np.ndarray:
    """A number for each group that depends on neither its name nor the order of the input's rows."""
    wells = np.flatnonzero(library.unit >= 0)
    first_feature = plates.z[int(library.columns["at"].iloc[0])].numpy()[wells]
    place = pd.Series(wells if plates.wells["row"].all() else first_feature)
    return place.groupby(library.reagents["group"].to_numpy()[library.unit[wells]]).min().to_numpy()


def _rounds(sets: pd.DataFrame, scores: int, options: MramOptions, ledger: Ledger) -> np.ndarray:
    """How often each set's Lasso is refitted with genes left out. That takes most of a run."""
    genes = sets["genes"].to_numpy()
    if not options.evaluate or options.rank_with != models.DISCRIMINANT:
        return genes * options.evaluate
    if len(sets) > MOST_NESTED:
        ledger.note(
            f"Of {len(sets):,} sets, only those that the screen sees have a left-out AUC for the Lasso, with their "
            f"genes hidden in {ROUNDS} groups; rank_with=optimal hides them one by one in all sets."
        )
        return genes.clip(max=ROUNDS) * sets["seen"].to_numpy()
    if scores > MOST_SCORES and genes.max() > options.folds:
        ledger.note(
            f"In a screen this large, the Lasso's left-out AUC hides the known genes in {options.folds} groups; "
            "rank_with=optimal hides them one by one."
        )
        return genes.clip(max=options.folds)
    return genes


def _add_evaluation(result: MramResult, evaluation: Evaluation, library: Library) -> None:
    genes = library.groups["gene"][library.groups["role"] == SAMPLE].unique()
    left_out = evaluation.left_out.assign(gene=genes[evaluation.left_out["unit"]])
    controls, sets = models.control_names(library.groups), result.sets["training_set"].to_numpy()
    at, method, control = np.indices(evaluation.control_ranks.shape).reshape(3, -1)
    ranks = controls.iloc[control].assign(
        training_set=sets[at], method=np.array(METHODS)[method], rank=evaluation.control_ranks.ravel()
    )
    ranks = ranks.groupby(["training_set", "control", "role", "method"], sort=False)["rank"].median().reset_index()
    areas = evaluation.areas
    if _mostly_one_reagent(library):
        result.ledger.note("Most genes have one reagent, so there is no second-best hairpin to compare with.")
        areas.loc[areas["method"] == "second_best", ["auc", "se"]] = np.nan
        left_out, ranks = (table[table["method"] != "second_best"] for table in (left_out, ranks))
    result.evaluation, result.control_methods = areas, ranks.reset_index(drop=True)
    result.left_out = left_out[["training_set", "method", "gene", "auc"]].dropna().reset_index(drop=True)


def _mostly_one_reagent(library: Library) -> bool:
    return bool((library.reagents["group"][library.reagents["role"] == SAMPLE].value_counts() < 2).mean() > 0.5)


def _check_reagents(library: Library, ledger: Ledger) -> None:
    counts = library.reagents["group"][library.reagents["role"] == SAMPLE].value_counts()
    few = _mostly_one_reagent(library)
    ledger.check(
        "Reagents per gene",
        "warn" if few else "pass",
        f"A typical gene has {counted(int(counts.median()), 'reagent')}; three or more are usual. "
        + (
            "With one, an off-target effect cannot be told from the gene's own."
            if few
            else "A hit needs more than one."
        ),
    )


def _check_prediction(sets: pd.DataFrame, ledger: Ledger) -> None:
    best, seen = sets.loc[sets["p"].idxmin()], int(sets["seen"].sum())
    ledger.check(
        "Prediction",
        "pass" if seen else "fail",
        f"The screen finds the known genes of {seen:,} of {counted(len(sets), 'set')} more often than chance would, at "
        f"an FDR of {SEEN_FDR:.0%}. The clearest is {best['training_set']}, with an AUC of {best['auc']:.2f}; 0.5 is "
        "chance, and 0.8 is useful. Hits are listed only for sets that pass.",
    )


def _check_sensitivity(genes: pd.DataFrame, ledger: Ledger) -> None:
    known = genes[genes["in_training_set"] & genes["p"].notna()]
    if known.empty:
        return
    found = known.groupby(["training_set", "gene"], sort=False)["hit"].any().groupby(level=0, sort=False)
    best = found.mean().idxmax()
    few = found.mean()[best] < FEW_FOUND
    ledger.check(
        "Sensitivity",
        "warn" if few else "pass",
        f"Of the {found.size()[best]:,} known genes of {best}, {found.sum()[best]:,} came out as hits when hidden from "
        f"training{', and no set does better' * (found.ngroups > 1)}. New genes like them are found about as often"
        + ("; most are missed, so retest the top of the ranking, hits or not." if few else "."),
    )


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
