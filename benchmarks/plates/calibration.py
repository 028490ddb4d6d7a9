"""Whether the hits of ``plates`` keep their FDR on flawed plates."""

from functools import partial

import numpy as np

import hcs_torch
from benchmarks.plates import flaws
from benchmarks.plates.flaws import COLUMN, ROW, Flaw, Stack
from benchmarks.trial import Calibration, Scenario, Trial

LIBRARY_PLATES = 3
IS_CONTROL = (COLUMN == 0) | (COLUMN == flaws.COLUMNS - 1)
# The controls look the same when the plate is turned, so they do not give that away.
ROLE = np.select([~IS_CONTROL, (ROW >= flaws.ROWS // 2) == (ROW + COLUMN) % 2], ["sample", "negative"], "positive")
ROLE = np.where(COLUMN == 0, ROLE[::-1, ::-1], ROLE)


def trial(
    seed: int, planted: bool, *, faults: tuple[Flaw, ...], copies: int = 2, share: float = 0.03, bright: bool = False
) -> Trial:
    """1,056 compounds. A ``share`` take 40 to 90% of the signal or, if ``bright``, multiply it by 1.6 to 6."""
    random, shape = np.random.default_rng(seed), (LIBRARY_PLATES, *ROLE.shape)
    role = np.broadcast_to(ROLE, shape)
    real = (random.random(shape) < share) & (role == "sample") & planted
    effect = np.exp(random.uniform(0.5, 1.8, shape)) if bright else random.uniform(0.1, 0.6, shape)
    stack = Stack.of(np.select([real, role == "positive"], [effect, 4 if bright else 0.1], 1), copies, random)
    for flaw in faults:
        flaw(stack)
    names = np.where(role == "sample", np.char.add("C", np.arange(role.size).astype(str)).reshape(shape), role)
    result = hcs_torch.plates(stack.table(compound=names, role=role), progress=False)
    scores = result.scores.set_index("treatment").reindex(names[role == "sample"])
    return Trial(real[role == "sample"], scores.index.isin(result.hits["treatment"]), result.ledger, scores["p"])


def skewed(stack: Stack, log_sd: float = 0.3) -> None:
    """A log-normal readout, as a reporter's or an infection's is."""
    stack.signal *= np.exp(log_sd * stack.noise)
    stack.noise[:] = 0


def coarse(stack: Stack) -> None:
    """Wells are scored in steps of a fifth of the untreated signal."""
    stack.signal = (5 * stack.values()).round() / 5
    stack.noise[:] = 0


def scenario(*faults: Flaw, power: float, quick: int = 0, also_empty: bool = True, **screen: float) -> Scenario:
    return Scenario(run=partial(trial, faults=faults, **screen), least_power=power, quick=quick, also_empty=also_empty)


SEVERAL = (flaws.heavy_tails, flaws.edges, flaws.gradients, flaws.batches, flaws.dead_areas, flaws.saved_twice)
CALIBRATION = Calibration(
    call="A call is a hit, and it is wrong if the compound is inert.",
    level=0.05,
    seeds=10,
    scenarios={
        "clean": scenario(power=0.95, quick=6),
        "heavy tails and spoilt wells": scenario(flaws.heavy_tails, flaws.spoilt_wells, power=0.7),
        "edges and gradients": scenario(flaws.edges, flaws.gradients, power=0.9),
        "batches": scenario(flaws.batches, power=0.9),
        "an untreated plate, and spoilt wells": scenario(flaws.spoilt_wells, flaws.untreated_plate, power=0.55),
        "an export saved twice": scenario(flaws.heavy_tails, flaws.saved_twice, power=0.6),
        "a missing plate and missing wells": scenario(flaws.heavy_tails, flaws.gaps, power=0.55),
        "small dead areas": scenario(flaws.dead_areas, power=0.85, quick=4),
        "small dead areas, no replicates": scenario(flaws.dead_areas, copies=1, power=0.85),
        "streaks in every copy": scenario(flaws.streaks, power=0.85),
        "dried corners": scenario(flaws.dried_corners, power=0.9),
        "a dispenser that falters": scenario(flaws.faltering_dispenser, power=0.9),
        "two plates swapped": scenario(flaws.swapped_plates, copies=3, power=0.9),
        "a turned plate with few hits": scenario(flaws.turned_plate, copies=3, share=0.01, power=0.9),
        "a plate a column off": scenario(flaws.shifted_plate, power=0.9),
        "a clogged tip": scenario(flaws.clogged_tip, power=0.75),
        "carry-over from bright wells": scenario(flaws.carry_over, bright=True, power=0.95),
        "a reader that saturates": scenario(flaws.saturation, power=0.9),
        "drift with reading time": scenario(flaws.drift, power=0.9),
        "a noisy replicate": scenario(flaws.noisy_replicate, power=0.75),
        "replicates that share noise": scenario(flaws.heavy_tails, flaws.shared_noise, power=0.7),
        "a skewed readout": scenario(skewed, bright=True, power=0.4),
        "a fifth are hits": scenario(flaws.edges, share=0.2, power=0.85, also_empty=False),
        "half are hits, and edges": scenario(flaws.edges, share=0.5, power=0.9, also_empty=False, quick=2),
        "nearly all are hits, and gradients": scenario(flaws.gradients, share=0.9, power=0.9, also_empty=False),
        "coarse scores, and edges": scenario(flaws.edges, coarse, power=0.65),
        "a skewed readout that falls": scenario(partial(skewed, log_sd=0.35), power=0.18),
        "several at once": scenario(*SEVERAL, power=0.4),
    },
)
