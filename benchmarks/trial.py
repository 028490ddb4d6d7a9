"""What a calibration scenario is, and how its trials are judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hcs_torch.ledger import Ledger

# The chance that a method which is exactly at its level fails one comparison. There are some hundreds of them.
FALSE_ALARM = 0.002
P_LEVEL = 0.05  # of the inert items, at most this share may have a p-value as small
EMPTY_SEEDS = 1_000_000  # added to the seeds of screens without hits: the same noise twice is no more evidence


@dataclass(frozen=True)
class Trial:
    """One run on one simulated screen. The arrays have an entry for each item that could be called, such as a gene."""

    real: ArrayLike  # whether calling it is right; a planted item that the run left out is real and not called
    called: ArrayLike
    ledger: Ledger
    p: ArrayLike | None = None  # NaN for an item that was not tested

    def false_share(self) -> float:
        """The share of the calls that are wrong; 0 without a call."""
        called = np.asarray(self.called, bool)
        return float((called & ~np.asarray(self.real, bool)).sum() / max(called.sum(), 1))

    def power(self) -> float:
        """The share of the real items that are called."""
        return float(np.asarray(self.called, bool)[np.asarray(self.real, bool)].mean())

    def inert_p(self) -> np.ndarray:
        """The p-values of the tested items that are not real."""
        p = np.empty(0) if self.p is None else np.asarray(self.p, float)[~np.asarray(self.real, bool)]
        return p[~np.isnan(p)]

    def is_flagged(self) -> bool:
        """Whether a check warned or failed."""
        return any(check.status != "pass" for check in self.ledger.checks)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A kind of screen, with its flaw."""

    run: Callable[[int, bool], Trial]  # from a seed, and whether hits are planted; with the experiment's defaults
    least_power: float  # 0 where the flaw leaves no answer, and then the run must say so
    quick: int = 0  # the seeds with which the tests run it, if they do
    also_empty: bool = True  # whether it makes sense without planted hits


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The scenarios of one experiment."""

    call: str  # what a call is, and when it is wrong
    level: float  # the most that the mean share of wrong calls may be
    seeds: int
    scenarios: Mapping[str, Scenario]


@dataclass(frozen=True)
class Verdict:
    """What the trials of a scenario show."""

    fdr: float  # the mean share of wrong calls, with planted hits
    power: float
    empty_fdr: float  # without them: the share of the runs that call anything
    small_p: float  # the share of the inert items with p <= P_LEVEL
    flagged: float  # the share of the runs in which a check warned or failed
    faults: list[str]


def run_trials(scenario: Scenario, seeds: range) -> tuple[list[Trial], list[Trial]]:
    """The trials with planted hits, and those without."""
    planted = [scenario.run(seed, True) for seed in seeds]
    return planted, [scenario.run(seed + EMPTY_SEEDS, False) for seed in seeds if scenario.also_empty]


def judge(planted: Sequence[Trial], empty: Sequence[Trial], *, level: float, least_power: float) -> Verdict:
    """A rate is a fault if it is above its level by more than the chance of these seeds explains."""
    trials = [*planted, *empty]
    false_shares = [trial.false_share() for trial in planted]
    small_p = [float((p <= P_LEVEL).mean()) for p in map(Trial.inert_p, trials) if len(p)]
    power, flagged = _mean([trial.power() for trial in planted]), _mean([trial.is_flagged() for trial in trials])
    faults = {
        "FDR": _exceeds(false_shares, level),
        "FDR without hits": _calls_too_often(empty, level),
        "p-values": _exceeds(small_p, P_LEVEL),
        "power": power < least_power,
        "no answer, and no check says so": least_power == 0 and flagged < 1,
    }
    empty_fdr = _mean([trial.false_share() for trial in empty])
    named = [name for name, is_fault in faults.items() if is_fault]
    return Verdict(_mean(false_shares), power, empty_fdr, _mean(small_p), flagged, named)


def _calls_too_often(empty: Sequence[Trial], level: float) -> bool:
    """Whether more of these runs without planted hits call something than ``level`` allows."""
    calling = sum(trial.false_share() > 0 for trial in empty)
    return bool(stats.binom.sf(calling - 1, len(empty), level) < FALSE_ALARM)


def _exceeds(shares: Sequence[float], level: float) -> bool:
    """A one-sided t-test. Shares lie between 0 and 1, so where a few wild runs hide from it, they are counted."""
    if len(shares) < 2:
        return _mean(shares) > level
    margin = stats.t.isf(FALSE_ALARM, len(shares) - 1) * stats.sem(shares)
    mostly_wrong = sum(share >= 0.5 for share in shares)  # by Markov's inequality, each with a chance of 2 * level
    is_wild = stats.binom.sf(mostly_wrong - 1, len(shares), min(2 * level, 1)) < FALSE_ALARM
    return bool(_mean(shares) - margin > level or is_wild)


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if values else np.nan
