"""What kind of number a readout is: a rare count, a coarse reading or a skewed one."""

import torch
from torch import Tensor

from hcs_torch.ops.plates.normalize import FEWEST_REFERENCES, present, thinned
from hcs_torch.ops.sort import median, quantile, sort

RARE_COUNT = 10  # whole numbers with a median up to this are counts, whose variance grows with their mean
POISSON_SD = 0.5  # of the square root of a count
STEADY = 0.45  # the mean distance from the median, in Poisson SDs and at most 1 each; that of counts is 0.6 or more
TIED_SD = 0.75  # steps; at any lower SD most readings hold one value, and their MAD is 0
WIDE = 0.6  # of the level, from the 10th to the 90th percentile: 0 is then about 4 SDs away, and no well falls further


def is_rare_count(values: Tensor) -> Tensor:
    """Which of ``values`` (features, wells) are small counts. Scores that vary far less than counts do are none.

    >>> is_rare_count(torch.tensor([[0.0, 0, 50], [0, 0.5, 1], [90, 100, 110], [8, 8, 9]])).tolist()
    [True, False, False, False]
    """

    def is_whole(part: Tensor) -> Tensor:
        return part.round().abs_().sub_(part).abs_().nan_to_num_(0).amax(1) == 0

    some = thinned(values)
    if not (may_be := is_whole(some)).any():
        return may_be
    usual = median(some)[:, None]
    is_steady = ((some - usual).abs_() / usual.sqrt()).clamp_(max=1).nanmean(1) < STEADY
    is_small = 2 * (values <= RARE_COUNT).sum(1) >= (~values.isnan()).sum(1)
    return is_whole(values) & is_small & ~(is_steady & (usual[:, 0] > 0))


def rounding_sd(values: Tensor) -> Tensor:
    """The least SD that each of ``values`` (features, wells) can be said to have, given the steps between its readings.

    >>> rounding_sd(torch.tensor([[10.0, 20, 20, 30, 50], [7, 7, 7, 7, 7]]))
    tensor([7.5000, 0.0000])
    """
    some = sort(thinned(values))
    gaps = some.diff(dim=1, prepend=some[:, :1])
    step = gaps.where(gaps > 0, torch.inf).amin(1).nan_to_num_(posinf=0)
    middle = some.gather(1, (present(some).long() // 2)[:, None])
    untied = 1 - (some == middle).sum(1) / present(some)
    return (step * untied.sqrt().clamp_(max=TIED_SD)).nan_to_num_()


def is_skewed(samples: Tensor, controls: Tensor) -> Tensor:
    """Which of ``samples`` (features, plates, wells) scatter widely above 0, and more evenly as cube roots.

    Beside ``controls`` that scatter under half as widely as that, the skew is of effects and not of noise.

    >>> noise = torch.special.ndtri(torch.linspace(0.01, 0.99, 99))[None, None]
    >>> readouts = torch.cat([(0.4 * noise).exp(), (0.1 * noise).exp(), 1 + 0.4 * noise])
    >>> is_skewed(readouts, readouts).tolist()
    [True, False, False]
    """
    (low, high), (control_low, control_high) = _relative_range(samples), _relative_range(controls)
    lopsided, as_roots = ((a + b - 2).abs() / (b - a) for a, b in ((low, high), (low ** (1 / 3), high ** (1 / 3))))
    is_wide = (high - low > WIDE) & ~(control_high - control_low < WIDE / 2)
    return is_wide & (as_roots < lopsided) & ~(samples < 0).flatten(1).any(1)


def _relative_range(values: Tensor) -> tuple[Tensor, Tensor]:
    """The 10th and 90th percentiles of each feature's wells over their plate's median, on plates that have enough."""
    level = median(values).where(present(values) >= FEWEST_REFERENCES, torch.nan)
    relative = thinned((values / level[..., None]).flatten(1))
    return quantile(relative, 0.1), quantile(relative, 0.9)
