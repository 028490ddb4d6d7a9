"""What kind of scores a table holds, and at which end a gene is sensitive."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.sort import median, quantile
from hcs_torch.ops.topics.defects import extreme_squares, log_of_ratios
from hcs_torch.ops.topics.unaffected import ONE_SD_ABOVE, around_zero, restricted_to

UNSIGNED = ("defect", "counts")  # kinds of scores that rise with sensitivity by definition
ZEROS_OF_COUNTS = 0.1  # whole numbers with this share of zeros are counts ...
ZEROS_OF_HITS = 0.7  # ... and so are any numbers with this share: clipping noise at 0 makes only half of them 0
ZEROS_BELOW_GAP = 0.4  # ... or with this share and a gap above them, which only a threshold leaves
GAP_VALUES = 20  # there is a gap if so many distinct values lie below twice the least
RATIO_CENTRE = (0.8, 1.25)
RATIO_WIDTH = 3.0  # of the middle two thirds; defects whose median happens to be 1 spread far more widely
RATIO_SKEW = 1.35  # wider ratios are about even on the log scale, where a defect's lower half is the longer by more ...
RATIO_TOP = 4.5  # ... and a defect's highest scores lie more sd above the median
UNRELATED = 0.2  # whole numbers are rounded noise if the zeros of no two experiments correlate more
LOPSIDED = 2.0  # an experiment votes for the end whose mean square is this many times the other's
MAJORITY = 4  # the votes for an end must be this many times those against, and one in this many of all experiments


@dataclass(frozen=True)
class Recipe:
    """How scores became counts. A saved model keeps it, to treat new scores alike."""

    scores: str
    sensitive: str
    cutoff: float | None
    scale: str


def choose_recipe(
    sample: Tensor, negative: bool, options: LldaOptions, trained: Recipe | None, ledger: Ledger
) -> Recipe:
    """What ``options`` leave open comes from ``trained``, or from a ``sample`` of the experiments, which are rows."""
    kind: str = "defect" if options.control else options.scores
    sensitive: str = "high" if kind in UNSIGNED else options.sensitive
    if negative and kind not in ("auto", "signed"):
        raise InputError(f"scores={kind}, but input holds negative numbers; set scores=signed")
    if kind == "auto":
        known = trained.scores if trained and trained.scores != "signed" else None
        kind = "signed" if negative else known or _kind_without_signs(sample)
    inferred = sensitive == "auto" and kind != "counts" and not (trained and trained.scores == kind)
    if inferred:
        sensitive = _longer_tail(log_of_ratios(sample) if kind == "ratio" else sample)
    elif sensitive == "auto":
        sensitive = trained.sensitive if trained and trained.scores == kind else "high"
    if kind in UNSIGNED and sensitive == "low":  # such as growth in per cent
        kind = "signed"
    if inferred and kind not in UNSIGNED:
        ledger.note(
            f"{sensitive.capitalize()} scores were taken as sensitive, as the far outliers lie at that end. "
            f"If they mean resistance, set sensitive={'low' if sensitive == 'high' else 'high'}."
        )
    cutoff = options.cutoff
    if cutoff is None and trained and (trained.scores, trained.sensitive) == (kind, sensitive):
        cutoff = trained.cutoff
    elif negative and sensitive == "low" and cutoff and cutoff > max(float(sample.nanmedian()), 0):
        raise InputError(f"with sensitive=low a hit lies below cutoff={cutoff:g}, as most scores do; give {-cutoff:g}")
    return Recipe(kind, sensitive, cutoff, trained.scale if trained else options.scale)


def _kind_without_signs(sample: Tensor) -> str:
    present = sample[~sample.isnan()]
    zeros = float((present == 0).double().mean())
    if zeros > ZEROS_OF_HITS:
        return "counts"
    if zeros > ZEROS_OF_COUNTS and bool((present == present.round()).all()):
        alike = torch.atleast_2d(torch.corrcoef((sample > 0).float())).fill_diagonal_(0).nan_to_num_()
        return "counts" if alike.max() > UNRELATED else "defect"
    if zeros > ZEROS_BELOW_GAP:
        least = present[present > 0].unique()[:GAP_VALUES]
        if len(least) == GAP_VALUES and least[-1] < 2 * least[0]:
            return "counts"
    sample = restricted_to(sample, around_zero(sample.log()))
    low, centre, high = (float(median(quantile(sample, share))) for share in (1 - ONE_SD_ABOVE, 0.5, ONE_SD_ABOVE))
    if not (RATIO_CENTRE[0] < centre < RATIO_CENTRE[1] and 0 < low < high):
        return "defect"
    step, top = high / centre, float(median(quantile(sample, 1)))
    even = zeros < ZEROS_OF_COUNTS and centre / low < step**RATIO_SKEW and top / centre < step**RATIO_TOP
    return "ratio" if high < RATIO_WIDTH * low or even else "defect"


def _longer_tail(sample: Tensor) -> str:
    down, up = extreme_squares(sample).unbind(1)
    votes = {"high": int((up > LOPSIDED * down).sum()), "low": int((down > LOPSIDED * up).sum())}
    for end, count in votes.items():
        if count * MAJORITY >= len(sample) and count >= MAJORITY * (sum(votes.values()) - count):
            return end
    raise InputError(
        "the scores do not show at which end a gene is sensitive; set sensitive=low if sensitive genes score low "
        "(as in log fold changes of treated over untreated), or else sensitive=high"
    )
