"""What kind of scores a table holds, and at which end a gene is sensitive. Where that is unclear, the run asks."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.sort import median, quantile, sort
from hcs_torch.ops.topics.defects import filled_zeros, log_of_ratios
from hcs_torch.ops.topics.noise import noise_of

UNSIGNED = ("defect", "counts")  # kinds of scores that rise with sensitivity by definition
ZEROS_OF_COUNTS = 0.7  # clipping noise at 0 makes only half of the scores 0
NEAR = 1.25  # the factor within which a quantile is taken to be that of ratios, or of the logarithms of p-values
LOG_UNITS = (1.0, 1 / math.log(10))  # of natural and of decimal logarithms
EXTREMES = 10  # genes at each end that show which way a drug acts
MAJORITY = 4  # the votes for an end must be this many times those against, and one in this many of all experiments


@dataclass(frozen=True)
class Recipe:
    """How scores became counts. A saved model keeps it, to treat new scores alike."""

    scores: str
    sensitive: str
    cutoff: float | None
    scale: str
    plain_defects: bool = False  # a defect weighs its height above the median, not z squared, as in models of format 1

    @property
    def takes_scores_as_weights(self) -> bool:
        """Whether every score above a line is a hit, and no noise is estimated."""
        return self.scores == "counts" or (self.scores == "defect" and self.cutoff is not None)


def choose_recipe(sample: Tensor, options: LldaOptions, trained: Recipe | None, ledger: Ledger) -> Recipe:
    """What ``options`` leave open comes from ``trained``, or from a ``sample`` of the experiments, which are rows."""
    kind = _kind(sample, options, trained)
    sensitive: str = "high" if options.control or options.scores in UNSIGNED else options.sensitive
    if sensitive == "auto":
        sensitive = trained.sensitive if trained and trained.scores == kind else _sensitive_end(sample, kind, ledger)
    if kind in UNSIGNED and sensitive == "low":  # such as growth in per cent
        kind = "signed"
    cutoff = options.cutoff
    if cutoff is None and trained and (trained.scores, trained.sensitive) == (kind, sensitive):
        cutoff = trained.cutoff
    elif sensitive == "low" and cutoff:
        _require_low_cutoff(sample, cutoff)
    if trained:
        return replace(trained, scores=kind, sensitive=sensitive, cutoff=cutoff)
    return Recipe(scores=kind, sensitive=sensitive, cutoff=cutoff, scale=options.scale)


def _require_low_cutoff(sample: Tensor, cutoff: float) -> None:
    if (sample < 0).any() and cutoff > max(typical(sample, 0.5), 0):
        raise InputError(f"with sensitive=low a hit lies below cutoff={cutoff:g}, as most scores do; give {-cutoff:g}")


def typical(sample: Tensor, share: float) -> float:
    """The ``share`` quantile of a typical experiment."""
    return float(median(quantile(sample, share)))


def has_both_signs(sample: Tensor) -> bool:
    """Whether some scores lie below 0, and some above."""
    return bool((sample < 0).any() & (sample > 0).any())


def is_clipped_normal(sample: Tensor) -> bool:
    """Whether these are z-scores clipped at 0, and not their squares, whose small values crowd far closer to 0."""
    above = sample.where(sample > 0, torch.nan)
    clipped = float((sample == 0).sum() / (~sample.isnan()).sum()) > 1 - ZEROS_OF_COUNTS
    return clipped and _near(typical(above, 0.3) / typical(above, 0.15), 2)  # 4 for squares


def _kind(sample: Tensor, options: LldaOptions, trained: Recipe | None) -> str:
    kind = "defect" if options.control else options.scores
    negative = bool((sample < 0).any())
    if negative and kind not in ("auto", "signed", "log_p"):
        raise InputError(f"scores={kind}, but input holds negative numbers; set scores=signed")
    if kind != "auto":
        return kind
    if trained and (trained.scores == "log_p" or negative == (trained.scores == "signed")):
        return trained.scores
    if not (negative or (sample > 1).any()) and all(_near(typical(sample, share), share) for share in (0.5, 0.75)):
        raise InputError("input seems to hold p-values; give their logarithms, or else set scores and sensitive")
    if _are_log_p(sample):
        return "log_p"
    return "signed" if negative else _kind_without_signs(sample)


def _are_log_p(sample: Tensor) -> bool:
    """Whether the sizes of the scores are exponential, as the logarithms of the p-values of unaffected genes are."""
    if has_both_signs(sample):  # other noise comes close to that shape, so the unit must be that of ln or log10 too
        sides = (side.where(side > 0, torch.nan) for side in (sample, -sample))
        fitted = ([_unit_at(side, share) for share in (0.2, 0.5, 0.8, 0.95)] for side in sides)
        return any(all(_near(unit**2, real**2) for unit in units) for units in fitted for real in LOG_UNITS)
    sizes = sample.abs()
    lowest, low, high = (_unit_at(sizes, share) for share in (0.01, 0.15, 0.3))  # half of the genes may respond
    return _near(low, high) and lowest < 2 * high


def _unit_at(sizes: Tensor, share: float) -> float:
    """The mean of the exponential distribution that has the same ``share`` quantile."""
    return typical(sizes, share) / -math.log1p(-share)


def log_unit(sample: Tensor) -> float:
    """What a natural logarithm of 1 is among these logarithms of p-values. Responses make it look larger."""
    seen = _unit_at(sample.abs(), 0.3)
    return next((unit for unit in LOG_UNITS if unit < NEAR * seen), LOG_UNITS[-1])


def _kind_without_signs(sample: Tensor) -> str:
    present = sample[~sample.isnan()]
    zeros, above = float((present == 0).double().mean()), present[present > 0]
    if zeros > ZEROS_OF_COUNTS:
        return "counts"
    if zeros > 1 - ZEROS_OF_COUNTS:
        if bool((above == above.round()).all()):
            raise InputError(
                f"input holds whole numbers, of which {zeros:.0%} are 0; set scores=counts if every number above 0 is "
                "a hit, or scores=defect if the small ones are noise"
            )
        if _near(float(quantile(above, 0.01)), float(above.min())) and 10 * above.min() > median(above):
            return "counts"  # only a threshold leaves a gap above 0
    # Where half of the genes respond, it is the highest quarter that lies around 1.
    around_one = _near(typical(sample, 0.5), 1) or (_near(typical(sample, 0.75), 1) and typical(sample, 0.99) < 2)
    return "ratio" if around_one else "defect"


def _near(value: float, wanted: float) -> bool:
    return wanted / NEAR < value < wanted * NEAR


def _sensitive_end(sample: Tensor, kind: str, ledger: Ledger) -> str:
    if kind == "counts" or (kind == "log_p" and not has_both_signs(sample)):
        return "low" if (sample < 0).any() else "high"
    scores = log_of_ratios(sample) if kind == "ratio" else sample.masked_fill(filled_zeros(sample), torch.nan)
    up, down = (_reach(sign * scores, signed=kind != "defect") for sign in (1, -1))
    votes = {"high": int((up > 2 * down).sum()), "low": int((down > 2 * up).sum())}
    end, other = sorted(votes, key=votes.__getitem__, reverse=True)
    if votes[end] * MAJORITY < len(sample) or votes[end] < MAJORITY * votes[other]:
        raise InputError(
            "the scores do not show at which end a gene is sensitive; set sensitive=low if sensitive genes score low "
            "(as in log fold changes of treated over untreated), or else sensitive=high"
        )
    if (kind, end) != ("defect", "high"):
        ledger.note(
            f"{end.capitalize()} scores were taken as sensitive, as the far outliers lie at that end. "
            f"If they mean resistance, set sensitive={other}."
        )
    return end


def _reach(scores: Tensor, signed: bool) -> Tensor:
    """The mean squared z of each experiment's highest scores, were they the sensitive ones."""
    z = noise_of(scores, signed).z(scores).nan_to_num_()
    return sort(z)[:, -max(min(EXTREMES, scores.shape[1] // 20), 1) :].square().mean(1)
