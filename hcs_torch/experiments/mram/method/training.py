"""Training sets: matching their genes to the screen, and fitting them all, with every left-out gene, as one batch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.mram.options import FEWEST_GENES, MramOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import parallel_map
from hcs_torch.ops.lasso.cross_validation import LassoCV, deal_folds, lasso_cv, problem_blocks
from hcs_torch.ops.lasso.solver import Design
from hcs_torch.tables.columns import select
from hcs_torch.tables.roles import NEGATIVE, SAMPLE


@dataclass
class TrainingSets:
    """A unit is what a fold keeps together: a library gene, or a control on one plate. Genes come first."""

    names: list[str]
    genes: int
    unit: Tensor  # (groups,) the unit of each row of the score matrix
    label: Tensor  # (sets, units)
    eligible: Tensor  # (sets, units) whether a unit takes part in training
    order: Tensor  # (units,) the seeded shuffle in which folds are dealt
    outer: Tensor  # (sets, units) the fold that leaves a gene out, with one positive in each; -1 for controls
    twin: Tensor  # (sets,) the first set with the same screened genes, whose fits serve for all of them


@dataclass
class Fits:
    """Each set's model from all its genes, and what the models without a gene made of that gene."""

    final: LassoCV  # a problem a set
    left_out: Tensor  # (2, sets, groups): scores by the optimal and the selective model
    left_out_rank: Tensor  # (2, sets, groups): a training gene's mid-rank in the library by those models; else NaN
    empty: Tensor  # (2, sets): left-out folds whose model has no feature
    converged: Tensor  # (sets,) in every fold


def match_sets(
    sets: Mapping[str, Iterable[str]], groups: pd.DataFrame, options: MramOptions, device: torch.device, ledger: Ledger
) -> TrainingSets:
    """Find each set's genes among the library's, ignoring case, and deal the leave-one-gene-out folds."""
    library = (groups["role"] == SAMPLE).to_numpy()
    gene, genes = pd.factorize(groups["gene"][library])
    exact = {name: [at] for at, name in enumerate(genes)}
    loose = pd.Series(range(len(genes))).groupby(genes.str.casefold()).indices

    chosen = select(sets, options.training_set, "training_set", "gene set") if options.training_set else list(sets)
    members, absent = {}, {}
    for name in chosen:
        found = {given: exact.get(given) or loose.get(given.casefold(), ()) for given in sets[name]}
        members[name] = sorted({at for places in found.values() for at in places})
        absent[name] = [f"{name}: {given}" for given, places in found.items() if not len(places)]
    small = [name for name in chosen if len(members[name]) < options.min_genes]
    large = [name for name in chosen if 2 * len(members[name]) > len(genes) and name not in small]
    names = [name for name in chosen if name not in {*small, *large}] if small or large else chosen
    if not names:
        best = max(chosen, key=lambda name: len(members[name]))
        raise InputError(
            f"training set {best!r} has {len(members[best])} of the screen's {len(genes):,} genes, and a set needs "
            f"from {options.min_genes} to half of them; give genes under the screen's names "
            f"(set: {some(sets[best], 3)}; screen: {some(genes, 3)})"
        )
    ledger.leave_out("gene set", f"fewer than {options.min_genes} of its genes were screened", small)
    ledger.leave_out("gene set", "holds over half of the library", large)
    ledger.leave_out("training gene", "not in the library", (item for name in names for item in absent[name]))

    units = len(genes) + int((~library).sum())
    label = np.zeros((len(names), units), bool)
    for row, name in zip(label, names, strict=True):
        row[members[name]] = True
    is_gene = np.arange(units) < len(genes)
    negative = is_gene
    if options.negatives == "controls":
        negative = np.concatenate([np.zeros(len(genes), bool), groups["role"][~library] == NEGATIVE])
        if negative.sum() < FEWEST_GENES:
            raise InputError(
                f"negatives=controls needs {FEWEST_GENES} groups of negative controls (one a control and plate), and "
                f"the screen has {negative.sum()}; name more with negative_controls, or set negatives=library"
            )
    rng = np.random.default_rng(options.seed)  # genes first, so that controls do not change their folds
    order = np.concatenate([rng.permutation(len(genes)), len(genes) + rng.permutation(units - len(genes))])
    unit = np.concatenate([gene, np.arange(len(genes), units)])
    first: dict[tuple[int, ...], int] = {}
    twins = [first.setdefault(tuple(members[name]), at) for at, name in enumerate(names)]
    unit_t, label_t, eligible, order_t, genes_t, twin = (
        torch.tensor(part, device=device) for part in (unit, label, label | negative, order, is_gene, twins)
    )
    outer = deal_folds(label_t, genes_t.expand_as(label_t), order_t, label_t.sum(1))
    return TrainingSets(names, len(genes), unit_t, label_t, eligible, order_t, outer, twin)


def fit_sets(x: Tensor, sets: TrainingSets, options: MramOptions) -> Fits:
    """Cross-validate a Lasso path on ``x`` (groups, columns) for every set, and for every set less each outer fold."""
    design, device = Design.of(x), x.device
    lambdas = x.new_tensor(sorted(set(options.lambdas), reverse=True)) if options.lambdas else None
    positives = sets.label.sum(1)
    # A problem is a set and the fold that it leaves out; -1 leaves out none.
    wanted = torch.arange(-1, int(positives.max()), device=device) < positives[:, None] * options.evaluate
    fitted = sets.twin == torch.arange(len(positives), device=device)
    problem_set, left = (wanted & fitted[:, None]).nonzero().T
    left = left - 1
    left_out, library = x.new_zeros((2, len(sets.names), len(x))), int((sets.unit < sets.genes).sum())
    left_out_rank = torch.full_like(left_out, torch.nan)

    def work(block: slice) -> tuple[LassoCV, Tensor, Tensor]:
        own, outer = problem_set[block], left[block, None]
        label, held = sets.label[own], (sets.outer[own] == outer) & (outer >= 0)
        used = sets.eligible[own] & ~held
        fold = deal_folds(label, used, sets.order, (label & used).sum(1).clamp(max=options.folds))
        label, held, fold = label[:, sets.unit], held[:, sets.unit], fold[:, sets.unit]
        weight = _class_weights(label, fold >= 0, options.class_weight)
        path = lasso_cv(design, label, weight, fold, lambdas=lambdas, patience=options.patience, advance=advance)
        stops = torch.stack([path.optimal, path.selective])
        scores = torch.stack([path.scores(x, stop) for stop in stops])
        problem, row = held.nonzero().T
        left_out[:, own[problem], row] = scores[:, problem, row]
        problem, row = (held & label).nonzero().T
        side = (scores[:, problem, :library] - scores[:, problem, row, None]).sign_()
        left_out_rank[:, own[problem], row] = (library + 1 + side.sum(2)) / 2
        empty = ~path.coef[torch.arange(len(own), device=device), stops].any(2) & (outer[:, 0] >= 0)
        whole = (outer[:, 0] < 0).nonzero()[:, 0]
        return LassoCV(*(part[whole] for part in path)), empty.T, ~path.converged

    with progress.task("Fitting Lasso paths", len(left)) as advance:
        paths, empty, failed = zip(
            *parallel_map(work, problem_blocks(design, len(left), options.folds), device), strict=True
        )
    tally = torch.cat([torch.cat(empty), torch.cat(failed)[:, None]], 1).long()
    tally = tally.new_zeros((len(sets.names), 3)).index_add_(0, problem_set, tally)[sets.twin].T
    place = (fitted.cumsum(0) - 1)[sets.twin]
    final = LassoCV(*(torch.cat(parts)[place] for parts in zip(*paths, strict=True)))
    return Fits(final, left_out[:, sets.twin], left_out_rank[:, sets.twin], tally[:2], tally[2] == 0)


def _class_weights(label: Tensor, used: Tensor, scheme: str) -> Tensor:
    if scheme == "balanced":
        return torch.where(label, (used & ~label).sum(1, keepdim=True) / (used & label).sum(1, keepdim=True), 1.0)
    return torch.where(label, 2.0 if scheme == "double" else 1.0, 1.0)
