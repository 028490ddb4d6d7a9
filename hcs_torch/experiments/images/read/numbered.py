"""Whether the bare number in ``P_B02_1.tif`` counts fields or channels: channels show the same cells."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

from hcs_torch.experiments.images.read.pixels import Unreadable, describe, read_plane
from hcs_torch.experiments.images.read.rows import Row
from hcs_torch.ledger import Ledger

WELLS, NUMBERS = 6, 5  # that are compared
SIDE = 256  # pixels, at least, to which images are reduced
BLURS = (1, 2, 4, 8, 16)  # pixels: neighbouring ones bound the bands of sizes in which images are compared
SAME_CELLS = 4.5  # SDs by which two images agree better as they lie than when shifted
SAME_STAIN = 4.0  # fields of one stain are within this factor in contrast


def with_numbers_read(rows: list[Row], planes: str, ledger: Ledger) -> list[Row]:
    """``rows``, with each bare ``number`` as a field or a channel."""
    _number_fields_of_channels(rows, ledger)
    wells: dict[tuple[str, ...], dict[int, Path]] = defaultdict(dict)
    for row in rows:
        if "number" in row and "field" not in row:
            well = tuple(row.get(key, "") for key in ("home", "plate", "row", "column", "time", "z"))
            wells[well][int(row["number"])] = Path(row["path"])
    files = [[well[number] for number in sorted(well)] for well in wells.values()]
    meaning = _meaning(files, planes, ledger) if files else "channel"
    return [row | {"channel" if "field" in row else meaning: row["number"]} if "number" in row else row for row in rows]


def _number_fields_of_channels(rows: list[Row], ledger: Ledger) -> None:
    """Make the number in ``P_B02_1_DAPI.tif`` its row's field, unless each channel has one of its own."""
    both = [row for row in rows if "number" in row and "channel" in row]
    pairs = {(row["number"], row["channel"]) for row in both}
    counts_channels = len(pairs) == len(dict(pairs)) == len({channel for _, channel in pairs})
    if both and not counts_channels:
        ledger.note(f"The number in {Path(both[0]['path']).name} was read as the field; pattern overrides it.")
    for row in both:
        number = row.pop("number")
        row["field"] = "1" if counts_channels else number


def _meaning(wells: list[list[Path]], planes: str, ledger: Ledger) -> str:
    """Whether the numbers of each well's files count fields or channels."""
    example, several = wells[0][0], [files for files in wells if len(files) > 1]
    if len(describe(example, planes)[0].channels) > 1:
        meaning, why = "field", "each file holds several channels"
    elif not several:
        return "channel"
    elif _show_other_cells(several[:: -(-len(several) // WELLS)], planes):
        meaning, why = "field", "a well's files show different cells"
    else:
        meaning, why = "channel", "a well's files show the same cells, or different stains"
    ledger.note(f"The last number of {example.name} was read as the {meaning}, since {why}; pattern overrides it.")
    return meaning


def _show_other_cells(wells: Sequence[list[Path]], planes: str) -> bool:
    """Whether the later files of ``wells`` have the contrast of the first, but nothing in the same places."""
    bands = []
    for files in wells:
        with suppress(Unreadable):  # the run reports it
            bands.append([_bands(read_plane(path, 0, -1, 0, planes)[0]) for path in files[:NUMBERS]])
    if len({image.shape for well in bands for image in well}) != 1:
        return False
    for number in range(1, max(map(len, bands))):
        firsts, others = zip(*((well[0], well[number]) for well in bands if number < len(well)), strict=True)
        agreement = sum(map(_agreement, firsts, others)) / np.sqrt(len(firsts))
        if len(firsts) > 1:  # dust and shading lie in the same place in other wells too
            elsewhere = sum(map(_agreement, firsts, others[1:] + others[:1])) / np.sqrt(len(firsts))
            agreement = np.minimum(np.abs(agreement), np.abs(agreement - elsewhere))
        contrasts = [np.median([image[1].std() for image in images]) for images in (firsts, others)]
        if np.abs(agreement).max() > SAME_CELLS or not max(contrasts) < SAME_STAIN * min(contrasts):
            return False
    return True


def _bands(image: np.ndarray) -> np.ndarray:
    """A reduced image in bands of sizes, with its brightest places capped so that no lump decides."""
    step = max(min(image.shape) // SIDE, 1)
    small = ndimage.uniform_filter(image.astype(np.float32), step)[::step, ::step]
    blurred = [ndimage.gaussian_filter(small.clip(max=np.quantile(small, 0.99)), blur) for blur in BLURS]
    return -np.diff(blurred, axis=0)


def _agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In each band, the product of two images as they lie, in SDs of their products at every shift."""
    products = fft.irfft2(fft.rfft2(first.astype(float)) * fft.rfft2(second.astype(float)).conj(), first.shape[1:])
    return (products[:, 0, 0] - products.mean((1, 2))) / (products.std((1, 2)) + np.finfo(float).tiny)
