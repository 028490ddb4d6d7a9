"""Training sets: matching their genes to the screen, and fitting them all, with every left-out gene, as one batch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.mram.options import FEWEST_GENES, MramOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import parallel_map
from hcs_torch.ops.lasso.cross_validation import LassoCV, deal_folds, lasso_cv, problem_blocks
from hcs_torch.ops.lasso.solver import Design
from hcs_torch.ops.segments import Segments
from hcs_torch.tables.columns import select
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

ENOUGH_GENES = 6  # fewer are barely told from chance even if each of them ranks first


@dataclass
class TrainingSets:
    """A unit is what a fold keeps together: a library gene, or a control on one plate. Genes come first."""

    names: list[str]
    genes: int
    unit: Tensor  # (groups,) the unit of each row of the score matrix
    label: Tensor  # (sets, units)
    eligible: Tensor  # (sets, units) whether a unit takes part in training
    order: Tensor  # (units,) the seeded shuffle in which folds are dealt
    by_place: Tensor  # (genes,) the genes as they lie on the plates
    outer: Tensor  # (sets, units) the fold that leaves a gene out, with one positive in each; -1 for controls
    twin: Tensor  # (sets,) the first set with the same screened genes, whose fits serve for all of them


@dataclass
class Fits:
    """Each set's model from all its genes, and what the models without a gene made of that gene."""

    final: LassoCV  # a problem a set
    nested: Tensor  # (sets,) whether its genes were left out; if not, the next three say nothing
    left_out: Tensor  # (2, sets, groups): scores by the optimal and the selective model
    left_out_rank: Tensor  # (2, sets, groups): a training gene's mid-rank in the library by those models; else NaN
    empty: Tensor  # (2, sets): left-out genes whose model has no feature
    converged: Tensor  # (sets,) in every fold


def by_unit(values: Tensor, sets: TrainingSets) -> Tensor:
    """``values`` (rows, groups) with a gene's groups averaged, where it has one for each plate or dose."""
    return values if len(sets.unit) == sets.label.shape[1] else Segments.of(sets.unit).mean(values)


def match_sets(
    sets: Mapping[str, Iterable[str]], groups: pd.DataFrame, options: MramOptions, device: torch.device, ledger: Ledger
) -> TrainingSets:
    """Find each set's genes among the library's, and deal the leave-one-gene-out folds.

    Folds go by each group's ``place`` in the screen, so that they do not depend on the genes' names.
    """
    library = (groups["role"] == SAMPLE).to_numpy()
    gene, genes = pd.factorize(groups["gene"][library])
    members = _members(sets, genes, options, ledger)
    units = len(genes) + int((~library).sum())
    label = np.zeros((len(members), units), bool)
    for row, places in zip(label, members.values(), strict=True):
        row[places] = True
    is_gene = np.arange(units) < len(genes)
    negative = is_gene
    if options.negatives == "controls":
        negative = np.concatenate([np.zeros(len(genes), bool), groups["role"][~library] == NEGATIVE])
        if negative.sum() < FEWEST_GENES:
            raise InputError(
                f"negatives=controls needs {FEWEST_GENES} groups of negative controls (one a control and plate), and "
                f"the screen has {negative.sum()}; name more with negative_controls, or set negatives=library"
            )
    unit = np.concatenate([gene, np.arange(len(genes), units)])
    place = groups["place"].groupby(unit).min().to_numpy()
    rng = np.random.default_rng(options.seed)  # genes first, so that controls do not change their folds
    shuffled = (rng.permutation(np.argsort(part, kind="stable")) for part in np.split(place, [len(genes)]))
    order = np.concatenate([next(shuffled), len(genes) + next(shuffled)])
    first: dict[tuple[int, ...], int] = {}
    twins = [first.setdefault(tuple(places), at) for at, places in enumerate(members.values())]

    tensor = partial(torch.tensor, device=device)
    labels = tensor(label)
    return TrainingSets(
        names=list(members),
        genes=len(genes),
        unit=tensor(unit),
        label=labels,
        eligible=tensor(label | negative),
        order=tensor(order),
        by_place=tensor(np.argsort(place[: len(genes)], kind="stable")),
        outer=deal_folds(labels, tensor(is_gene).expand_as(labels), tensor(order), labels.sum(1)),
        twin=tensor(twins),
    )


def _members(
    sets: Mapping[str, Iterable[str]], genes: pd.Index, options: MramOptions, ledger: Ledger
) -> dict[str, list[int]]:
    """The places among ``genes`` of each usable set's genes, whose names match in any case."""
    exact = {name: [at] for at, name in enumerate(genes)}
    loose = pd.Series(range(len(genes))).groupby(genes.str.casefold()).indices
    chosen = select(sets, options.training_set, "training_set", "gene set") if options.training_set else list(sets)
    members, absent = {}, {}
    for name in chosen:
        found = {given: exact.get(given) or loose.get(given.casefold(), ()) for given in sets[name]}
        members[name] = sorted({int(at) for places in found.values() for at in places})
        absent[name] = [f"{name}: {given}" for given, places in found.items() if not len(places)]
    usable = {name: at for name, at in members.items() if options.min_genes <= len(at) <= len(genes) / 2}
    if not usable:
        best = max(chosen, key=lambda name: len(members[name]))
        raise InputError(
            f"training set {best!r} has {len(members[best])} of the screen's {len(genes):,} genes, and a set needs "
            f"from {options.min_genes} to half of them; give genes under the screen's names "
            f"(set: {some(sets[best], 3)}; screen: {some(genes, 3)})"
        )
    small = dict.fromkeys(name for name in chosen if len(members[name]) < options.min_genes)
    ledger.leave_out("gene set", f"fewer than {options.min_genes} of its genes were screened", small)
    ledger.leave_out(
        "gene set", "holds over half of the library", (x for x in chosen if x not in usable and x not in small)
    )
    ledger.leave_out("training gene", "not in the library", (item for name in usable for item in absent[name]))
    _check_sizes([len(places) for places in usable.values()], sum(len(absent[name]) for name in usable), ledger)
    return usable


def _check_sizes(sizes: list[int], absent: int, ledger: Ledger) -> None:
    ledger.check(
        "Training genes",
        "pass" if max(sizes) >= ENOUGH_GENES else "warn",
        f"{sum(sizes):,} of {counted(sum(sizes) + absent, 'training gene')} were screened, and the largest set has "
        f"{max(sizes):,}. A set needs about {ENOUGH_GENES} to be told from chance. Those not screened were left out.",
    )


def fit_sets(x: Tensor, sets: TrainingSets, rounds: Tensor, options: MramOptions) -> Fits:
    """Cross-validate a Lasso path on ``x`` (groups, columns) for every set, and again with its genes left out.

    A set's genes are left out in so many ``rounds`` (sets,): one by one if they are as many, and never if 0.
    """
    design, device = Design.of(x), x.device
    lambdas = x.new_tensor(sorted(set(options.lambdas), reverse=True)) if options.lambdas else None
    # A problem is a set and one of its rounds; -1 leaves out no gene.
    wanted = torch.arange(-1, int(rounds.max()), device=device) < rounds[:, None]
    fitted = sets.twin == torch.arange(len(rounds), device=device)
    problem_set, left = (wanted & fitted[:, None]).nonzero().T
    left = left - 1
    left_out, library = x.new_zeros((2, len(sets.names), len(x))), int((sets.unit < sets.genes).sum())
    left_out_rank = torch.full_like(left_out, torch.nan)

    def work(block: slice) -> tuple[LassoCV, Tensor, Tensor]:
        at, turn = problem_set[block], left[block]
        label, outer = sets.label[at], sets.outer[at]
        held = (outer % rounds[at, None].clamp(min=1) == turn[:, None]) & (outer >= 0)
        hidden = (held & label).sum(1)
        used = sets.eligible[at] & ~held
        fold = deal_folds(label, used, sets.order, (label & used).sum(1).clamp(max=options.folds))
        label, held, fold = label[:, sets.unit], held[:, sets.unit], fold[:, sets.unit]
        weight = _class_weights(label, fold >= 0, options.class_weight)
        path = lasso_cv(design, label, weight, fold, lambdas=lambdas, patience=options.patience, advance=advance)
        chosen = torch.stack([path.optimal, path.selective])
        scores = torch.stack([path.scores(x, penalty) for penalty in chosen])
        problem, row = held.nonzero().T
        left_out[:, at[problem], row] = scores[:, problem, row]
        problem, row = (held & label).nonzero().T
        side = (scores[:, problem, :library] - scores[:, problem, row, None]).sign_()
        left_out_rank[:, at[problem], row] = (library + 1 + side.sum(2)) / 2
        empty = hidden * ~path.coef[torch.arange(len(at), device=device), chosen].any(2)
        whole = (turn < 0).nonzero()[:, 0]
        return LassoCV(*(part[whole] for part in path)), empty.T, ~path.converged

    with progress.task("Fitting Lasso paths", len(left)) as advance:
        paths, empty, failed = zip(
            *parallel_map(work, problem_blocks(design, len(left), options.folds), device), strict=True
        )
    tally = torch.cat([torch.cat(empty), torch.cat(failed)[:, None]], 1).long()
    tally = tally.new_zeros((len(sets.names), 3)).index_add_(0, problem_set, tally)[sets.twin].T
    place = (fitted.cumsum(0) - 1)[sets.twin]
    return Fits(
        final=LassoCV(*(torch.cat(parts)[place] for parts in zip(*paths, strict=True))),
        nested=rounds[sets.twin] > 0,
        left_out=left_out[:, sets.twin],
        left_out_rank=left_out_rank[:, sets.twin],
        empty=tally[:2],
        converged=tally[2] == 0,
    )


def _class_weights(label: Tensor, used: Tensor, scheme: str) -> Tensor:
    if scheme == "balanced":
        return torch.where(label, (used & ~label).sum(1, keepdim=True) / (used & label).sum(1, keepdim=True), 1.0)
    return torch.where(label, 2.0 if scheme == "double" else 1.0, 1.0)
