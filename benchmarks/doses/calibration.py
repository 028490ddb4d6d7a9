"""Whether the active curves of ``doses`` keep their FDR on flawed plates. The tests judge its intervals on the same."""

from functools import partial

import numpy as np
import pandas as pd

import hcs_torch
from benchmarks.plates import flaws
from benchmarks.plates.flaws import COLUMN, ROW, Flaw, Stack
from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch.ledger import Ledger

LIBRARY_PLATES, PER_PLATE, DOSES, TOP_DOSE, DILUTION = 3, 32, 11, 30.0, 3.0
# Each row holds two series, which start at the rim and end beside the controls in the two middle columns.
STEP = np.minimum(COLUMN, flaws.COLUMNS - 1 - COLUMN)
SERIES = 2 * ROW + (COLUMN >= flaws.COLUMNS // 2)


def fitted(
    seed: int, planted: bool, *, faults: tuple[Flaw, ...], copies: int = 2, share: float = 0.3
) -> tuple[pd.DataFrame, Ledger]:
    """The curves of 96 compounds, with ``real`` and ``true_ec50``. A ``share`` take 40 to 100% of the signal."""
    random, count = np.random.default_rng(seed), LIBRARY_PLATES * PER_PLATE
    real = (random.random(count) < share) & planted
    ec50, hill = TOP_DOSE / DILUTION ** random.uniform(1.5, DOSES - 2.5, count), random.uniform(0.8, 2, count)
    compound = SERIES + PER_PLATE * np.arange(LIBRARY_PLATES)[:, None, None]
    dose = np.broadcast_to((STEP < DOSES) * TOP_DOSE / DILUTION**STEP, compound.shape)
    occupancy = 1 - 1 / (1 + (dose / ec50[compound]) ** hill[compound])
    stack = Stack.of(1 - (real * random.uniform(0.4, 1, count))[compound] * occupancy, copies, random)
    for flaw in faults:
        flaw(stack)
    names = np.char.add("C", np.arange(count).astype(str))
    wells = stack.table(compound=np.where(dose > 0, names[compound], "DMSO"), dose=dose)
    result = hcs_torch.doses(wells, progress=False)
    return result.curves.set_index("treatment").reindex(names).assign(real=real, true_ec50=ec50), result.ledger


def trial(seed: int, planted: bool, **screen: object) -> Trial:
    curves, ledger = fitted(seed, planted, **screen)
    return Trial(curves["real"], curves["active"].eq(True), ledger, curves["p"])


def _some_series(stack: Stack, share: float) -> np.ndarray:
    """The wells of a ``share`` of the compounds, in all copies."""
    return (stack.random.random((len(stack.signal), 1, PER_PLATE)) < share)[..., SERIES]


def precipitation(stack: Stack) -> None:
    """A third of the compounds fall out of solution at the top dose, and do nothing there."""
    stack.signal = np.where(_some_series(stack, 1 / 3) & (STEP == 0), 1, stack.signal)


def missed_dilution(stack: Stack) -> None:
    """In one replicate, a third of the series got no compound beyond their fifth dose."""
    stack.signal[:, :1] = np.where(_some_series(stack, 1 / 3) & (STEP > 4), 1, stack.signal[:, :1])


def outlying_top_wells(stack: Stack) -> None:
    """One well in 10 at the top dose has lost its cells."""
    stack.signal[(stack.random.random(stack.signal.shape) < 0.1) & (STEP == 0)] *= 0.1


def toxic_solvent(stack: Stack) -> None:
    """The solvent is not made up to one level, and takes 20% at the top dose."""
    stack.signal *= 1 - 0.2 * (STEP < DOSES) / DILUTION**STEP


def scenario(*faults: Flaw, power: float, quick: int = 0, also_empty: bool = True, **screen: float) -> Scenario:
    return Scenario(run=partial(trial, faults=faults, **screen), least_power=power, quick=quick, also_empty=also_empty)


SEVERAL = (flaws.heavy_tails, precipitation, flaws.edges, flaws.gradients, flaws.batches, flaws.saved_twice)
CALIBRATION = Calibration(
    call="A call is an active curve, and it is wrong if the compound is inert.",
    level=0.05,
    seeds=10,
    scenarios={
        "clean": scenario(power=0.95, quick=14),
        "heavy tails and spoilt wells": scenario(flaws.heavy_tails, flaws.spoilt_wells, power=0.85),
        "edges": scenario(flaws.edges, power=0.95, quick=2),
        "edges, most compounds active": scenario(flaws.edges, share=0.85, power=0.95, also_empty=False),
        "gradients": scenario(flaws.gradients, power=0.95),
        "batches": scenario(flaws.batches, power=0.95),
        "an untreated plate": scenario(flaws.untreated_plate, power=0.9),
        "an export saved twice": scenario(flaws.saved_twice, power=0.9),
        "a missing plate and missing wells": scenario(flaws.gaps, power=0.9),
        # A patch over the top doses of every replicate is what neighbouring active compounds look like.
        "small dead areas": scenario(partial(flaws.dead_areas, recurring=False), power=0.85),
        "dried corners": scenario(flaws.dried_corners, power=0.9),
        "dried corners, half active": scenario(flaws.dried_corners, share=0.5, power=0.9, also_empty=False, quick=2),
        "a dispenser that falters": scenario(flaws.faltering_dispenser, power=0.9),
        "a dispenser that falters, half active": scenario(
            flaws.faltering_dispenser, share=0.5, power=0.9, also_empty=False
        ),
        "two plates swapped": scenario(flaws.swapped_plates, copies=3, power=0.9),
        "a turned plate": scenario(flaws.turned_plate, copies=3, power=0.9),
        "a clogged tip": scenario(flaws.clogged_tip, power=0.8),
        "a reader that saturates": scenario(flaws.saturation, power=0.95),
        "a noisy replicate": scenario(flaws.noisy_replicate, power=0.85),
        "replicates that share noise": scenario(flaws.shared_noise, power=0.95),
        "a precipitating top dose": scenario(precipitation, power=0.9, also_empty=False),
        "a missed dilution step": scenario(missed_dilution, power=0.9, also_empty=False),
        "outlying top wells, no replicates": scenario(outlying_top_wells, copies=1, power=0.75),
        "a toxic solvent": scenario(toxic_solvent, power=0.95),
        "several at once": scenario(*SEVERAL, power=0.7),
    },
)
