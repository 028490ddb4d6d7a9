"""From the normal scores of a gene's guides to its z-score.

Some guides of a true hit do not work, and some guides of a neutral gene hit something else. A plain mean suffers from
both. So each guide casts a vote that rises steeply only where guides begin to look active: those that do nothing cost
little, and one alone is seldom enough. That is HiTSelect's count of active guides, made smooth.
"""

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments

# A vote rises with the score at the first rate, and from each of these scores at another. Past the last, a guide
# outdoes all but 2 in 10,000 null guides, off-target ones included, and counts in full again.
FIRST_RATE, RATES = 0.15, {1.0: 1.0, 2.5: 0.4, 3.5: 1.0}
SCORES, TILTS, MOST_TILT = 801, 600, 9.0  # the grids of the null's table. It ends at guides of so many sd each


def votes(scores: Tensor) -> Tensor:
    """A rising function of normal ``scores``.

    >>> votes(torch.tensor([-1.0, 1.0, 2.0, 3.0])).diff()
    tensor([0.3000, 1.0000, 0.7000])
    """
    vote, before = FIRST_RATE * scores, FIRST_RATE
    for start, rate in RATES.items():
        vote.add_((scores - start).clamp_(min=0), alpha=rate - before)
        before = rate
    return vote


def z_of_votes(scores: Tensor, genes: Segments) -> Tensor:
    """The z-scores (rows, 2, genes) for a rise and for a fall, if a neutral gene's ``scores`` are standard normal.

    ``scores`` (rows, guides) is NaN for a guide that takes no part. The tail of a mean of k votes comes from the
    saddlepoint formula of Barndorff-Nielsen (1986), z = √k w + ln(u / w) / (√k w), whose w and u do not depend on k.
    """
    sizes = genes.sum(scores.isfinite()).to(scores.dtype)[:, None]
    means = torch.stack([genes.sum(votes(sign * scores).nan_to_num_()) for sign in (1, -1)], 1) / sizes
    levels, w, correction = _saddlepoints(scores)
    upper = torch.searchsorted(levels, means.nan_to_num()).clamp_(1, len(levels) - 1)
    part = ((means - levels[upper - 1]) / (levels[upper] - levels[upper - 1])).clamp_(0, 1)
    w, correction = (torch.lerp(table[upper - 1], table[upper], part) for table in (w, correction))
    return w * sizes.sqrt() + correction * sizes.rsqrt()


def _saddlepoints(like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For a grid of exponential tilts of one vote: its mean, w, and ln(u / w) / w."""
    scores = torch.linspace(-MOST_TILT - 3, MOST_TILT + 3, SCORES, dtype=like.dtype, device=like.device)
    steps = torch.linspace(-1, 1, TILTS, dtype=like.dtype, device=like.device)  # an even number, so that none is 0
    tilts = (3 * steps).sinh() / 10 * MOST_TILT / torch.full_like(steps, FIRST_RATE).masked_fill_(steps > 0, 1)
    vote = votes(scores)
    log_chances = (scores.square() / -2).log_softmax(0) + tilts[:, None] * vote
    chances = log_chances.softmax(1)
    mean = chances @ vote
    u = tilts * (chances @ vote.square() - mean.square()).sqrt()
    w = (2 * (tilts * mean - log_chances.logsumexp(1))).sqrt().copysign(tilts)
    return mean, w, (u / w).log() / w
