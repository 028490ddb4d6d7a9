"""Models of where single cells lie."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, positive_number, whole_number
from hcs_torch.ops.density.mixture import Mixture, fit_mixtures
from hcs_torch.ops.density.svm import TOLERANCE, Boundary, fit_one_class
from hcs_torch.ops.device import full_precision


@dataclass(frozen=True)
class OneClassSvm:
    """A boundary around the cells that it was fitted to."""

    mean: Tensor  # (features,) of those cells
    vectors: Tensor  # (vectors, features) the support vectors, less that mean
    weights: Tensor  # (vectors,) alpha / rho
    converged: bool

    @full_precision()
    def score(self, x: Tensor) -> Tensor:
        """How far inside the boundary each of the cells ``x`` (cells, features) lies; below 0 is outside."""
        return Boundary(vectors=self.vectors, weights=self.weights).score(_new_cells(x, self.vectors) - self.mean)


@dataclass(frozen=True)
class GaussianMixture:
    """A mixture of Gaussians with full covariances, in float64."""

    weights: Tensor  # (components,)
    means: Tensor  # (components, features)
    covariances: Tensor  # (components, features, features)
    bic: float
    converged: bool

    @full_precision()
    def log_densities(self, x: Tensor) -> Tensor:
        """log(weight x density) (cells, components) of the cells ``x`` (cells, features). Its softmax assigns them."""
        mixture = Mixture(weights=self.weights, means=self.means, covariances=self.covariances)
        return mixture.log_densities(_new_cells(x, self.means))


def _new_cells(x: Tensor, fitted: Tensor) -> Tensor:
    given = Tensors()
    given.reals("the model", fitted, "rows features")
    return given.reals("x", x, "cells features").to(fitted.dtype)


@full_precision()
def one_class_svm(x: Tensor, *, nu: float = 0.05) -> OneClassSvm:
    """The one-class support vector machine (Schölkopf et al. 2001): a boundary around all but a share of the cells.

    The kernel is exp(-|x - y|^2 / features), which suits z-scores. No cells x cells matrix is formed.

    Args:
        x: (cells, features), usually the control cells.
        nu: the share of them that may lie outside.

    Returns:
        The boundary, whose ``score(x)`` is below 0 for a cell outside it.

    >>> boundary = one_class_svm(torch.linspace(-2, 2, 100)[:, None])
    >>> boundary.score(torch.tensor([[0.3], [3.0]])) < -0.1
    tensor([False,  True])
    """
    x, nu = Tensors().reals("x", x, "cells features"), positive_number("nu", nu, below=1)
    mean = x.mean(0)  # the kernel expands |x - y|^2, which cancels far from the origin
    cells = (x - mean)[None]
    fit = fit_one_class(cells, cells.new_ones(cells.shape[:2], dtype=torch.bool), nu)
    vectors, weights = Boundary.of(fit, cells)
    return OneClassSvm(mean=mean, vectors=vectors, weights=weights, converged=bool(fit.violation < TOLERANCE))


@full_precision()
def gaussian_mixture(
    x: Tensor, components: int | Sequence[int], *, starts: int = 3, ridge: float = 1e-3, seed: int = 0
) -> GaussianMixture:
    """The Gaussian mixture with the least BIC, of all sizes and starts, which are fitted by EM as one batch.

    Args:
        x: (cells, features), with features of about one scale, such as z-scores or principal components.
        components: the number of them, or the numbers to choose from.
        starts: from k-means++, for each number.
        ridge: added to every variance, as a share of the features' mean variance.
        seed: of the starts.

    Returns:
        The model's ``weights``, ``means``, ``covariances`` and ``bic``; ``log_densities(x)`` assigns cells.

    >>> x = torch.cat([torch.linspace(-6, -4, 50), torch.linspace(4, 6, 50)])[:, None]
    >>> sorted(gaussian_mixture(x, [1, 2]).means.round().flatten().tolist())
    [-5.0, 5.0]
    """
    x = Tensors().reals("x", x, "cells features")
    listed = components if isinstance(components, Sequence) and components else [components]
    sizes = sorted({whole_number("components", size, 1, len(x)) for size in listed})
    starts, seed = whole_number("starts", starts, 1), whole_number("seed", seed, 0)
    if bool((x == x[0]).all()):
        raise InputError("x has no feature that varies")
    mean = x.mean(0)
    centred = x - mean
    fits = fit_mixtures(centred, sizes, starts, positive_number("ridge", ridge) * float(centred.square().mean()), seed)

    best = int(fits.bic.argmin())
    if not bool(fits.bic[best].isfinite()):
        raise InputError("every fit broke down on a singular covariance; raise ridge, or give x as float64")
    weights, means, covariances = fits.model(best)
    return GaussianMixture(
        weights=weights,
        means=means + mean,
        covariances=covariances,
        bic=float(fits.bic[best]),
        converged=bool(fits.converged[best]),
    )
