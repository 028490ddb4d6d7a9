"""From raw well profiles to ones that compare: centred on each plate's controls, scaled, tempered and whitened.

No step sees a treatment's name, so none can make replicates alike. Profiles are (wells, features), and may hold NaN
until they are normalised. ``plate`` (wells,) counts from 0 without gaps, and ``control`` (wells,) marks the controls.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.products import inner
from hcs_torch.ops.profiles.similarity import group_means
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import MAD_TO_SD, median

TEMPER = 4.0  # SDs, beyond which a value grows as its logarithm. Less costs signal that sits in a few features
WILD = 20.0  # times the usual deviation; a control value further out is a fault, which would flatten its feature
PRIOR_WELLS = 2  # the spread of all wells counts as so many controls, which steadies that of a few
SPREAD_WELLS = 4000  # enough for a robust spread
FURTHER_SHARE = 0.3  # of the covariance, from the treated wells: enough to damp a direction that only they vary in
RIDGE = 0.3  # of the mean variance, so that directions with next to no noise are not blown up


def plate_medians(profiles: Tensor, plate: Tensor, control: Tensor) -> Tensor:
    """The median (plates, features) of each plate's controls, or of its more ordinary half if it has none."""
    bare = (torch.bincount(plate[control], minlength=int(plate.max()) + 1) == 0)[plate]
    centres = group_medians(profiles, plate, control | bare)
    rows = bare.nonzero()[:, 0]
    if len(rows):  # active wells that share a direction pull the median of all towards them
        deviations = (profiles[rows] - centres[plate[rows]]).nan_to_num_().abs_()
        lengths = torch.linalg.vector_norm((deviations / deviations.mean(0)).nan_to_num_(), dim=1, keepdim=True)
        own_plate = plate[rows].unique(return_inverse=True)[1]
        ordinary = lengths <= group_medians(lengths, own_plate, bare[rows])[own_plate]
        centres = group_medians(profiles, plate, control.index_copy(0, rows, ordinary[:, 0]))
    return centres


def group_medians(profiles: Tensor, group: Tensor, chosen: Tensor) -> Tensor:
    """The median (groups, features) of the ``chosen`` wells of each ``group``, which must all have some."""
    rows = chosen.nonzero()[:, 0]
    groups = Segments.of(group[rows])
    return groups.join([median(slab) for slab in groups.slabs(profiles[rows[groups.order]].T)]).T.contiguous()


def usual_spread(profiles: Tensor, plate: Tensor, control: Tensor) -> Tensor:
    """Each feature's robust SD over all wells, about their plates' centres; its plain SD where most are the same."""
    step = -(-len(profiles) // SPREAD_WELLS) | 1  # odd, so as not to follow a column
    centres = plate_medians(profiles, plate, control)
    robust = MAD_TO_SD * median((profiles[::step] - centres[plate[::step]]).abs_().T).nan_to_num_()
    flat = (robust == 0).nonzero()[:, 0]
    deviations = profiles[:, flat] - centres[:, flat][plate]
    return robust.index_copy_(0, flat, deviations.square_().nanmean(0).sqrt_().nan_to_num_())


def fit_scale(profiles: Tensor, plate: Tensor, control: Tensor, usual: Tensor) -> tuple[Tensor, Tensor]:
    """Each plate's centre (plates, features), and the controls' SD (features,) pooled over plates.

    A plate's few controls cannot give a spread of their own. ``usual`` is :func:`usual_spread`.
    """
    centres, control_plate = plate_medians(profiles, plate, control), plate[control]
    deviations = (profiles[control] - centres[control_plate]).nan_to_num_().clamp_(-WILD * usual, WILD * usual)
    deviations -= group_means(deviations, control_plate, len(centres))[control_plate]
    freedom = len(deviations) - (torch.bincount(control_plate) > 0).sum()
    variance = (deviations.square_().sum(0) + PRIOR_WELLS * usual.square()) / (freedom + PRIOR_WELLS)
    return centres, variance.sqrt_().where(variance > 0, 1)


def standardise(profiles: Tensor, plate: Tensor, centres: Tensor, spread: Tensor) -> Tensor:
    """Z-scores by :func:`fit_scale`'s ``centres`` and ``spread``. A missing value becomes 0."""
    return (profiles - centres.index_select(0, plate)).div_(spread).nan_to_num_()


def temper(scores: Tensor) -> Tensor:
    """T asinh(z / T), so that no few huge values own a profile.

    >>> temper(torch.tensor([-1.0, 100.0])).round(decimals=1)
    tensor([-1.0000, 15.6000])
    """
    size = scores.abs().div_(TEMPER).clamp_(max=1e15)  # torch's own asinh takes several times as long on a CPU
    return size.square().add_(1).sqrt_().add_(size).log_().mul_(TEMPER).copysign_(scores)


def normalise(profiles: Tensor, plate: Tensor, control: Tensor, usual: Tensor) -> Tensor:
    """Tempered z-scores whose controls have a mean of 0 on each plate."""
    centres, spread = fit_scale(profiles, plate, control, usual)

    def scores(rows: Tensor | slice) -> Tensor:
        return temper(standardise(profiles[rows], plate[rows], centres, spread))

    rest = group_means(scores(control), plate[control], len(centres))
    return _by_blocks(lambda rows: scores(rows).sub_(rest.index_select(0, plate[rows])), profiles, "Normalising")


def redundant(profiles: Tensor, limit: float) -> Tensor:
    """Which features correlate beyond ``limit`` with an earlier one, in either direction."""
    centred = profiles - profiles.mean(0)
    moment = second_moment(centred)
    spread = moment.diagonal().sqrt()
    return (moment.abs() > limit * spread * spread[:, None]).triu_(1).any(0)


def second_moment(profiles: Tensor) -> Tensor:
    """The mean (features, features) of the outer products of the rows."""
    total = profiles.new_zeros(profiles.shape[1], profiles.shape[1])
    for rows in profiles.split(SPREAD_WELLS):
        columns = rows.T.contiguous()
        total += inner(columns, columns)
    return total / max(len(profiles), 1)


def noise_covariance(controls: Tensor, further: Tensor) -> Tensor:
    """What whitening undoes: mostly the centred ``controls``' covariance, partly a ``further`` moment, and a ridge."""
    mixed = shrunk_moment(controls).lerp_(further, FURTHER_SHARE)
    mixed.diagonal().add_(RIDGE)
    return mixed


def shrunk_moment(centred: Tensor) -> Tensor:
    """The second moment at a mean variance of 1, shrunk to the identity as far as it is sampling noise.

    The share is Ledoit and Wolf's for normal data. Features that are independent are thus left as they are.
    """
    moment, features = second_moment(centred), centred.shape[1]
    moment /= moment.diagonal().mean().clamp(min=1e-30)
    squares = moment.square().sum()
    noise = (features**2 + squares) / max(len(centred), 1)
    share = (noise / (squares - features).clamp(min=1e-30)).clamp_(max=1)
    moment *= 1 - share
    moment.diagonal().add_(share)
    return moment


def whiten(centred: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Multiply by the inverse symmetric root of ``covariance`` (ZCA), so that each column stays near its feature.

    Also returns the rotation (features, features) that :func:`whiten_again` needs.
    """
    variances, axes = torch.linalg.eigh(covariance)
    root = (axes * variances.clamp(min=RIDGE).rsqrt()) @ axes.T
    whitened = _by_blocks(lambda rows: inner(centred[rows], root), centred, "Whitening")
    return whitened, torch.linalg.cholesky(covariance).T @ root


def whiten_again(centred: Tensor, covariance: Tensor, rotation: Tensor) -> Tensor:
    """:func:`whiten` by a like ``covariance``, at a tenth of the cost. Cosines are exact, and columns nearly so."""
    return (
        torch.linalg.solve_triangular(torch.linalg.cholesky(covariance).T, centred, upper=True, left=False) @ rotation
    )


def _by_blocks(work: Callable[[slice], Tensor], profiles: Tensor, title: str) -> Tensor:
    result = torch.empty(profiles.shape, dtype=profiles.dtype, device=profiles.device)

    def fill(rows: slice) -> None:
        result[rows] = work(rows)

    in_blocks(fill, len(profiles), 24 * profiles.shape[1], profiles.device, title)
    return result
