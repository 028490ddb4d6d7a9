"""Compendia with the flaws of real ones. Half of the compounds have no effect; without planted hits, none has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import llda

GENES, MECHANISMS, MEMBERS = 1200, 3, 20
ACTIVE, COMPOUNDS, REPLICATES = 9, 18, 2
EXPERIMENTS = COMPOUNDS * REPLICATES
SHAPE = (GENES, EXPERIMENTS)
DAY = np.arange(EXPERIMENTS) % REPLICATES + REPLICATES * (np.arange(EXPERIMENTS) // REPLICATES % 2)  # four days


@dataclass
class Screens:
    """Scores before they are written down, in units of the noise. High is sensitive."""

    rng: np.random.Generator
    signal: np.ndarray  # (genes, experiments)
    noise: np.ndarray
    mechanism: np.ndarray  # of each experiment; -1 for none
    names: list[str]
    as_scores: Callable[[np.ndarray], np.ndarray] = np.asarray

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.as_scores(self.signal + self.noise), columns=self.names).add_prefix("gene", axis=0)


Flaw = Callable[[Screens], None]


def simulate(seed: int, planted: bool) -> Screens:
    """Each mechanism sensitises a target by 12 sd, and its other genes by 3 to 8. Potency varies twofold."""
    rng = np.random.default_rng(seed)
    effects = np.zeros((GENES, MECHANISMS + 1))
    genes = rng.choice(GENES, (MECHANISMS, MEMBERS), replace=False)
    effects[genes, np.arange(MECHANISMS)[:, None]] = np.r_[12, np.geomspace(8, 3, MEMBERS - 1)]
    compounds = np.arange(COMPOUNDS)
    mechanism = np.where(planted & (compounds < ACTIVE), compounds % MECHANISMS, -1).repeat(REPLICATES)
    signal = effects[:, mechanism] * rng.uniform(0.7, 1.4, COMPOUNDS).repeat(REPLICATES)
    names = [f"cpd{number:02}_rep{at + 1}" for number in compounds for at in range(REPLICATES)]
    return Screens(rng, signal, rng.standard_normal(SHAPE), mechanism, names)


def heavy_tails(screens: Screens) -> None:
    screens.noise *= np.sqrt(3 / screens.rng.chisquare(4, SHAPE))


def noisy_strains(screens: Screens) -> None:
    screens.noise *= screens.rng.lognormal(0, 0.4, (GENES, 1))


def as_defects(screens: Screens) -> None:
    screens.as_scores = lambda z: z.clip(0) ** 2 / 2


def as_hit_lists(screens: Screens) -> None:
    screens.as_scores = lambda z: np.where(z > 3, z, 0)


def unnamed_replicates(screens: Screens) -> None:
    screens.names = [f"screen{number}x" for number in range(EXPERIMENTS)]


def batches(screens: Screens) -> None:
    """Each day's screens are set against that day's control, whose noise has heavy tails."""
    screens.noise += 0.7 * screens.rng.standard_t(4, (GENES, DAY.max() + 1))[:, DAY]


def lost_strains(screens: Screens) -> None:
    """One day's aliquot of the pool has lost 3% of the strains, which then look sensitive to everything."""
    lost = screens.rng.random(GENES) < 0.03
    screens.noise += np.outer(lost * screens.rng.uniform(4, 10, GENES), DAY == 0)


def vehicles(screens: Screens) -> None:
    """Only the last screen of each day has a telling name."""
    unnamed_replicates(screens)
    screens.names[-4:] = [f"DMSO day {day}" for day in DAY[-4:]]


def array_edges(screens: Screens) -> None:
    """A third of the arrays are dim at the rim, and all have a gradient of their own."""
    row, column = np.divmod(np.arange(GENES), 40)
    rim = np.exp(-np.minimum.reduce([row, row.max() - row, column, column.max() - column]))
    slopes = screens.rng.normal(0, 1, (2, EXPERIMENTS))
    screens.noise += np.c_[row / row.max() - 0.5, column / column.max() - 0.5] @ (2 * slopes)
    screens.noise += np.outer(rim, 2.5 * (screens.rng.random(EXPERIMENTS) < 1 / 3))


def failed_arrays(screens: Screens) -> None:
    """Four hold only wild noise."""
    failed = screens.rng.choice(EXPERIMENTS, 4, replace=False)
    screens.signal[:, failed], screens.mechanism[failed] = 0, -1
    screens.noise[:, failed] = 4 * screens.rng.standard_t(2, (GENES, len(failed)))


def duplicates(screens: Screens) -> None:
    """Three inert screens were pasted in twice, once rounded and in other units."""
    screens.noise[:, [-1, -3, -5]] = screens.noise[:, [-7, -9, -11]]
    screens.noise[:, -1] = (3 * screens.noise[:, -1]).round(0)


def unequal_depth(screens: Screens) -> None:
    """Counting noise: scarce strains are noisy, most of all in shallow screens, and drop out more than they gain."""
    reads = np.outer(screens.rng.lognormal(5, 1.2, GENES), screens.rng.lognormal(0, 0.8, EXPERIMENTS))
    screens.noise -= 4 * np.log2((screens.rng.poisson(reads) + 0.5) / (reads + 0.5))


def slow_growers(screens: Screens) -> None:
    """A twentieth of the strains fall behind under any treatment, the more so the longer it grew."""
    slowness = (screens.rng.random(GENES) < 0.05) * screens.rng.uniform(2, 8, GENES)
    screens.noise += np.outer(slowness, screens.rng.uniform(0.4, 1.5, EXPERIMENTS))


def scales(screens: Screens) -> None:
    """Each screen has its own unit and offset."""
    unit, offset = screens.rng.lognormal(0, 1, EXPERIMENTS), screens.rng.normal(0, 1, EXPERIMENTS)
    screens.as_scores = lambda z: unit * (z + offset)


def dust(screens: Screens) -> None:
    """One score in 500 is wild."""
    screens.noise += (screens.rng.random(SHAPE) < 0.002) * screens.rng.uniform(10, 40, SHAPE)


def two_libraries(screens: Screens) -> None:
    """Half of the screens lack 40% of the strains, and any score may be missing."""
    absent = np.outer(screens.rng.random(GENES) < 0.4, DAY < 2)
    screens.noise[absent | (screens.rng.random(SHAPE) < 0.05)] = np.nan


def shifted_rows(screens: Screens) -> None:
    """Three screens were each sorted apart from their genes' names."""
    for shifted in screens.rng.choice(EXPERIMENTS, 3, replace=False):
        screens.signal[:, shifted] = screens.rng.permutation(screens.signal[:, shifted])
        screens.mechanism[shifted] = -1


def technical_replicates(screens: Screens) -> None:
    """A compound's replicates come from one culture, and share most of their noise."""
    screens.noise = 0.6 * screens.noise + 0.8 * screens.rng.standard_t(4, (GENES, COMPOUNDS)).repeat(REPLICATES, 1)


def swapped_signs(screens: Screens) -> None:
    """Two ratios were taken the wrong way round."""
    screens.signal[:, [0, 9]] *= -1
    screens.mechanism[[0, 9]] = -1


def opposite_mechanisms(screens: Screens) -> None:
    """The strains that one mechanism harms are resistant to another."""
    screens.signal[:, screens.mechanism == 1] -= 0.7 * screens.signal[:, :1]


def dropouts(screens: Screens) -> None:
    """One strain in 30 is so scarce that it is lost from three screens in ten."""
    scarce = screens.rng.random((GENES, 1)) < 1 / 30
    screens.noise[scarce & (screens.rng.random(SHAPE) < 0.3)] = 8


def trial(flaws: tuple[Flaw, ...], use: Literal["fit", "place"], seed: int, planted: bool) -> Trial:
    """Every experiment can be called rightly, and wrongly. To be placed, every third one is kept out of the fit."""
    screens = simulate(seed, planted)
    for flaw in flaws:
        flaw(screens)
    scores, mechanism = screens.table(), pd.Series(screens.mechanism, screens.names)
    new = scores.columns[::3] if use == "place" else []
    # Without planted hits nothing shows which end is sensitive, and the run would ask.
    fit = llda(scores.drop(columns=new), sensitive="high", progress=False)
    result = llda(scores[new], model=fit, progress=False) if len(new) else fit
    fitted, found = (run.experiments.set_index("experiment") for run in (fit, result))
    usual = mechanism[fitted.index].groupby(fitted["topic"]).agg(lambda members: members.mode()[0])
    own = mechanism[found.index]
    topic_agrees = found["topic"].isna() | (found["topic"].astype(float).map(usual) == own)
    right = (own >= 0) & (found["nearest"].map(mechanism) == own) & topic_agrees
    called = np.r_[right & found["topic"].notna(), ~right & found["nearest"].notna()]
    return Trial(np.r_[own >= 0, np.zeros(len(own), bool)], called, result.ledger)


def _with(*flaws: Flaw, power: float = 0.9, quick: int = 0, use: Literal["fit", "place"] = "fit") -> Scenario:
    return Scenario(run=partial(trial, flaws, use), least_power=power, quick=quick)


CALIBRATION = Calibration(
    call="A call is an experiment that gets a neighbour. It is wrong if the experiment has no mechanism, or another "
    "than its neighbour or than most of its topic. Power also demands a topic. The sensitive end is given.",
    level=0.05,
    seeds=12,
    scenarios={
        "clean": _with(),
        "heavy tails": _with(heavy_tails),
        "noisy strains": _with(noisy_strains),
        "noisy strains, as defects": _with(noisy_strains, as_defects, quick=4),
        "noisy strains, as lists of hits": _with(noisy_strains, as_hit_lists),
        "edges and gradients": _with(heavy_tails, array_edges, power=0.8),
        "batches, no named replicates": _with(batches, unnamed_replicates),
        "batches, as defects": _with(batches, as_defects, power=0.8),
        "strains lost on one day": _with(lost_strains),
        "the same, shown by a vehicle": _with(lost_strains, vehicles),
        "failed arrays": _with(failed_arrays),
        "duplicated screens": _with(heavy_tails, duplicates),
        "unequal depth": _with(unequal_depth, power=0.7),
        "slow growers": _with(slow_growers),
        "a scale for each screen": _with(heavy_tails, scales),
        "dust and shifted rows": _with(dust, shifted_rows, power=0.7),
        "two libraries": _with(noisy_strains, two_libraries, power=0.8),
        "technical replicates": _with(technical_replicates),
        "swapped signs": _with(swapped_signs, heavy_tails, power=0.7),
        "opposite mechanisms": _with(opposite_mechanisms),
        "strains that drop out at random": _with(dropouts),
        "many at once": _with(heavy_tails, batches, slow_growers, failed_arrays, duplicates, power=0.7, quick=4),
        "placing, with slow growers": _with(heavy_tails, slow_growers, use="place"),
        "placing, noisy strains as defects": _with(noisy_strains, as_defects, use="place"),
    },
)
