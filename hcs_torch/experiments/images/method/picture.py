"""A field as a small colour picture."""

import numpy as np
import torch

from hcs_torch.experiments.images.method.field import Field
from hcs_torch.experiments.images.method.plate import Plate
from hcs_torch.ops.morphology.filters import shrink

COLOURS = ((0.2, 0.35, 1.0), (0.1, 1.0, 0.1), (1.0, 0.1, 0.1), (0.8, 0.0, 0.8))  # the nuclei, then other channels
GAMMA = 0.7  # lifts faint cytoplasm
SHOWN_DIAMETER = 32  # pixels: larger nuclei are shown at a half, a third ... of their size
VIGNETTE_SIDE = 3  # diameters
NUCLEUS_LINE, CELL_LINE = (255, 255, 255), (255, 170, 40)


def picture(field: Field, plate: Plate, step: int) -> np.ndarray:
    """RGB at one pixel in ``step``, on the plate's scale, so that pictures of different wells compare."""
    lit = []
    for plane, dark, (_, bright), noise in zip(
        field.pixels[:4], field.background, plate.ranges, plate.noise, strict=False
    ):
        lit.append(
            ((shrink(plane, step) - dark) / max(bright - dark, 10 * noise)).clamp_(1e-6, 1).log_().mul_(GAMMA).exp_()
        )
    colours = 255 * torch.tensor(COLOURS[: len(lit)] if len(lit) > 1 else [(0.8, 0.8, 0.8)])
    return (torch.stack(lit).flatten(1).T @ colours).clamp_(max=255).byte().view(*lit[0].shape, 3).numpy()


def outlines(labels: np.ndarray, step: int) -> np.ndarray:
    """The labels at one pixel in ``step``, on their objects' edges alone."""
    wide = np.pad(labels[::step, ::step], 1)
    own = wide[1:-1, 1:-1]
    return own * (
        (own != wide[2:, 1:-1]) | (own != wide[:-2, 1:-1]) | (own != wide[1:-1, 2:]) | (own != wide[1:-1, :-2])
    )


def outlined(field: Field, plate: Plate, longest: int) -> np.ndarray:
    """The picture, about ``longest`` pixels a side at most, with the outlines of nuclei and cells."""
    step = -(-max(field.nuclei.shape) // longest)
    shown = picture(field, plate, step)
    shown[outlines(field.cells, step) > 0] = CELL_LINE
    shown[outlines(field.nuclei, step) > 0] = NUCLEUS_LINE
    return shown
