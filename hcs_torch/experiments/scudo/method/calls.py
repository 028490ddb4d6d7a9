"""From scores to calls: each sample's group, how sure that is, and how good the calls were."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.scudo.method.novelty import DOUBTS
from hcs_torch.ops.signatures.beliefs import METRICS, beliefs, quality

SURE, DOUBTFUL, UNLIKE = "sure", "doubtful", "unlike"
SURE_CONFIDENCE = 0.9
# Standard errors above chance. Cross-validated calls are not independent, so noise passes 2 more often than 1 in 40.
CLEAR_LEAD, NO_LEAD = 3.0, 2.0
DECIMALS = 10  # beyond these, probabilities differ between devices
NO_SCORE = "it has no edge to a training sample, or too few values"
CLOSE_CALL = "another group is possible too"
AT_CHANCE = "the model did no better than guessing in cross-validation"
NOT_CALIBRATED = "the model's confidence was calibrated for other settings"


class Calls(NamedTuple):
    """What is said of some samples."""

    shares: np.ndarray  # (samples, groups), which sum to 1
    predicted: np.ndarray  # places among the groups; -1 is none
    confidence: np.ndarray
    status: np.ndarray
    reason: np.ndarray  # why a call is not sure

    def of(self, samples: np.ndarray) -> "Calls":
        """The calls of some ``samples``."""
        return Calls._make(part[samples] for part in self)


def shares_of(scores: Tensor, learned: bool, sharpness: float | Tensor) -> tuple[Tensor, Tensor]:
    """``scores`` (..., groups) as shares, and the best group; -1 where all are 0. Learned shares are probabilities."""
    if learned:
        scores = (sharpness * scores).softmax(-1).round(decimals=DECIMALS) * (scores != 0).any(-1, keepdim=True)
    return beliefs(scores)


def call(scores: Tensor, learned: bool, sharpness: float | Tensor, reasons: np.ndarray | None, rejects: bool) -> Calls:
    """Call a group for each row of ``scores``. With ``rejects``, a sample that is unlike the training set gets none.

    ``sharpness`` may be each sample's own (samples, 1). ``reasons`` are those of :class:`Novelty`; a model of an
    earlier format has none, and gives no status.
    """
    shares, best = shares_of(scores, learned, sharpness)
    probabilities = shares if learned else (sharpness * shares).softmax(1)
    confidence, predicted = probabilities.amax(1).cpu().numpy().round(DECIMALS), best.cpu().numpy()
    if reasons is None:
        status = reason = np.full(len(predicted), "", dtype=object)
    else:
        unlike = (predicted < 0) | (rejects & ~np.isin(reasons, DOUBTS))
        doubts = [reasons != "", np.isnan(confidence), confidence < SURE_CONFIDENCE]
        reason = np.select([predicted < 0, *doubts], [NO_SCORE, reasons, NOT_CALIBRATED, CLOSE_CALL], "").astype(object)
        status = np.select([unlike, reason != ""], [UNLIKE, DOUBTFUL], SURE).astype(object)
        predicted, confidence = np.where(unlike, -1, predicted), np.where(unlike, 0, confidence)
    return Calls(shares=shares.cpu().numpy(), predicted=predicted, confidence=confidence, status=status, reason=reason)


def doubted_at_chance(calls: Calls, lead: float) -> Calls:
    """No call is sure if the model has no ``lead`` over chance: always naming the largest group is often right too."""
    doubted = (calls.status == SURE) & (lead < NO_LEAD)
    return calls._replace(
        status=np.where(doubted, DOUBTFUL, calls.status), reason=np.where(doubted, AT_CHANCE, calls.reason)
    )


def call_table(samples: pd.DataFrame, calls: Calls, groups: list[str]) -> pd.DataFrame:
    """The call, how sure it is, what else is known of the sample, and every group's score."""
    second, first = np.sort(calls.shares)[:, -2:].T
    samples = samples.reset_index(drop=True)
    said = samples[["sample"]].assign(
        predicted=np.array([*groups, ""], dtype=object)[calls.predicted],
        confidence=calls.confidence,
        status=calls.status,
        reason=calls.reason,
        margin=(first - second).round(12),
    )
    rest = samples.drop(columns=["sample", "known"] if samples["group"].any() else ["sample", "known", "group"])
    scores = pd.DataFrame(calls.shares, columns=[f"score_{name}" for name in groups])
    return pd.concat([said, rest, scores], axis=1)


def evaluate(calls: Calls, truth: np.ndarray) -> dict[str, Any]:
    """A row of ``evaluation.csv``. A sample without a call counts as wrong."""
    counts = {"samples": len(truth), "right": int((calls.predicted == truth).sum())}
    measured = quality(*map(torch.from_numpy, (calls.shares, calls.predicted, truth)))
    metrics = dict(zip(METRICS, measured.tolist(), strict=True))
    return {**counts, **metrics, "largest_group": int(np.bincount(truth).max()) / len(truth)}
