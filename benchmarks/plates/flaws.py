"""What goes wrong with plates in a laboratory. The calibrations of ``plates`` and ``doses`` share these flaws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.tables.wells import well_names

ROWS, COLUMNS = 16, 24
ROW, COLUMN = np.indices((ROWS, COLUMNS))
RING = np.minimum.reduce([ROW, ROWS - 1 - ROW, COLUMN, COLUMNS - 1 - COLUMN])
NOISE = 0.06  # the SD of an untreated well, as a share of its signal; that of an empty one is half of it


@dataclass
class Stack:
    """Copies of some library plates. Arrays are (library plates, copies, rows, columns); an untreated well reads 1."""

    signal: np.ndarray
    noise: np.ndarray  # in SDs
    random: np.random.Generator
    ceiling: float = np.inf  # of the reader

    @classmethod
    def of(cls, signal: np.ndarray, copies: int, random: np.random.Generator) -> "Stack":
        """Flawless ``copies`` of the plates in ``signal`` (library plates, rows, columns)."""
        signal = signal[:, None].repeat(copies, 1)
        return cls(signal, random.standard_normal(signal.shape), random)

    def each_plate(self, low: float, high: float) -> np.ndarray:
        """A random number for each plate."""
        return self.random.uniform(low, high, (*self.signal.shape[:2], 1, 1))

    def values(self) -> np.ndarray:
        """What the reader gives."""
        return np.minimum(self.signal + NOISE * (1 + self.signal) / 2 * self.noise, self.ceiling)

    def table(self, **layout: np.ndarray) -> pd.DataFrame:
        """A row a well that was read. The columns of the ``layout`` are (library plates, rows, columns)."""
        source, copy, row, column = np.indices(self.signal.shape).reshape(4, -1)
        wells = {"plate": np.char.add(source.astype(str), np.array(list("abc"))[copy])}
        wells |= {"well": well_names(row + 1, column + 1), "signal": (20_000 * self.values()).round().ravel()}
        return pd.DataFrame(wells | {name: part[source, row, column] for name, part in layout.items()}).dropna()


Flaw = Callable[[Stack], None]


def heavy_tails(stack: Stack) -> None:
    """Noise from a t distribution with 4 degrees of freedom."""
    stack.noise = stack.random.standard_t(4, stack.noise.shape)


def spoilt_wells(stack: Stack) -> None:
    """One well in 100 has lost most of its cells, or holds a fibre."""
    factor = stack.random.choice([0.1, 0.4, 2.0], stack.signal.shape)
    stack.signal *= np.where(stack.random.random(factor.shape) < 0.01, factor, 1)


def edges(stack: Stack) -> None:
    """Evaporation takes about 25% at the rim, and less further in."""
    stack.signal *= 1 - stack.each_plate(0.2, 0.3) * np.exp(-RING)


def gradients(stack: Stack) -> None:
    """Each plate has a slope of its own, of up to 25% from side to side."""
    across, down = stack.each_plate(-0.25, 0.25), stack.each_plate(-0.25, 0.25)
    stack.signal *= 1 + across * (COLUMN / COLUMNS - 0.5) + down * (ROW / ROWS - 0.5)


def batches(stack: Stack) -> None:
    """Each library plate was screened on its own day, with its own brightness and noise."""
    days = (len(stack.signal), 1, 1, 1)
    stack.signal *= stack.random.uniform(0.5, 2, days) * stack.each_plate(0.9, 1.1)
    stack.noise *= stack.random.uniform(0.7, 1.5, days)


def untreated_plate(stack: Stack) -> None:
    """One plate got no treatments and no controls."""
    stack.signal[0, 0] = 1


def saved_twice(stack: Stack) -> None:
    """One plate's export also stands for its replicate."""
    stack.signal[0, 1], stack.noise[0, 1] = stack.signal[0, 0], stack.noise[0, 0]


def gaps(stack: Stack) -> None:
    """One plate was never read, and one well in 10 of the others is missing."""
    stack.noise[0, 0] = np.nan
    stack.noise[stack.random.random(stack.noise.shape) < 0.1] = np.nan


def dead_areas(stack: Stack, recurring: bool = True) -> None:
    """Each plate has a patch of 6 to 20 wells that dried out. One is ``recurring``, in every copy of its plate."""
    for source, copy in np.ndindex(stack.signal.shape[:2]):
        if source or not copy or not recurring:
            height, width = stack.random.integers([2, 3], [5, 6])
            top, left = stack.random.integers(0, [ROWS - height + 1, COLUMNS - width + 1])
        stack.signal[source, copy, top : top + height, left : left + width] *= stack.random.uniform(0.02, 0.3)


def streaks(stack: Stack) -> None:
    """A tip scraped the cells off 5 to 9 wells of one row, in every copy of each plate."""
    for plate in stack.signal:
        row, length = stack.random.integers([0, 5], [ROWS, 10])
        left = stack.random.integers(1, COLUMNS - length)
        plate[:, row, left : left + length] *= stack.random.uniform(0.2, 0.5)


def dried_corners(stack: Stack) -> None:
    """The lids leak at the corners, which lose about 40%."""
    distance = np.hypot(np.minimum(ROW, ROWS - 1 - ROW), np.minimum(COLUMN, COLUMNS - 1 - COLUMN))
    stack.signal *= 1 - stack.each_plate(0.35, 0.45) * np.exp(-((distance / 3) ** 2))


def faltering_dispenser(stack: Stack) -> None:
    """On one plate and its copies, the first two columns got 35% fewer cells."""
    stack.signal[0, :, :, :2] *= 0.65


def swapped_plates(stack: Stack) -> None:
    """Two plates of different library plates have each other's barcodes."""
    stack.signal[[0, 1], 0] = stack.signal[[1, 0], 0]


def turned_plate(stack: Stack) -> None:
    """One plate was read turned by 180 degrees."""
    stack.signal[0, 0] = stack.signal[0, 0, ::-1, ::-1].copy()


def shifted_plate(stack: Stack) -> None:
    """One plate's export lies a column off."""
    stack.signal[0, 0] = np.roll(stack.signal[0, 0], 1, -1)


def clogged_tip(stack: Stack) -> None:
    """One tip of eight gives its two rows anything from 30% to all of their volume, on every plate."""
    rows = stack.signal[:, :, (tip := 2 * stack.random.integers(ROWS // 2)) : tip + 2]
    rows *= stack.random.uniform(0.3, 1, rows.shape)


def carry_over(stack: Stack) -> None:
    """Each well takes on 15% of what its left neighbour's treatment does."""
    stack.signal[..., 1:] += 0.15 * (stack.signal[..., :-1] - 1)


def saturation(stack: Stack) -> None:
    """The reader's limit cuts off up to half of the untreated wells of a bright plate."""
    stack.signal *= stack.each_plate(0.9, 1.05)
    stack.ceiling = 1.05


def drift(stack: Stack) -> None:
    """The signal fades by 30% while the reader winds its way along the rows."""
    order = ROW * COLUMNS + np.where(ROW % 2, COLUMNS - 1 - COLUMN, COLUMN)
    stack.signal *= 0.7 ** (order / order.max())


def noisy_replicate(stack: Stack) -> None:
    """All plates of one replicate have 2.5 times the noise."""
    stack.noise[:, 0] *= 2.5


def shared_noise(stack: Stack) -> None:
    """Replicates were stamped from one plate, and share half of their variance."""
    stack.noise = (stack.noise + stack.random.standard_normal(stack.noise[:, :1].shape)) / np.sqrt(2)
