"""Each plate's centre, and one scale for the whole screen."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.plates.normalize import present, thinned
from hcs_torch.ops.sort import MAD_TO_SD, median, quantile

BIWEIGHT = 4.0  # SDs at which a well stops pulling on its plate's centre
CENTRE_STEPS = 3
TAIL = 0.99  # a MAD is no measure of spread if it is under ...
LEAST_SPREAD = 1e-3  # ... this share of that quantile of the deviations: most wells then hold one value
CLEARLY_POSITIVE = 2.0  # MADs between 0 and the level of a readout that can be taken relative to its plate
NOISIER_Z = 3.0  # standard errors by which a plate must be noisier than the screen to get a scale of its own
MAD_ERROR = 1.17  # the standard error of a MAD, as a share of it, times the root of the number of wells
SIDE_ERROR = 1.46  # the same for the mean of normal values whose negative ones are set to 0
LEAST_SIDE = 0.5  # SDs, for the usual size of one side; noise gives 0.7 to 0.8, and ties can make it 0
LOUDEST = 6.0  # SDs; a hit counts for no more towards the noise of its row


class PlateScale(NamedTuple):
    """A well's z is (value - centre) / (gain * spread)."""

    centre: Tensor  # (features, plates)
    gain: Tensor  # (features, plates): the plate's level over the screen's, where noise grows with it; else 1
    spread: Tensor  # (features, 1)
    level: Tensor  # (features, plates) the median
    relative: Tensor  # (features, 1) whether the gains follow the levels


def spread_about_zero(deviations: Tensor) -> Tensor:
    """The SD of the last axis about 0, from the MAD; where most values are 0 or nearly, the root mean square.

    >>> spread_about_zero(torch.tensor([[-1.0, 1, 1, 90], [0, 0, 0, 4]]))
    tensor([1.4826, 2.0000])
    """
    size = deviations.abs()
    spread = MAD_TO_SD * median(size)
    if not (spread <= LEAST_SPREAD * size.nan_to_num(posinf=torch.inf).amax(-1)).any():  # saves a sort
        return spread
    degenerate = spread <= LEAST_SPREAD * quantile(size, TAIL)
    return spread.where(~degenerate, size.square_().nanmean(-1).sqrt())


def plate_levels(reference: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The median and gain (features, plates) of ``reference`` (features, plates, wells), and where gains are used.

    A positive readout is taken relative to its plate's level, unless the plates' spreads agree better as they are.
    """
    level = median(reference)
    spread = median((reference - level[..., None]).float().abs_())
    one_sign = ~((level <= 0).any(1) & (level >= 0).any(1))
    positive = one_sign & (median(level.abs() / spread) > CLEARLY_POSITIVE)
    log_spread = spread.log().where(spread > 0, torch.nan)
    as_it_is, relatively = (_scatter(logs) for logs in (log_spread, log_spread - level.abs().log()))
    relative = (positive & ~(as_it_is < relatively))[:, None]
    return level, (level / median(level)[:, None]).where(relative, 1), relative


def fit_scale(reference: Tensor) -> PlateScale:
    """Centre and scale by ``reference`` (features, plates, wells), which is padded with NaN.

    The spread is shared, since a plate that is rich in hits would inflate its own. The centre is Tukey's biweight,
    which such hits do not drag along as they do the median.
    """
    level, gain, relative = plate_levels(reference)
    deviation = (reference - level[..., None]).div_(gain[..., None]).float()
    wells = present(deviation)[..., None]
    unbias = (wells / (wells - 1)).sqrt()  # one well alone says nothing of the spread: 0 times infinity
    # Where most wells hold one value the reach is 0, and the centre stays at that value.
    reach = BIWEIGHT * MAD_TO_SD * median(thinned((deviation * unbias).flatten(1)).abs())[:, None, None]
    shift = torch.zeros_like(deviation[..., :1])
    for _ in range(CENTRE_STEPS):
        off = deviation - shift
        weight = (off / reach).square_().sub_(1).clamp_(max=0).square_()
        shift += (off.mul_(weight).nansum(2, keepdim=True) / weight.nansum(2, keepdim=True)).nan_to_num_()
    spread = spread_about_zero(deviation.sub_(shift).mul_(unbias).flatten(1))
    return PlateScale(level + shift[..., 0] * gain, gain, spread[:, None].to(level.dtype), level, relative)


def excess_noise(z: Tensor) -> Tensor:
    """How many times noisier than the screen each group of ``z`` (features, groups, wells) is; 1 unless clearly so.

    It goes by the quieter side of 0, because hits mostly lie on one side and noise lies on both.
    """
    above, below = (median(torch.threshold(side, 0, torch.nan)) for side in (z, -z))
    quieter = torch.minimum(above, below)
    excess = quieter / median(quieter).clamp_(min=LEAST_SIDE)[:, None]
    error = MAD_ERROR / (present(z) / 2).sqrt()
    return excess.where(excess.log() > NOISIER_Z * error, 1)


def local_noise(z: Tensor, is_rim: Tensor) -> Tensor:
    """How many times noisier than the rest each place (features, rows, columns) is, over all plates of ``z``.

    ``z`` is (features, plates, rows, columns). The rim, a row or a column counts only if it is clearly noisier, as
    under a tip that dispenses unevenly. As in :func:`excess_noise`, the quieter side of 0 tells.

    >>> z = torch.sin(torch.arange(960.0) ** 2).view(1, 10, 8, 12)
    >>> z[:, :, 3] *= 4
    >>> local_noise(z, torch.zeros(8, 12, dtype=torch.bool))[0, :, 5].round()
    tensor([1., 1., 1., 4., 1., 1., 1., 1.])
    """
    z = z.clamp(-LOUDEST, LOUDEST)
    size = z.abs()
    wells = present(size, 1)
    total, net = size.nan_to_num_().sum(1), z.nan_to_num_().sum(1)
    sums = torch.stack([wells, total + net, total - net])  # the wells, and twice the sum of each side

    def excess(groups: Tensor, usual: Callable[[Tensor], Tensor]) -> Tensor:
        quieter = groups[1:].amin(0) / groups[0]
        ratio = (quieter / usual(quieter).clamp(min=LEAST_SIDE)[:, None]).nan_to_num_(1, 1)
        return ratio.where(ratio.log() > NOISIER_Z * SIDE_ERROR / groups[0].sqrt(), 1)

    rows, columns = excess(sums.sum(3), median)[:, :, None], excess(sums.sum(2), median)[:, None]
    sides = torch.stack([(sums * side).sum((2, 3)) for side in (is_rim, ~is_rim)], 2)
    rim = excess(sides, lambda quieter: quieter[:, 1])[:, :1, None]
    return rows.maximum(columns).maximum(rim.where(is_rim, 1))


def _scatter(values: Tensor) -> Tensor:
    return (values - median(values)[:, None]).abs().nanmean(1)
