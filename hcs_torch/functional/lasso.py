"""The cross-validated Lasso."""

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, shuffled_places, whole_number
from hcs_torch.ops.blocks import parallel_map
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.lasso import cross_validation
from hcs_torch.ops.lasso.cross_validation import LassoCV, deal_folds, problem_blocks
from hcs_torch.ops.lasso.solver import Design


class LassoPaths(LassoCV):
    """The paths of :func:`lasso_cv`."""

    @full_precision()
    def scores(self, x: Tensor, lambda_index: Tensor) -> Tensor:
        """The log odds (problems, rows) of ``x`` (rows, features) at each problem's ``lambda_index`` (problems,)."""
        given = Tensors()
        given.reals("the model", self.coef[:, 0], "problems features")
        x = given.reals("x", x, "rows features")
        lambda_index = given.integers("lambda_index", lambda_index, "problems")
        if bool((lambda_index >= self.length).any()):
            raise InputError("lambda_index lies past the end of a path; each must be below its `length`")
        return super().scores(x, lambda_index)


@full_precision()
def lasso_cv(
    x: Tensor,
    labels: Tensor,
    *,
    weights: Tensor | None = None,
    folds: int = 10,
    lambdas: Tensor | None = None,
    patience: int | None = None,
    seed: int = 0,
) -> LassoPaths:
    """Lasso logistic regression along a path of penalties, cross-validated, for many labellings of one matrix at once.

    Each fit minimises glmnet's objective, the weighted mean log loss plus lambda |beta|_1, on features that are
    standardised over its own rows. The cross-validated error is the mean of (label - probability)^2.

    Args:
        x: (rows, features).
        labels: (problems, rows) the class of each row in each problem.
        weights: (problems, rows); a row of weight 0 is no part of that problem. By default all weigh the same.
        folds: stratified by class. A problem with fewer rows in a class has that many folds.
        lambdas: (lambdas,) falling penalties. By default each problem gets 100, from the least that leaves its model
            empty down to 1e-4 of that.
        patience: end a path so many penalties after its least error. By default it is followed to its end.
        seed: of the folds.

    Returns:
        The paths: ``lambdas``, ``coef`` and ``intercept`` on the scale of ``x``, the ``error`` and its ``se``, and for
        each problem whether it ``converged`` and two indices into its lambdas: ``optimal``, of the least error, and
        ``selective``, of the largest penalty within one standard error of it. ``scores(x, index)`` gives log odds.

    >>> x = torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
    >>> paths = lasso_cv(x, (x[:, 2] > 0)[None], lambdas=torch.tensor([0.3, 0.1]), folds=3)
    >>> paths.coef[0, paths.optimal[0]].sign()
    tensor([0., 0., 1., 0., 0.])
    """
    given = Tensors()
    x, labels = given.reals("x", x, "rows features"), given.flags("labels", labels, "problems rows")
    weights = given.reals("weights", x.new_ones(labels.shape) if weights is None else weights, "problems rows", least=0)
    if lambdas is not None:
        lambdas = given.reals("lambdas", lambdas, "lambdas")
        if bool((lambdas.diff() >= 0).any() | (lambdas[-1] <= 0)):
            raise InputError("lambdas must be above 0, and fall from each to the next")
    if bool((x == x[0]).all()):
        raise InputError("x has no feature that varies")
    folds, seed = whole_number("folds", folds, 2), whole_number("seed", seed, 0)
    patience = None if patience is None else whole_number("patience", patience, 1)

    design, fold = Design.of(x), _stratified_folds(labels, weights > 0, folds, seed)

    def fit(block: slice) -> LassoCV:
        return cross_validation.lasso_cv(
            design, labels[block], weights[block], fold[block], lambdas=lambdas, patience=patience
        )

    blocks = parallel_map(fit, problem_blocks(design, len(labels), folds), x.device)
    return LassoPaths(**{name: torch.cat([getattr(block, name) for block in blocks]) for name in LassoCV._fields})


def _stratified_folds(labels: Tensor, used: Tensor, folds: int, seed: int) -> Tensor:
    smaller_class = torch.minimum((labels & used).sum(1), (~labels & used).sum(1))
    if int(smaller_class.min()) < 2:
        raise InputError(f"labels[{int(smaller_class.argmin())}] has fewer than two rows in one of its classes")
    return deal_folds(
        labels, used, shuffled_places(labels.shape[1], seed, labels.device), smaller_class.clamp(max=folds)
    )
