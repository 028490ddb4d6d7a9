"""Well profiles with the flaws of real ones, for ``scripts/benchmark calibration profiles``."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import profiles
from hcs_torch.experiments.profiles.simulate import CONTROL, profile_screen
from hcs_torch.tables.wells import positions, split_wells

DESIGN: dict[str, Any] = {"compounds": 80, "replicates": 3, "features": 80, "moved_features": 16, "effect": 2.5}
ONE_PLATE: dict[str, Any] = {
    "features": 300,
    "moved_features": 40,
    "replicates_lie": "together",
    "controls_lie": "left",
}
ACTIVE_SHARE = 0.2
PLATE, WELL, COMPOUND, DOSE = (f"Metadata_{name}" for name in ("Plate", "Well", "Compound", "Concentration"))


class Wells:
    """A screen for a flaw to change: what each well holds, and its values in SDs of the control wells."""

    def __init__(self, table: pd.DataFrame, rng: np.random.Generator) -> None:
        self.about, self.rng = table.filter(like="Metadata_"), rng
        values = table.drop(columns=self.about.columns)
        self.is_control = (self.about[COMPOUND] == CONTROL).to_numpy()
        self.plate = pd.factorize(self.about[PLATE])[0]
        centred = values - values[self.is_control].groupby(self.plate[self.is_control]).mean().loc[self.plate].values
        self.values = (centred / centred[self.is_control].std()).to_numpy(float, copy=True)
        self.values += rng.standard_normal((self.plate.max() + 1, values.shape[1]))[self.plate]
        self.kept = np.ones(len(table), bool)

    def shift(self, amount: np.ndarray) -> None:
        """Move each well by its ``amount`` along one direction, which involves all features."""
        self.values += np.outer(amount, self.rng.standard_normal(self.values.shape[1]))

    def blur(self, sd: np.ndarray) -> None:
        """Add noise with each well's own ``sd``: half of it in each feature by itself, and half in three causes."""
        wells, features = self.values.shape
        self.values += (sd / 2**0.5)[:, None] * self.rng.standard_normal((wells, features))
        for _ in range(3):
            self.shift(sd / 6**0.5 * self.rng.standard_normal(wells))

    def some(self, share: float) -> np.ndarray:
        """A random ``share`` of the wells."""
        return self.rng.random(len(self.values)) < share

    def table(self) -> pd.DataFrame:
        """What the user would bring."""
        return self.about.join(pd.DataFrame(self.values).add_prefix("Cells_"))[self.kept]


Flaw = Callable[[Wells], None]


def heavy_tails(wells: Wells) -> None:
    """Some wells are far noisier than others, and one value in a hundred is wild."""
    wells.blur(0.5 * np.abs(wells.rng.standard_t(3, len(wells.values))))
    wild = wells.rng.random(wells.values.shape) < 0.01
    wells.values[wild] += 5 * wells.rng.standard_cauchy(wild.sum())


def batches(wells: Wells) -> None:
    """Each plate has its own gain in each feature, and every other plate is noisier."""
    wells.blur(1.0 * (wells.plate % 2))
    wells.values *= wells.rng.lognormal(0, 0.4, (wells.plate.max() + 1, wells.values.shape[1]))[wells.plate]


def failed_plate(wells: Wells) -> None:
    """The first plate was not stained: it holds noise alone, and much of it."""
    wells.values[wells.plate == 0] = 0
    wells.blur(4.0 * (wells.plate == 0))


def exported_twice(wells: Wells) -> None:
    """One treatment in ten has the values of its first well again in place of its last."""
    rows = pd.Series(np.arange(len(wells.values))).groupby([wells.about[COMPOUND], wells.about[DOSE]])
    first, last = rows.agg(["first", "last"]).sample(frac=0.1, random_state=wells.rng).to_numpy().T
    wells.values[last] = wells.values[first]


def unequal_cell_counts(wells: Wells) -> None:
    """The mean of few cells is noisy."""
    wells.blur(0.6 / np.sqrt(wells.rng.lognormal(0, 1, len(wells.values))))


def without_controls(plates: Sequence[int], wells: Wells) -> None:
    """These plates have no control wells."""
    wells.kept &= ~(wells.is_control & np.isin(wells.plate, plates))


def density(wells: Wells) -> None:
    """Features follow the number of cells, which depends on the dispenser's tip (the row) and on chance."""
    row, _ = positions(*split_wells(wells.about[WELL]))
    wells.shift(wells.rng.normal(0, 1, row.max() + 1)[row] + wells.rng.normal(0, 1.5, len(row)))


def out_of_focus(wells: Wells) -> None:
    """One well in twenty is blurred, and all such wells look alike."""
    wells.shift(3.0 * wells.some(0.05))


def fading(wells: Wells) -> None:
    """A stain fades as the microscope snakes along the rows."""
    row, column = positions(*split_wells(wells.about[WELL]))
    wells.shift(2 * np.exp(-3 * ((row - 1) * 12 + np.where(row % 2, column, 13 - column)) / 96))


def cleaner_controls(wells: Wells) -> None:
    """Wells that received any compound are noisier."""
    wells.blur(1.2 * ~wells.is_control)


def contaminated_controls(wells: Wells) -> None:
    """One control position lies beside a potent compound, on every plate."""
    wells.shift(4.0 * (wells.is_control & (wells.about[WELL] == wells.about[WELL][0])).to_numpy())


def dried_patch(wells: Wells) -> None:
    """A dozen wells near one corner dry out on every plate, the middle ones most."""
    row, column = positions(*split_wells(wells.about[WELL]))
    wells.shift(2.5 * np.exp(-((row - 7) ** 2 + (column - 10) ** 2) / 4))


def other_solvent(wells: Wells) -> None:
    """The controls lack the solvent that all compounds bring."""
    wells.shift(0.7 * wells.is_control)


def solvent_by_dose(wells: Wells) -> None:
    """The solvent was not topped up: the high dose brings much of it, the low one a third, and the controls none."""
    wells.shift(wells.about[DOSE].map({"0": 0, "1": 0.27, "10": 0.8}).to_numpy(float))


def uneven_columns(wells: Wells) -> None:
    """Each stroke of the dispenser seeds its column more or less densely, and the first two most."""
    _, column = positions(*split_wells(wells.about[WELL]))
    wells.shift(wells.rng.normal(0, 0.5, column.max() + 1)[column] + 1.0 * (column <= 2))


def turned_plate(wells: Wells) -> None:
    """The first plate went into the microscope the wrong way round."""
    rows = np.flatnonzero(wells.plate == 0)
    rows = rows[np.argsort(wells.about[WELL].to_numpy()[rows])]
    wells.values[rows] = wells.values[rows[::-1]]


def trial(flaws: Sequence[Flaw], design: dict[str, Any], seed: int, with_hits: bool) -> Trial:
    """The calls on one screen."""
    screen = profile_screen(**DESIGN | design, active_share=ACTIVE_SHARE * with_hits, seed=seed)
    wells = Wells(screen.wells, np.random.default_rng([seed, 1]))
    for flaw in flaws:
        flaw(wells)
    result = profiles(wells.table(), seed=seed, progress=False)
    table = result.activity
    return Trial(table["treatment"].isin(screen.active), table["active"], result.ledger, table["p"])


def scenario(least_power: float, *flaws: Flaw, quick: int = 0, **design: Any) -> Scenario:
    """Screens of this design, with these flaws."""
    return Scenario(run=partial(trial, flaws, design), least_power=least_power, quick=quick)


CALIBRATION = Calibration(
    call="A call is a treatment that is active; it is wrong if the treatment is inert.",
    level=0.05,
    seeds=10,
    scenarios={
        "clean": scenario(0.95),
        "heavy tails": scenario(0.65, heavy_tails),
        "edge and drift": scenario(0.9, quick=12, edge_shift=1, drift=2, controls_lie="left"),
        "batches": scenario(0.8, batches),
        "a failed plate": scenario(0.85, failed_plate),
        "wells exported twice": scenario(0.9, exported_twice, replicates_lie="together"),
        "unequal cell counts": scenario(0.8, unequal_cell_counts),
        "four controls a plate": scenario(0.7, control_wells=4),
        "a replicate without controls": scenario(0.9, partial(without_controls, [1, 4])),
        "a library plate without controls": scenario(0.9, partial(without_controls, [3, 4, 5])),
        "replicates at one position": scenario(0.85, quick=4, well_shift=0.3),
        "replicates side by side": scenario(0.85, replicates_lie="together", controls_lie="left", drift=1),
        "one plate, more features than wells": scenario(0.8, **ONE_PLATE, compounds=13, replicates=3),
        "the same in a few blocks": scenario(0.8, **ONE_PLATE, compounds=5, replicates=6),
        "features follow cell density": scenario(0.9, density),
        "wells out of focus": scenario(0.9, out_of_focus),
        "a stain that fades": scenario(0.85, fading, controls_lie="left"),
        "controls cleaner than other wells": scenario(0.7, cleaner_controls),
        "a contaminated control": scenario(0.8, contaminated_controls),
        "a plate turned round": scenario(0.85, turned_plate),
        "a dried patch": scenario(0.75, dried_patch, controls_lie="left"),
        "controls without the solvent": scenario(0.75, other_solvent),
        "solvent that follows the dose": scenario(0.75, solvent_by_dose),
        "controls in columns that differ": scenario(0.75, uneven_columns, controls_lie="left"),
        "several at once": scenario(0.6, batches, out_of_focus, fading, unequal_cell_counts, well_shift=0.2),
    },
)
