"""The blank margins that registration and stitching leave in an image."""

import numpy as np
from scipy import ndimage

from hcs_torch.ops.sort import MAD_TO_SD

STEP = 4  # pixels between those that are looked at first; a narrower margin is under the share that sets a floor
LEAST_BLANK = 0.002  # of the pixels; a camera's least value comes only a few times
LEAST_IMAGED = 0.25  # of the field, in one piece: nuclei on a background that was set to zero are many small ones
MOST_OUTLINE = 1.5  # of the field's own: a margin and a few missing tiles are straight, and gaps between cells not
DARK_SHARE = 0.1  # of the imaged pixels, which are background in all but a confluent field
GAP_SDS = 4.0  # of the noise, between the blank and that background; zeros that are clipped noise leave no gap


def without_margin(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """``plane`` with its margin, if it has one, made to look like background; and where the margin is.

    Left black, it would be taken for the background, and would hide the camera's noise.
    """
    sample = plane[::STEP, ::STEP]
    blank = sample.min()
    is_imaged = sample != blank
    if not LEAST_IMAGED <= is_imaged.mean() <= 1 - LEAST_BLANK or is_imaged.size - is_imaged.sum() < STEP**2:
        return plane, None
    if sum(np.count_nonzero(np.diff(is_imaged, axis=axis)) for axis in (0, 1)) > MOST_OUTLINE * 2 * sum(sample.shape):
        return plane, None
    values = sample.astype(np.float32)
    steps = np.diff(values)[is_imaged[:, 1:] & is_imaged[:, :-1]]
    if not len(steps) or np.bincount(ndimage.label(is_imaged)[0][is_imaged]).max() < LEAST_IMAGED * sample.size:
        return plane, None
    noise = MAD_TO_SD * float(np.quantile(np.abs(steps), 0.5)) / np.sqrt(2)
    dark = float(np.quantile(values[is_imaged], DARK_SHARE))
    grey_level = 1 if plane.dtype.kind != "f" else 0
    if dark - blank <= GAP_SDS * max(noise, grey_level):
        return plane, None

    margin = ndimage.maximum_filter(plane == blank, 3)  # with the line of pixels that were interpolated
    background = values[is_imaged & (values <= dark + GAP_SDS * noise)]
    filled = plane.copy()
    filled[margin] = np.random.default_rng(0).choice(background, np.count_nonzero(margin))
    return filled, margin
